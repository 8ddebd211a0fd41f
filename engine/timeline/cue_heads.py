"""What stands before a prompt in a timeline, and how to tell it from a time within a prompt."""

import re
from dataclasses import dataclass
from functools import cached_property

from ..plan.timecodes import (
    ARROWS,
    DASHES,
    EXAMPLES,
    EXCERPT,
    RANGE,
    TIME,
    TWO_PART_TIME,
    Time,
    range_of,
    time_of,
)


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_MARKUP = r"[*_`]{0,3}"
_SEPARATOR = rf"[{DASHES}→:：=|>,，;\s]"
_AT = r"(?:(?:at|from)\s(?:about\s|around\s)?)?"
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
    rf"(?P<end>{TIME}|(?<=\t)\d{{1,9}}(?=\t))(?P<last>)(?= ?[\t,;|:：]|$)"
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
_PERIOD_STYLE = _pattern(r"\d0s[\s-](?:style|look|era|aesthetic|vibe|fashion|retro|film|movie)s?\b")
_DECADE = _pattern(r"[5-9]0s\b")
_AMOUNT = _pattern(
    r"[\d.,]{1,19}\s?(?:m[\])]?[\s-](?:tall|high|long|wide|deep|thick|across|away|above|below|apart"
    r"|ahead|behind|from)(?![\s-](?:shot|angle))"
    r"|[a-z]{1,7}\s(?:later|earlier|of|per|intervals)|[a-z]{6}s\spass)\b"
)
# Unlike `10:30`, `3m` and `70f`, which are also a time of day, a length and a temperature.
_ONLY_IN_A_VIDEO = _pattern(r"[\d.,]{1,19}\s?s|0?0:|frame")
_BEFORE_A_MEASURE = _pattern(
    r"(?:\S|\b(?:an?|the|her|his|its|their|for|of|in|after|every|each|over|within|about|around|and"
    r"|early|mid|late|first|next|last|slow|quick|brief|short|long|lasts|takes)\s)$"
)
_AFTER_A_MEASURE = _pattern(rf"(?:{TIME})\s(?:then|and|or|with)\b")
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

    @property
    def says_at(self) -> bool:
        return bool(re.search(r"\b(?:at|from)\s", self.lead, re.IGNORECASE))

    @property
    def is_label(self) -> bool:
        return bool(self.after["cut"] or re.search("[:：]", self.after["gap"]))

    @property
    def is_dashed(self) -> bool:
        return self.style.startswith(tuple(DASHES)) and self.after[0][-1].isspace()

    @property
    def may_be_a_decade(self) -> bool:
        return bool(_DECADE.fullmatch(self.times[0]))

    @property
    def is_a_measure(self) -> bool:
        """`a 5s pause`, `waits 2s then`, `her late 20s`, `mid-30s`."""
        start = self.times.start()
        before = _BEFORE_A_MEASURE.search(self.times.string, max(start - 8, 0), start)
        return bool(before) or self.reads_as(_AFTER_A_MEASURE)

    def reads_as(self, *patterns: re.Pattern[str]) -> bool:
        return any(pattern.match(self.times.string, self.times.start()) for pattern in patterns)

    @cached_property
    def style(self) -> str:
        """The bracket around the time, or else the punctuation after it."""
        if opening := re.search(r"[\[(]", self.lead):
            return opening[0] + "".join(re.findall(r"[\])]", self.after[0])[:1])
        return re.sub(r"[*_`\s]", "", self.after[0])

    def span(self, line: int) -> tuple[Time, Time | None]:
        if self.times.re is _START:
            return time_of(self.times[0], line), None
        return range_of(self.times, line)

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
    in_a_word = bool(_WORD_GOES_ON.match(line, times.end()))
    if times["last"] and not start.startswith("frame"):
        return in_a_word or _set_off(times)
    if times["last"]:  # after a single frame, a small number counts things: `3 dogs`
        small = not start.startswith("frames") and int(end) <= max(time_of(start).frames, 9)
        return _set_off(times) and (in_a_word or small)
    amount = bool(_AMOUNT.match(line, times.start("end")))
    if amount and end.endswith("m"):
        return times["to"].strip() in DASHES and not (start.endswith("m") or start.isdecimal())
    if in_a_word:
        return _set_off(times) and (end.endswith("m") or bool(_DECADE.match(end)))
    return _set_off(times) and (amount or end.startswith("the"))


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
    """Of a time that stands in the prompt of `head`, after the punctuation `mark`."""
    if other.reads_as(_NO_TIME, _PERIOD_STYLE):
        return False
    if _is_set_apart(other, mark, head):
        return True
    if other.is_label or _is_a_moment(other, mark) or _is_listed(other, mark, head):
        raise ValueError(
            f"'{other.text.strip()[:EXCERPT]}' may begin another prompt. Give it a line of its "
            "own, or reword it"
        )
    return False


def _is_set_apart(other: Head, mark: str, head: Head) -> bool:
    """By a colon, by brackets, by a pipe, or by the punctuation that `head` has."""
    alike, in_square_brackets = other.style == head.style, other.style.startswith("[")
    if alike and other.style.startswith(("[", "(")):
        return True
    if other.is_label:
        return in_square_brackets or mark == "|" or (bool(mark) and not _in_words(other, head))
    if alike and mark and other.style not in ("", ","):
        return True
    if _is_a_quantity(other, head) or other.may_be_a_decade:
        return False
    if alike and mark and other.says_at and head.says_at and other.unit == head.unit:
        return True
    return other.style == "[]" or (mark == "|" and (alike or other.is_dashed))


def _is_a_moment(other: Head, mark: str) -> bool:
    """`at 3s` may count from the video's start or from its own prompt's, so it is never guessed."""
    if not other.says_at or other.reads_as(_AMOUNT):
        return False
    if mark not in ("", ",", "，"):
        return True
    return other.reads_as(_ONLY_IN_A_VIDEO) and not (other.may_be_a_decade and not other.style)


def _is_listed(other: Head, mark: str, head: Head) -> bool:
    """Half set apart: `0s a, 60s b`, `0s: a | 8s b`, `0:00 a 0:03 b`, `0s sit 3s run`."""
    if _is_a_quantity(other, head):
        return False
    alike = other.style == head.style
    if alike and other.unit == head.unit and (mark or _stands_alone(other)):
        return True
    return not other.may_be_a_decade and (mark == "|" or (other.is_dashed and bool(mark or alike)))


def _stands_alone(other: Head) -> bool:
    if other.times[0].startswith(("0:", "00:")):
        return True
    return other.reads_as(_ONLY_IN_A_VIDEO) and not (other.may_be_a_decade or other.is_a_measure)


def _in_words(other: Head, head: Head) -> bool:
    """`24 frames`, on a line that began `0s`."""
    return len(other.unit) > 2 and other.unit != head.unit


def _is_a_quantity(other: Head, head: Head) -> bool:
    no_prompt_follows = other.after.end() == len(other.times.string)
    return no_prompt_follows or _in_words(other, head) or other.reads_as(_AMOUNT)
