"""A timeline as people type or paste it: a time, perhaps a cut, and a prompt."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from .timecodes import DASHES, END, EXAMPLES, RANGE, TIME, Time, lines, range_of, time_of

USUAL_FPS = 24  # it only puts in order times that are in one unit, which any rate would

_MARKUP = r"[*_`]{0,3}"
_SEPARATORS = rf"[{DASHES}:：=|>,;\t ]"
# A bullet, a heading, a table's edge, or the number of an item or a shot.
_LEAD = (
    rf"(?:(?:[-*+•–>|]|#{{1,6}}|\d{{1,4}}[.)])[\t ])?{_MARKUP}"
    rf"(?:(?:shot|scene) \d{{1,4}}{_MARKUP}{_SEPARATORS}{{1,3}})?[\[(*_` ]{{0,5}}(?:at )?"
)
_ZERO = r"0(?![.,:：]?\d)"
_CUT = r"(?:(?:hard|jump|smash|match) )?cut"
_START = rf"{_LEAD}(?P<at>{TIME}|{_ZERO})"
_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_LEAD}{RANGE}",
        # A row of a table, whose first two columns are times.
        rf"{_LEAD}(?P<start>{TIME}|{_ZERO})(?P<to> ?[\t,;|] ?)"
        rf"(?P<end>{TIME})(?P<last>)(?= ?[\t,;|:：])",
        _START,
    )
]
_AFTER = re.compile(
    rf"(?P<gap>(?:[\])*_`]|{_SEPARATORS}){{0,8}}?)(?:(?P<cut>\[{_CUT}\]|\({_CUT}\)|{_CUT}(?: to\b|"
    rf"{_MARKUP} ?(?:[:：\])|\t]|[{DASHES}] )))(?:[\])*_`]|{_SEPARATORS}){{0,8}}|"
    rf"(?![\])]|{_SEPARATORS}|[*_`]+(?:{_SEPARATORS}|$)))",
    re.IGNORECASE,
)
# Where another cue begins within a line: after a pipe, in brackets, or after punctuation.
_TIMES = rf"(?:{TIME}|\d{{1,9}})(?: ?[{DASHES}] ?(?:{TIME}))"
_EITHER = rf"(?:{_TIMES}|{TIME})(?: cut)?"
_NEXT_CUE = re.compile(
    rf"\| ?(?=[\[(]?(?:{_EITHER}))|(?<!\()(?=[\[(]{_EITHER}(?:[:：] |\]))"
    rf"|[.,;] (?={_EITHER}[:：]\s)",
    re.IGNORECASE,
)
_HIDDEN_CUE = re.compile(rf"\s(?P<time>{_EITHER})[:：]\s", re.IGNORECASE)
_ANOTHER_TIME = re.compile(rf"(?:{TIME})(?=\s)", re.IGNORECASE)
_MEASURE = re.compile(
    r" (?:tall|high|long|wide|deep|thick|across|away|above|below|apart|ahead|behind|from|later)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cue:
    start: Time
    end: Time | None  # None: until the next one begins
    cut: bool
    prompt: str
    line: int
    doubt: str = ""  # what is wrong with `end`, unless the next cue starts there


def cues(text: str, fps: float = 0) -> list[Cue]:
    """In order of time, each with an end. `fps` is 0 if the rate is not known yet."""
    found = []
    for number, line in lines(text):
        try:
            found += _cues_in(number, line)
        except ValueError as error:
            raise ValueError(f"Line {number} ('{line[:40]}'): {error}.") from None
    if not found:
        raise ValueError(
            "The timeline is empty. Write one prompt a line, such as '0s: a dog sleeps'."
        )
    in_seconds, in_frames = (any(cue.start[unit] for cue in found) for unit in (0, 1))
    if fps or not (in_seconds and in_frames):
        found.sort(key=lambda cue: cue.start.at(fps or USUAL_FPS))
    return [
        _ended(cue, following, fps or USUAL_FPS)
        for cue, following in pairwise([*found, None])
        if cue
    ]


def _ended(cue: Cue, following: Cue | None, fps: float) -> Cue:
    start = following.start if following else END
    if following and start.at(fps) == cue.start.at(fps):
        raise ValueError(
            f"Lines {cue.line} and {following.line} both start at {start.at(fps):g} s. Join them, "
            "or move one."
        )
    if cue.doubt and cue.end != start:
        raise ValueError(f"Line {cue.line} ('{cue.prompt[:40]}'): {cue.doubt}.")
    # People count frames with the last one included, or not.
    meets = (
        cue.end
        and cue.end.frames
        and cue.end.seconds == start.seconds
        and abs(cue.end.frames - start.frames) == 1
    )
    return replace(cue, end=start) if cue.end is None or meets else cue


def _cues_in(number: int, line: str) -> list[Cue]:
    found, position = [], 0
    while position < len(line):
        times = _times(line, position)
        after = _AFTER.match(line, times.end())
        if not after:
            raise ValueError("its time is followed by a run of punctuation. Put one colon there")
        following = _NEXT_CUE.search(line, after.end())
        stop, position = following.span() if following else (len(line), len(line))
        prompt = _unwrapped(line[after.end() : stop], line[times.start() : after.end()])
        _require_one_meaning(after, prompt)
        if "at" in times.groupdict():
            found.append(Cue(time_of(times["at"]), None, bool(after["cut"]), prompt, number))
        else:
            found.append(
                Cue(*range_of(times), bool(after["cut"]), prompt, number, _doubt(times, after))
            )
    return found


def _times(line: str, position: int) -> re.Match[str]:
    for form in _FORMS:
        if (match := form.match(line, position)) and not _ends_in_the_prompt(match):
            return match
    raise ValueError(f"it does not begin with a time, {EXAMPLES}")


def _ends_in_the_prompt(match: re.Match[str]) -> bool:
    """`5s - 3 dogs` and `5s - 3m tall robot` are no ranges."""
    if "to" not in match.groupdict():
        return False
    counted = match["start"].lower().startswith("frame") and match["to"] != " - "
    before_words = re.compile(r" ?[^\W\d]").match(match.string, match.end())
    if match["last"] and before_words and not counted and match["to"].startswith(" "):
        return True
    return bool(match["to"].startswith(" ") and _MEASURE.match(match.string, match.end()))


def _doubt(times: re.Match[str], after: re.Match[str]) -> str:
    if times["to"].strip() not in DASHES or times["to"][0] != " " or after[0] != " ":
        return ""
    if re.fullmatch(r"\d+0s", times["end"]):
        return f"'{times['end']}' may be an end time or a decade. Put a colon before the prompt"
    if times["end"].endswith("m") and not times["start"].endswith("m"):
        return f"'{times['end']}' may be minutes or metres. Put a colon before the prompt"
    return ""


def _unwrapped(prompt: str, head: str) -> str:
    """Without the bracket or the table's edge that closes what the cue's `head` opened."""
    prompt = " ".join(prompt.split())
    for opening, closing in ("[]", "()"):
        if head.count(opening) > head.count(closing):
            prompt = prompt.rstrip(",; ").removesuffix(closing)
    return (prompt.removesuffix("|") if head.startswith("|") else prompt).strip()


def _require_one_meaning(after: re.Match[str], prompt: str) -> None:
    if not prompt:
        raise ValueError("it has a time but no prompt. Put both on one line")
    if hidden := _HIDDEN_CUE.search(prompt):
        raise ValueError(
            f"'{hidden['time']}:' may begin another prompt. Give it a line of its own, or take "
            "its colon away"
        )
    if after[0] == " " and re.match(r"cut\b", prompt, re.IGNORECASE):
        raise ValueError("'cut' may be a cut or a verb. Put a colon after it, or before it")
    if (
        after[0] == " "
        and (time := _ANOTHER_TIME.match(prompt))
        and not _MEASURE.match(prompt, time.end())
    ):
        raise ValueError(f"'{time[0]}' may be an end time. Put a dash before it, or a colon")
