"""What stands before a prompt in a timeline, and how to tell it from a time within a prompt."""

import re
from dataclasses import dataclass
from functools import cached_property

from .timecodes import ARROWS, DASHES, EXAMPLES, RANGE, TIME, TWO_PART_TIME, Time, range_of, time_of


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_MARKUP = r"[*_`]{0,3}"
_SEPARATOR = rf"[{DASHES}→:：=|>,，;\s]"
_AT = r"(?:(?:at|from)\s)?"
# A table's edge, a bullet, a heading, or the number of an item or a shot.
_LEAD = _pattern(
    rf"(?:\|\s?|(?:[-*+•–>]|#{{1,6}}|\d{{1,4}}[.)])\s)?{_MARKUP}"
    rf"(?:(?:shot|scene)\s\d{{1,4}}{_MARKUP}{_SEPARATOR}{{1,3}})?[\[(*_`\s]{{0,5}}{_AT}"
)
_TIME = _pattern(TIME)
_RANGE = _pattern(RANGE)
_START = _pattern(rf"(?P<start>{TIME}|0(?![.,:：]?\d))")
_COLUMNS = _pattern(
    rf"(?!{TWO_PART_TIME}){_START.pattern}(?P<to>\s?[\t,;|]\s?)"
    rf"(?P<end>{TIME}|(?<=\t)\d{{1,9}}(?=\t))(?P<last>)(?= ?[\t,;|:：])"
)

_GAP = rf"(?:[\])]|{_SEPARATOR}|[*_`]{{1,3}}(?=[\])]|{_SEPARATOR}|$))*"
_CLOSED = rf"[\])*_`]{{0,3}}(?: ?[:：|\t\])]|\s[{DASHES}]\s)"
_CUT = r"(?:(?:hard|jump|smash|match|quick|fast|sudden|abrupt|straight)[\s-])?cut"
_AFTER = _pattern(
    rf"(?:\.(?=\s)|\+|\s(?:onwards?|on|in)(?={_CLOSED}))?(?P<gap>{_GAP})"
    rf"(?:(?P<cut>{_MARKUP}(?:[\[(]?{_CUT}s?(?:\s(?:back|away))?[\s-]to\b(?!-)|[\[(]{_CUT}:?[\])]"
    rf"|{_CUT}(?={_CLOSED}|{_MARKUP}(?:[.,]|[{DASHES}])\s)\.?)){_GAP})?"
)

# Text that has the shape of a time and another meaning: `1980s`, `9:16`, `(80s: 1.2)`.
_NO_TIME = _pattern(r"(?:1[5-9]|20)\d0s|(?:9:16|9:21|16:10)(?!:\d)|\d{1,9}[a-z]:\s?\d?\.?\d{1,2}\)")
_DECADE = _pattern(r"[5-9]0s\b")
_AMOUNT = _pattern(
    r"[\d.,]{1,19}\s?(?:m[\])]?[\s-](?:tall|high|long|wide|deep|thick|across|away|above|below|apart"
    r"|ahead|behind|from)(?![\s-](?:shot|angle))"
    r"|[a-z]{1,7}\s(?:later|earlier|of|per)|[a-z]{6}s\spass)\b"
)
_CLOSING = _pattern(_CLOSED)
_WORD_GOES_ON = _pattern(r"-?\w|[%°]")
_BARE_CUT = _pattern(r"cut\b")
_LONE_TIME = _pattern(rf"(?:{TIME})(?=[\s:：])")
_IN_A_PROMPT = _pattern(
    rf"(?P<mark>[|,;，；。]\s?|\.\s)?(?P<lead>{_MARKUP}[\[(]?{_MARKUP}(?<![a-z\d]){_AT})"
    r"(?=\.?\d|frame)"
)


@dataclass(frozen=True)
class Head:
    """`[0s-3s cut] ` is a lead, the times, and what comes after them."""

    lead: str
    times: re.Match[str]
    after: re.Match[str]

    @property
    def text(self) -> str:
        return self.lead + self.times[0] + self.after[0]

    @property
    def unit(self) -> str:
        time = _TIME.search(self.times[0])
        return re.sub(r"[\d.,\s]", "", time[0].lower()) if time else ""

    @cached_property
    def style(self) -> str:
        """The bracket around the time, or else the punctuation after it."""
        if opening := re.search(r"[\[(]", self.lead):
            return opening[0] + "".join(re.findall(r"[\])]", self.after[0])[:1])
        return re.sub(r"[*_`\s]", "", self.after[0])

    def span(self) -> tuple[Time, Time | None]:
        if self.times.re is _START:
            return time_of(self.times[0]), None
        return range_of(self.times)

    def doubt(self) -> str:
        """Why the end time may be the prompt's first word."""
        gap = self.after[0]
        if self.times.re is not _RANGE or gap not in (" ", ", "):
            return ""
        start, end = self.times["start"].lower(), self.times["end"]
        if self.times["last"] and not start.startswith("frame"):
            return f"'{end}' may be an end time or a count"
        if not _set_off(self.times):
            return ""
        if _DECADE.fullmatch(end) or (gap == " " and re.fullmatch(r"[2-9]0s", end)):
            return f"'{end}' may be an end time or a decade"
        if end.endswith("m") and not start.endswith("m"):
            return f"'{end}' may be minutes or metres"
        return ""


