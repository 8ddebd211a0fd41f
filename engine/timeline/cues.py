"""A timeline as people type or paste it: a time, perhaps a cut, and a prompt."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from ..plan.timecodes import END, EXCERPT, TIME, Time, lines
from .cue_heads import head_at, prompt_end

USUAL_RATES = (24, 16, 25, 30)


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
    for number, line in _without_markdown(lines(text)):
        try:
            found += _cues_in(number, line)
        except ValueError as error:
            raise ValueError(f"Line {number} ('{line[:EXCERPT]}'): {error}.") from None
    if not found:
        raise ValueError(
            "The timeline is empty. Write one prompt a line, such as '0s: a dog sleeps'."
        )
    rate = fps or _likely_rate(found)
    found.sort(key=lambda cue: cue.start.at(rate))
    if found[0].start == Time(frames=1):  # people count frames from 1, too
        found[0] = replace(found[0], start=Time())
    return [_ended(cue, following, rate) for cue, following in pairwise([*found, None]) if cue]


def _without_markdown(numbered: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Code fences go, and a table's `|---|` with the row of titles above it."""
    kept: list[tuple[int, str]] = []
    for number, line in numbered:
        if re.fullmatch(r"```\w*", line):
            continue
        if "--" not in line or line.strip("|-: \t"):
            kept.append((number, line))
        elif "|" in line and kept and not re.search(TIME, kept[-1][1], re.IGNORECASE):
            kept.pop()
    return kept


def _likely_rate(found: list[Cue]) -> float:
    """Only to order frames among seconds. A span that the real rate turns round is refused."""
    least = 1 + max((cue.start.frames for cue in found if cue.start.timecode), default=0)
    rates = [rate for rate in USUAL_RATES if rate >= least] or [least]
    for rate in rates:
        if all(cue.start.at(rate) < later.start.at(rate) for cue, later in pairwise(found)):
            return rate
    return rates[0]


def _ended(cue: Cue, following: Cue | None, fps: float) -> Cue:
    start = following.start if following else END
    if following and start.at(fps) == cue.start.at(fps):
        raise ValueError(
            f"Lines {cue.line} and {following.line} both start at {start.at(fps):g} s. Join them, "
            "or move one."
        )
    if cue.doubt and cue.end != start:
        excerpt = cue.prompt[:EXCERPT]
        raise ValueError(
            f"Line {cue.line} ('{excerpt}'): {cue.doubt}. Put a colon before the prompt."
        )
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
        head = head_at(line, position)
        stop, position = prompt_end(line, head)
        prompt = _unwrapped(line[head.after.end() : stop], head.text)
        if not prompt:
            raise ValueError("it has a time but no prompt. Put both on one line")
        found.append(Cue(*head.span(number), bool(head.after["cut"]), prompt, number, head.doubt()))
    return found


def _unwrapped(prompt: str, head: str) -> str:
    """Without the bracket, bold type or table's edge that closes what the cue's `head` opened."""
    if head.endswith(("\t", ",", ";")) and re.fullmatch(r'"(?:[^"]|"")*"', prompt):
        prompt = prompt[1:-1].replace('""', '"')  # a spreadsheet's quotes, not a speaker's
    for opening, closing in ("[]", "()"):
        unclosed = head.count(opening) > head.count(closing)
        if unclosed and prompt.count(closing) > prompt.count(opening):
            before, _, rest = prompt.rpartition(closing)
            prompt = before + rest.rstrip(",; \t")
    for markup in ("**", "__", "`"):
        if head.count(markup) % 2:
            prompt = prompt.replace(markup, "", 1)
    return " ".join((prompt.removesuffix("|") if head.startswith("|") else prompt).split())
