"""Times as people type them: `2.5s`, `2,5 seconds`, `0:05`, `1m30`, `48f`, `00:00:05:12`."""

import math
import re
import unicodedata
from dataclasses import dataclass, field

MAX_TEXT = 200_000  # characters
EXCERPT = 40  # characters that an error quotes
EXAMPLES = "such as 5s, 0:05 or 80f"

# Every repetition is bounded, so that matching takes linear time on any text.
_WHOLE = r"\d{1,9}(?!\d)"
_NUMBER = rf"(?:{_WHOLE}(?:[.,]{_WHOLE})?|\.{_WHOLE})"
_SECONDS = r"(?:(?:seconds?|secs?|s)(?![^\W\d])|秒)"
_MINUTES = r"(?:minutes?|mins?|m)(?![^\W\d])"
_SIXTIETHS = r"[:：]\d\d(?!\d)"
_NEXT_CLOCK = r"(?![\d:：]{0,9}[:：]\d\d[-–—~→ ])"  # then a comma separates, and is not decimal
# `1 minute, 30 seconds` is one time, though it looks like two columns.
TWO_PART_TIME = rf"{_WHOLE}\s?(?:minutes?(?:,|\sand)\s|{_MINUTES}\t)[0-5]?\d\s?{_SECONDS}(?!\t)"
TIME = (
    rf"{_WHOLE}(?:{_SIXTIETHS}){{2}}[:;]\d\d(?!\d)"
    rf"|{_WHOLE}(?:{_SIXTIETHS}){{1,2}}(?:[.,]{_WHOLE}{_NEXT_CLOCK})?(?:\s?{_SECONDS})?"
    rf"|{TWO_PART_TIME}"
    rf"|{_NUMBER}\s?{_MINUTES}"
    rf"(?: ?{_NUMBER}\s?{_SECONDS}|{_WHOLE}(?:\.{_WHOLE})?| \d\d?(?=[:：](?!\d)|[\])]))?"
    rf"|{_NUMBER}\s?{_SECONDS}"
    rf"|{_NUMBER}\s?(?:frames?|fr|f)(?![^\W\d])"
    rf"|frames?\s?{_NUMBER}"
)
DASHES = "-‐‑‒–—―−－"
ARROWS = "~〜～→>"
_TO = (
    rf"(?P<to>\s?(?:[{DASHES}{ARROWS}]{{1,9}}|=>|\.{{2,9}}|…"
    r"|(?:(?:up\s)?to|until|till?|through|thru)\b)\s?)"
)
# In a range one unit may serve both ends: `0-5s`, `frames 0-48`. Both may be wrapped: `[0s]-[5s]`.
RANGE = (
    rf"(?:from\s)?(?P<start>{TIME}|{_NUMBER})"
    rf"(?P<wrapped>[\])*_`]{{1,3}})?{_TO}(?(wrapped)[\[(*_`]{{1,3}})"
    rf"(?P<end>{TIME}|(?:the\s)?end(?:(?! ?[^\W\d])|(?= and\b))"
    rf"|(?P<last>{_WHOLE})(?![.:：]\d|,{_WHOLE}(?![{DASHES}])))"
)


@dataclass(frozen=True)
class Time:
    """Frames stay apart from seconds until the frame rate is known."""

    seconds: float = 0.0
    frames: int = 0
    timecode: str = field(default="", compare=False)  # where it was typed, if it is one

    def at(self, fps: float) -> float:
        if self.timecode and self.frames >= fps:
            raise ValueError(
                f"{self.timecode}: its last part counts the frames of one second, which go up to "
                f"{math.ceil(fps) - 1} at {fps:g} fps. Write the time in seconds, or set fps to "
                "the timecode's rate."
            )
        return self.seconds + self.frames / fps


END = Time(math.inf)


def lines(text: str) -> list[tuple[int, str]]:
    """The lines that say something, numbered as an editor would. A tab stands for a wide gap."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"The text has {len(text)} characters, and the limit is {MAX_TEXT}.")
    bare = (line.strip("\ufeff\u200b").strip() for line in text.splitlines())
    spaced = (re.sub(r"\s+", _tab_or_space, line) for line in bare)
    return [(number, line) for number, line in enumerate(spaced, 1) if line]


def _tab_or_space(gap: re.Match[str]) -> str:
    return "\t" if len(gap[0]) > 1 or gap[0] == "\t" else " "


def time_of(typed: str, line: int = 0, unit_from: str = "") -> Time:
    time = unicodedata.normalize("NFKC", typed).lower()
    if time.endswith("end"):
        return END
    numbers = [float(number.replace(",", ".")) for number in re.findall(_NUMBER, time)]
    if re.fullmatch(_NUMBER, time) and numbers != [0]:
        unit = re.sub(r"[\d.,:;：\s]", "", unit_from.lower())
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
    clock, frames = numbers[:3], numbers[3:]
    if any(number >= 60 for number in clock[1:]):
        raise ValueError(f"'{time}' is not a time: minutes and seconds go up to 59")
    seconds = sum(number * 60**place for place, number in enumerate(reversed(clock)))
    return Time(seconds, int(frames[0]), f"Line {line} ('{typed}')") if frames else Time(seconds)


def range_of(match: re.Match[str], line: int, in_frames: bool = False) -> tuple[Time, Time]:
    """`frames 0-79` names its last frame, so it ends at frame 80, as does `0-79` if `in_frames`."""
    first = match["start"].lower()
    if in_frames and match["last"] and first.isdecimal():
        first = f"frames {first}"
    start, end = time_of(first, line, match["end"]), time_of(match["end"], line, first)
    if match["last"] and first.startswith("frame"):
        end = Time(frames=end.frames + 1)
    if end.seconds <= start.seconds and end.frames <= start.frames:
        raise ValueError(
            f"'{match['end']}' does not come after '{match['start']}'. Put the earlier time first"
        )
    return start, end


def ranges(text: str) -> list[tuple[Time, Time]]:
    """Ranges such as `0-2s, 0:06-end`."""
    pattern = re.compile(
        rf"(?:[,;，；\[( ]|and\b){{0,6}}(?:{RANGE})[,;，；.\]) ]{{0,6}}", re.IGNORECASE
    )
    found = []
    for number, line in lines(text):
        line, position = line.replace("\t", " "), 0
        in_frames = line.lower().startswith("frame")
        try:
            while position < len(line):
                if not (match := pattern.match(line, position)):
                    raise ValueError("that is not a range of times, such as 0s-2s or 0:06-end")
                found.append(range_of(match, number, in_frames))
                position = match.end()
        except ValueError as error:
            excerpt = line[position : position + EXCERPT]
            raise ValueError(f"Line {number} ('{excerpt}'): {error}.") from None
    return found
