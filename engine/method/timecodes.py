"""Times as people type them: `2.5s`, `2,5 seconds`, `0:05`, `1m30`, `48f`, `00:00:05:12`."""

import math
import re
import unicodedata
from typing import NamedTuple

MAX_TEXT = 200_000  # characters
EXAMPLES = "such as 5s, 0:05 or 80f"

# Every repetition is bounded, so that matching takes linear time on any text.
_WHOLE = r"\d{1,9}(?!\d)"
_NUMBER = rf"(?:{_WHOLE}(?:[.,]{_WHOLE})?|\.{_WHOLE})"
_SECONDS = r"(?:(?:seconds?|secs?|s)(?![^\W\d])|秒)"
_MINUTES = r"(?:minutes?|mins?|m)(?![^\W\d])"
_SIXTIETHS = r"[:：]\d\d(?!\d)"
_NEXT_CLOCK = r"(?![\d:：]{0,9}[:：]\d\d[-–—~→ ])"  # then a comma separates, and is not decimal
TIME = (
    rf"{_WHOLE}(?:{_SIXTIETHS}){{2}}[:;]\d\d(?!\d)"
    rf"|{_WHOLE}(?:{_SIXTIETHS}){{1,2}}(?:[.,]{_WHOLE}{_NEXT_CLOCK})?(?: ?{_SECONDS})?"
    rf"|{_NUMBER} ?{_MINUTES}(?: ?{_NUMBER} ?{_SECONDS}|{_NUMBER})?"
    rf"|{_NUMBER} ?{_SECONDS}"
    rf"|{_NUMBER} ?(?:frames?|fr|f)(?![^\W\d])"
    rf"|frames? ?{_NUMBER}"
)
DASHES = "-‐‑‒–—―−"
_TO = rf"(?P<to> ?(?:[{DASHES}~〜→]{{1,3}}>?|\.{{2,3}}|…|(?:to|until|till?|through|thru)\b) ?)"
# In a range one unit may serve both ends: `0-5s`, `frames 0-48`.
RANGE = (
    rf"(?:from )?(?P<start>{TIME}|{_NUMBER}){_TO}"
    rf"(?P<end>{TIME}|(?:the )?end(?:(?! ?[^\W\d])|(?= and\b))|(?P<last>{_WHOLE})(?![.,:：]\d))"
)


class Time(NamedTuple):
    """Frames stay apart from seconds until the frame rate is known."""

    seconds: float = 0.0
    frames: int = 0

    def at(self, fps: float) -> float:
        return self.seconds + self.frames / fps


END = Time(math.inf)


def lines(text: str) -> list[tuple[int, str]]:
    """The lines that say something, numbered as an editor would. A tab stands for a wide gap."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"The text has {len(text)} characters, and the limit is {MAX_TEXT}.")
    bare = (line.strip("\ufeff\u200b").strip() for line in text.splitlines())
    spaced = (
        re.sub(r"\s+", lambda gap: "\t" if gap[0][1:] or gap[0] == "\t" else " ", line)
        for line in bare
    )
    return [(number, line) for number, line in enumerate(spaced, 1) if line]


def time_of(typed: str, unit_from: str = "") -> Time:
    time = unicodedata.normalize("NFKC", typed).lower()
    if time.endswith("end"):
        return END
    numbers = [float(number.replace(",", ".")) for number in re.findall(_NUMBER, time)]
    if re.fullmatch(_NUMBER, time) and numbers != [0]:
        unit = re.sub(r"[\d.,:;： ]", "", unit_from.lower())
        if not unit or unit.endswith("end"):
            raise ValueError(f"'{time}' has no unit. Write a time {EXAMPLES}")
        time += unit
    if "f" in time:
        if re.search("[.,]", time):
            raise ValueError(
                f"'{time}' is not a plain whole number of frames. Write one such as 80f"
            )
        return Time(frames=int(numbers[0]))
    if "m" in time:
        return Time(60 * numbers[0] + sum(numbers[1:]))
    clock, frames = numbers[:3], int(sum(numbers[3:]))
    if any(number >= 60 for number in clock[1:]):
        raise ValueError(f"'{time}' is not a time: minutes and seconds go up to 59")
    return Time(sum(number * 60**place for place, number in enumerate(reversed(clock))), frames)


def range_of(match: re.Match[str]) -> tuple[Time, Time]:
    """`frames 0-79` names its last frame, so it ends at frame 80."""
    start, end = time_of(match["start"], match["end"]), time_of(match["end"], match["start"])
    if match["last"] and match["start"].lower().startswith("frame"):
        end = Time(frames=end.frames + 1)
    if end.seconds <= start.seconds and end.frames <= start.frames:
        raise ValueError(
            f"'{match['end']}' does not come after '{match['start']}'. Put the earlier time first"
        )
    return start, end


def ranges(text: str) -> list[tuple[Time, Time]]:
    """Ranges such as `0-2s, 0:06-end`."""
    pattern = re.compile(rf"(?:[,;，； ]|and\b){{0,6}}(?:{RANGE})[,;，；. ]{{0,6}}", re.IGNORECASE)
    found = []
    for number, line in lines(text):
        line, position = line.replace("\t", " "), 0
        try:
            while position < len(line):
                if not (match := pattern.match(line, position)):
                    raise ValueError("that is not a range of times, such as 0s-2s or 0:06-end")
                found.append(range_of(match))
                position = match.end()
        except ValueError as error:
            raise ValueError(
                f"Line {number} ('{line[position : position + 40]}'): {error}."
            ) from None
    return found
