"""Times as people type them: `2.5s`, `2,5 seconds`, `0:05`, `1m30s`, `48f`, `frame 48`."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace

MAX_TEXT = 200_000  # characters
EXAMPLES = "such as 5s, 0:05 or 80f"

_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)"
_SECONDS = r"(?:(?:seconds?|secs?|s)(?![^\W\d])|秒)"
_MINUTES = r"(?:minutes?|mins?|m)(?![^\W\d])"
_TIME = (
    rf"\d+(?:[:：]\d\d(?!\d)){{1,2}}(?:[.,]\d+(?![\d:：]*[:：]\d\d[-–—~→ ]))?(?: ?{_SECONDS})?"
    rf"|{_NUMBER} ?{_MINUTES}(?: ?{_NUMBER} ?{_SECONDS})?"
    rf"|{_NUMBER} ?{_SECONDS}"
    rf"|{_NUMBER} ?(?:frames?|fr|f)(?![^\W\d])"
    rf"|frames? ?{_NUMBER}"
)
_TO = r" ?(?:[-–—~→]+>?|\.\.+|to\b) ?"
# In a range one unit may serve both ends: `0-5s`, `frames 0-48`.
_RANGE = (
    rf"(?P<start>{_TIME}|{_NUMBER}){_TO}(?P<end>{_TIME}|end(?! ?[^\W\d])|end(?= and\b))"
    rf"|(?P<first>frames? ?\d+){_TO}(?P<last>\d+)"
)
_LINE = re.compile(
    rf"(?:[-*•–] )?[\[( ]*(?:at )?(?:{_RANGE}|(?P<at>{_TIME}|0(?![.,:：]?\d)))[\]) ]*"
    r"(?P<cut>[-–—:,： ]*(?:\[cut\]|\(cut\)|cut ?(?:[:：]|[-–—] )))?[-–—:：=|>,; ]*(?P<prompt>.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cue:
    """One line of a timeline, in seconds."""

    start: float
    end: float
    cut: bool
    prompt: str
    line: int


def _lines(text: str) -> list[tuple[int, str]]:
    """The lines that say something, numbered as an editor would."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"The text has {len(text)} characters, and the limit is {MAX_TEXT}.")
    lines = (" ".join(line.strip("\ufeff\u200b").split()) for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def _seconds(time: str, fps: float, unit_from: str = "") -> float:
    time = unicodedata.normalize("NFKC", time).lower()
    if time == "end":
        return math.inf
    numbers = [float(number.replace(",", ".")) for number in re.findall(_NUMBER, time)]
    if re.fullmatch(_NUMBER, time) and numbers != [0]:
        unit = re.sub(r"[\d.,:： ]", "", unit_from.lower())
        if unit in ("", "end"):
            raise ValueError(f"'{time}' has no unit. Write a time {EXAMPLES}")
        time += unit
    if "f" in time:
        if re.search("[.,]", time):
            raise ValueError(
                f"'{time}' is not a plain whole number of frames. Write one such as 80f"
            )
        return numbers[0] / fps
    if "m" in time:
        return 60 * numbers[0] + sum(numbers[1:])
    if any(number >= 60 for number in numbers[1:]):
        raise ValueError(f"'{time}' is not a time: minutes and seconds go up to 59")
    return sum(number * 60**place for place, number in enumerate(reversed(numbers)))


def _range(match: re.Match[str], fps: float) -> tuple[float, float]:
    start, end = match["start"] or match["first"], match["end"] or match["last"]
    seconds = _seconds(start, fps, end), _seconds(end, fps, start)
    if seconds[1] <= seconds[0]:
        raise ValueError(f"'{end}' does not come after '{start}'. Put the earlier time first")
    return seconds


def _cue(number: int, line: str, fps: float) -> Cue:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError(f"it does not begin with a time, {EXAMPLES}")
    if not match["prompt"]:
        raise ValueError("it has a time but no prompt. Put both on one line")
    if match["end"] and re.search(r" [-–—] \d+0s \w", line[: match.start("prompt") + 1]):
        raise ValueError(
            f"'{match['end']}' may be an end time or a decade. Put a colon before the prompt"
        )
    start, end = (_seconds(match["at"], fps), math.nan) if match["at"] else _range(match, fps)
    return Cue(start, end, bool(match["cut"]), match["prompt"], number)


def cues(text: str, fps: float) -> list[Cue]:
    """A timeline's lines in order of time. One that names no end lasts until the next begins."""
    found = []
    for number, line in _lines(text):
        try:
            found.append(_cue(number, line, fps))
        except ValueError as error:
            raise ValueError(f"Line {number} ('{line[:40]}'): {error}.") from None
    if not found:
        raise ValueError(
            "The timeline is empty. Write one prompt a line, such as '0s: a dog sleeps'."
        )
    found.sort(key=lambda cue: cue.start)
    ended = []
    for cue, following in zip(found, [*found[1:], None], strict=True):
        if following and following.start == cue.start:
            raise ValueError(
                f"Lines {cue.line} and {following.line} both start at {cue.start:g} s. Join them, "
                "or move one."
            )
        end = following.start if following else math.inf
        ended.append(replace(cue, end=end) if math.isnan(cue.end) else cue)
    return ended


def ranges(text: str, fps: float) -> list[tuple[float, float]]:
    """Ranges such as `0-2s, 0:06-end`, in seconds."""
    pattern, found = re.compile(rf"(?:[,;，； ]|and\b)*(?:{_RANGE})[,;，；. ]*", re.IGNORECASE), []
    for number, line in _lines(text):
        position = 0
        try:
            while position < len(line):
                if not (match := pattern.match(line, position)):
                    raise ValueError("that is not a range of times, such as 0s-2s or 0:06-end")
                found.append(_range(match, fps))
                position = match.end()
        except ValueError as error:
            raise ValueError(f"Line {number} ('{line[position:][:40]}'): {error}.") from None
    return found