def head_at(line: str, position: int) -> Head:
    lead = _LEAD.match(line, position)
    head = lead and _head(lead[0], line, lead.end(), (_RANGE, _COLUMNS, _START))
    if not head:
        raise ValueError(f"it does not begin with a time, {EXAMPLES}")
    if head.after[0].strip() in ("", "+"):
        _require_one_meaning(line, head.after.end())
    return head


def _head(lead: str, line: str, position: int, forms: tuple[re.Pattern[str], ...]) -> Head | None:
    for form in forms:
        times = form.match(line, position)
        if not times or (form is not _START and _ends_in_the_prompt(times)):
            continue
        if after := _AFTER.match(line, times.end()):
            return Head(lead, times, after)
    return None


def _set_off(times: re.Match[str]) -> bool:
    """A spaced dash joins two times, but as often stands between a time and its prompt."""
    return bool(re.fullmatch(rf"\s[{DASHES}{ARROWS}]+\s?", times["to"]))


def _ends_in_the_prompt(times: re.Match[str]) -> bool:
    """`5s - 3 dogs`, `5s - 3m tall robot` and `5s - The End` are no ranges."""
    line, start, end = times.string, times["start"].lower(), times["end"].lower()
    if _NO_TIME.match(line, times.start("end")):
        return times.re is _COLUMNS or _set_off(times)
    if times.re is _COLUMNS or _CLOSING.match(line, times.end()):
        return False
    amount = bool(_AMOUNT.match(line, times.start("end")))
    if amount and end.endswith("m"):
        return times["to"].strip() in DASHES and not (start.endswith("m") or start.isdecimal())
    in_a_word = bool(_WORD_GOES_ON.match(line, times.end()))
    if times["last"] and in_a_word:
        return _set_off(times) or not start.startswith("frame")
    if not _set_off(times):
        return False
    if times["last"] and start.startswith("frame"):  # a small number counts things: `3 dogs`
        return not start.startswith("frames") and int(end) <= max(time_of(start).frames, 9)
    if in_a_word:
        return bool(_DECADE.match(end)) or end.endswith("m")
    return amount or bool(times["last"]) or end.startswith("the")


def _require_one_meaning(line: str, position: int) -> None:
    """Of a prompt that no punctuation parts from its time."""
    if _BARE_CUT.match(line, position):
        raise ValueError("'cut' may be a cut or a verb. Put a colon after it, or before it")
    time = _LONE_TIME.match(line, position)
    if time and not (_NO_TIME.match(line, position) or _AMOUNT.match(line, position)):
        raise ValueError(
            f"'{time[0]}' may be an end time. Put a dash before it, or a colon, or write the two "
            "as one time"
        )


def prompt_end(line: str, head: Head) -> tuple[int, int]:
    """Where the prompt after `head` stops, and where the line's next cue begins."""
    position = head.after.end()
    while found := _IN_A_PROMPT.search(line, position):
        other = _head(found["lead"], line, found.end(), (_RANGE, _START))
        if other and other.unit and _begins_a_cue(other, (found["mark"] or "").strip(), head):
            return found.start(), found.start("lead")
        position = other.times.end() if other else found.end() + 1
    return len(line), len(line)


def _begins_a_cue(other: Head, mark: str, head: Head) -> bool:
    """A time after the punctuation `mark` does if it has a colon, or is written as `head` is."""
    line, position, style = other.times.string, other.times.start(), other.style
    if _NO_TIME.match(line, position):
        return False
    alike, same_unit = style == head.style, other.unit == head.unit
    in_words = len(other.unit) > 2 and not same_unit  # `24 frames`, on a line that began `0s`
    if alike and style.startswith(("[", "(")):
        return True
    if other.after["cut"] or re.search("[:：]", other.after["gap"]):
        if mark == "|" or style.startswith("[") or (mark and not in_words):
            return True
        raise _may_begin(other)
    if alike and mark and style not in ("", ","):
        return True
    if in_words or _AMOUNT.match(line, position) or other.after.end() == len(line):
        return False
    if _DECADE.fullmatch(other.times[0]) and not (alike and same_unit and mark == "|"):
        return False
    dashed = bool(style) and style[0] in DASHES and other.after[0][-1].isspace()
    if style == "[]" or (mark == "|" and (dashed or alike) and not _DECADE.match(other.times[0])):
        return True
    if mark == "|" or (dashed and (mark or alike)) or (mark and alike and same_unit):
        raise _may_begin(other)
    return False


def _may_begin(other: Head) -> ValueError:
    return ValueError(
        f"'{other.text.strip()[:40]}' may begin another prompt. Give it a line of its own, or "
        "reword it"
    )
