"""Times as people type them: `2.5s`, `2,5 seconds`, `0:05`, `1m30`, `48f`, `00:00:05:12`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

MAX_TEXT = 200_000  # characters
EXCERPT = 40  # characters that an error quotes
EXAMPLES = "such as 5s, 0:05 or 80f"

# Patterns read text through this table. It keeps the length, so positions hold in the original.
TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "【】。、‐‑‒–—―−〜→", "[].,-------~>"
)

# Every repetition is bounded, so that matching takes linear time on any text.
_WHOLE = r"\d{1,9}(?!\d)"
NUMBER = rf"(?:{_WHOLE}(?:[.,]{_WHOLE})?|\.{_WHOLE})"
_WORD_END = "(?![a-zà-ɏ])"
_SECONDS = rf"(?:(?:seconds?|secs?|s){_WORD_END}|秒)"
_MINUTES = rf"(?:(?:minutes?|mins?|m){_WORD_END}|分)"
_SIXTIETHS = r":\d\d(?!\d)"
_NO_CLOCK_FOLLOWS = r"(?![\d:]{0,9}:\d\d[-~> ])"  # as one does after the comma of `0:02,0:06-end`
_SHORT_CLOCK = r"\d\d\.\d{3}(?!\d)"  # MiniMax H3's `At 01.200`
TIME = (
    rf"(?:{_WHOLE}(?:{_SIXTIETHS}){{2}}[:;]\d\d(?!\d)"
    rf"|{_WHOLE}(?:{_SIXTIETHS}){{1,2}}(?:[.,]{_WHOLE}{_NO_CLOCK_FOLLOWS})?(?:\s?{_SECONDS})?"
    rf"|{_WHOLE}\s?(?:minutes?(?:,|\sand)\s|{_MINUTES}\t)[0-5]?\d\s?{_SECONDS}(?!\t)"
    rf"|{NUMBER}\s?{_MINUTES}(?: ?{NUMBER}\s?{_SECONDS}|{NUMBER}| \d\d?(?=:(?!\d)|[\])]))?"
    rf"|{NUMBER}\s?(?:{_SECONDS}|(?:frames?|fr|f){_WORD_END})|frames?\s?{NUMBER}|{_SHORT_CLOCK})"
)
# One unit may serve both ends of a range: `0-5s`, `frames 0-48`.
START = rf"(?P<start>{TIME}|{NUMBER})"
TO = (
    r"[\])*_`]{0,3}\s?(?:[-~>至到…]{1,9}|=>|\.{2,9}|(?:(?:up\s)?to|until|till?|through|thru)\b)"
    r"\s?[\[(*_`]{0,3}"
)
STOP = (
    rf"(?P<end>{TIME}|(?:the\s)?end(?:(?! ?[^\W\d])|(?= and\b))"
    rf"|(?P<bare>{_WHOLE}(?:\.{_WHOLE})?)(?![.:]\d|,{_WHOLE}(?!-)))"
)
_LISTED_RANGE = re.compile(
    rf"(?:[,;\[(\s]|(?:and|from)\b){{0,6}}{START}{TO}{STOP}[,;.\])\s]{{0,6}}", re.IGNORECASE
)


@dataclass(frozen=True)
class Time:
    """A sum of parts that stay apart until the video's rate and length are known."""

    seconds: float = 0.0
    frames: int = 0
    share: float = 0.0  # of the video's length
    timecode: str = field(default="", compare=False)  # where it was typed, if it is one

    def at(self, fps: float, total_frames: int = 0) -> float:
        if self.timecode and self.frames >= fps:
            raise ValueError(
                f"{self.timecode}: its last part counts the frames of one second, which go up to "
                f"{math.ceil(fps) - 1} at {fps:g} fps. Write the time in seconds, or set fps to "
                "the timecode's rate."
            )
        return self.seconds + (self.frames + self.share * total_frames) / fps

    def rank(self, fps: float) -> float:
        """For putting times in order, when `fps` may be a guess."""
        return self.seconds + self.frames / fps + self.share


END = Time(math.inf)


def lines(text: str) -> list[str]:
    """Trimmed, with a tab for each wide gap."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"The text has {len(text)} characters, and the limit is {MAX_TEXT}.")
    visible = re.sub(r"[\0\ufeff\u200b]|\x1b\[[\d;]*+m", "", text)  # a terminal's colours too
    spaced = (re.sub(r"[^\S\t]", " ", line.strip()) for line in visible.splitlines())
    return [re.sub(r"\s{2,}", "\t", line) for line in spaced]


@contextmanager
def in_line(number: int, text: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Line {number} ('{text[:EXCERPT]}'): {error}.") from None


def time_of(typed: str, line: int, unit_from: str = "") -> Time:
    time = typed.lower().replace("分", "m")
    if time.endswith("end"):
        return END
    numbers = [float(number.replace(",", ".")) for number in re.findall(NUMBER, time)]
    if re.fullmatch(NUMBER, time) and numbers != [0] and not re.fullmatch(_SHORT_CLOCK, time):
        unit = re.sub(r"[\d.,:;\s]|(?:the\s)?end", "", unit_from.lower())
        if not unit:
            raise ValueError(f"'{time}' has no unit. Write a time {EXAMPLES}")
        return time_of(time + unit, line)
    if "f" in time:
        if re.search("[.,]", time):
            raise ValueError(f"'{time}' is not a whole number of frames. Write one such as 80f")
        return Time(frames=int(numbers[0]))
    if "m" in time:
        return Time(60 * numbers[0] + sum(numbers[1:]))
    clock, frames = numbers[:3], numbers[3:]
    if any(number >= 60 for number in clock[1:]):
        raise ValueError(f"'{time}' is not a time: minutes and seconds go up to 59")
    seconds = sum(number * 60**place for place, number in enumerate(reversed(clock)))
    if frames:
        return Time(seconds, int(frames[0]), timecode=f"Line {line} ('{typed}')")
    return Time(seconds)


def range_of(first: str, last: str, line: int) -> tuple[Time, Time]:
    """`frames 0-79` names its last frame, so it ends at frame 80."""
    start, end = time_of(first, line, last), time_of(last, line, first)
    if last.isdecimal() and first.lower().startswith("frame"):
        end = Time(frames=end.frames + 1)
    if end.seconds <= start.seconds and end.frames <= start.frames:
        raise ValueError(f"'{last}' does not come after '{first}'. Put the earlier time first")
    return start, end


def ranges(text: str) -> list[tuple[Time, Time]]:
    """Such as `0-2s, 0:06-end`. In `frames 0-29, 40-end`, the word serves the whole list."""
    found, unit = [], ""
    for number, line in enumerate(lines(text.translate(TO_ASCII)), 1):
        position = 0
        while position < len(line):
            with in_line(number, line[position : position + EXCERPT]):
                if not (match := _LISTED_RANGE.match(line, position)):
                    raise ValueError("that is not a range of times, such as 0s-2s or 0:06-end")
                first, last, position = match["start"], match["end"], match.end()
                if first.isdecimal() and not re.fullmatch(TIME, last, re.IGNORECASE):
                    first = unit + first
                unit = "frames " if first.lower().startswith("frame") else ""
                found.append(range_of(first, last, number))
    return found
