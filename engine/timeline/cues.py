"""A timeline as people type or paste it: cues, and text around them that every prompt gets."""

import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from ..plan.timecodes import END, EXAMPLES, NUMBER, TIME, TO_ASCII, Time, in_line, range_of, time_of
from .cue_heads import PROSE, Head, heads, is_open, shot_number
from .markup import plain_lines

USUAL_RATES = (24, 16, 25, 30, 60, 120)
MAX_SHARED_TEXT = 2_000_000  # characters, counted once for each prompt

_NOTE = re.compile(
    r"\W{0,6}(?:[a-z]{1,12}[ _]){0,2}(?:audio|sounds?|soundscape|music|style|camera|lighting"
    r"|grading|constraints|negative)(?: [a-z]{1,12}){0,2}\**[:：\]]",
    re.IGNORECASE,
)
_NO_UNIT = re.compile(rf"(?!{PROSE})(?:{NUMBER}(?:-{NUMBER})?|0:\d)(?=,?\s)", re.IGNORECASE)
_MORE_HEAD = re.compile(rf"(?!{PROSE})(?:cut\b|-{NUMBER}|{TIME}(?=[\s:]))", re.IGNORECASE)


@dataclass
class Cue:
    head: Head
    line: int
    typed: list[str]  # the head and its prompt, a line at a time
    start: Time = END
    end: Time = END
    prompt: str = ""  # with any shared text on a line above it, and on a line below

    @property
    def cut(self) -> bool:
        return bool(self.head["cut"]) or shot_number(self.head) is not None

    @property
    def seed(self) -> int | None:
        return int(self.head["seed"]) if self.head["seed"] else None


def cues(text: str, fps: float = 0) -> list[Cue]:
    """In order of time. `fps` is 0 if the rate is not known yet."""
    preamble, found = _read(text)
    above, below = _joined(preamble), _joined(_take_notes(found))
    if len(above + below) * len(found) > MAX_SHARED_TEXT:
        raise ValueError(
            f"The text before and after the cues goes into each of {len(found)} prompts, which "
            f"makes over {MAX_SHARED_TEXT} characters. Shorten it, or use fewer prompts."
        )
    is_timed = any(cue.head["start"] for cue in found)
    for n, cue in enumerate(found):
        if not cue.head["start"] and not (n and is_timed):
            cue.start = Time(share=n / len(found))
    rate = fps or min(USUAL_RATES, key=lambda rate: _disorder(found, rate))
    found.sort(key=lambda cue: cue.start.rank(rate))
    if found[0].start == Time(frames=1):  # people count frames from 1, too
        found[0].start = Time()
    is_ranged = sum(bool(cue.head["end"]) for cue in found) > 1
    for cue, following in zip_longest(found, found[1:]):
        with in_line(cue.line, cue.typed[0]):
            cue.end = _end(cue, following, rate)
            _require_one_meaning(cue, is_ranged or bool(following and cue.end == following.start))
            cue.prompt = f"{above}\n{_prompt(cue)}\n{below}".strip()
    return found


def lists_shots(prompt: str) -> bool:
    return sum(len(heads(line.strip())) for line in prompt.splitlines()) > 1


def _read(text: str) -> tuple[list[str], list[Cue]]:
    """The lines above the first cue, and the cues in the order in which they were typed."""
    preamble: list[str] = []
    found: list[Cue] = []
    for number, line in enumerate(plain_lines(text), 1):
        in_this_line = heads(line)
        edges = [*(head.start() for head in in_this_line), len(line)]
        with in_line(number, line):
            if found and not in_this_line and (bare := _NO_UNIT.match(line.translate(TO_ASCII))):
                raise ValueError(
                    f"'{bare[0]}' has no unit. Write a time {EXAMPLES}, or join this line to the "
                    "one above"
                )
            if not in_this_line or re.search(r"[^\W\d_]", line[: edges[0]]):  # not just a bullet
                (found[-1].typed if found else preamble).append(line[: edges[0]])
            for head, stop in zip(in_this_line, edges[1:], strict=True):
                found.append(cue := Cue(head, number, [line[head.start() : stop]]))
                if head["end"]:
                    cue.start, cue.end = range_of(head["start"], head["end"], number)
                elif head["start"]:
                    cue.start = time_of(head["start"], number)
    if not found:
        raise ValueError(
            f"The timeline has no times. Begin each prompt with one, {EXAMPLES}, or with a shot's "
            "number: '0s: a dog sleeps' or 'Shot 1: a dog sleeps'."
        )
    if len(found) > 1 and _is_title(*found[:2]):
        preamble += found.pop(0).typed
    return preamble, found


def _is_title(first: Cue, second: Cue) -> bool:
    """`15s marsh documentary`, above an opening cue that is written in another way."""
    is_a_length = first.start.seconds and not first.head["end"] and ":" not in first.head[0]
    opens = second.start in (Time(), Time(frames=1)) or not second.head["start"]
    differs = second.head["end"] or not is_open(second.head)
    return bool(is_open(first.head) and is_a_length and opens and differs)


def _take_notes(found: list[Cue]) -> list[str]:
    """`Audio: …` below the last cue is about the whole video, unless other cues have such lines."""
    labelled = ((cue, n) for cue in found for n, line in enumerate(cue.typed) if _NOTE.match(line))
    cue, first = next(labelled, (None, 0))
    if not cue or cue is not found[-1]:
        return []
    cue.typed, notes = cue.typed[:first], cue.typed[first:]
    return notes


def _disorder(found: list[Cue], fps: float) -> int:
    return sum(a.start.rank(fps) >= b.start.rank(fps) for a, b in pairwise(found))


def _end(cue: Cue, following: Cue | None, fps: float) -> Time:
    if cue.start == END:
        raise ValueError("this shot has no time, and others have. Give it one, such as 5-8s")
    if not following:
        return cue.end
    end, start = cue.end, following.start
    if start.rank(fps) == cue.start.rank(fps):
        raise ValueError(f"line {following.line} starts at the same time. Join them, or move one")
    # People count frames with the last one included, or not.
    meets = end.frames and end.seconds == start.seconds and abs(end.frames - start.frames) == 1
    runs_into_a_shot = shot_number(following.head) and end.rank(fps) > start.rank(fps)
    return start if meets or runs_into_a_shot or not cue.head["end"] else end


def _require_one_meaning(cue: Cue, has_a_sure_end: bool) -> None:
    head = cue.head
    if shot_number(head) == 1 and not head["end"] and cue.start != Time():
        raise ValueError(f"'{head['start']}' may be a start or a length. Write ranges, as in 0-3s")
    word = _MORE_HEAD.match(head.string, head.end())
    if head["to"] == " - " and not has_a_sure_end:
        word = word or re.fullmatch(r"[2-9]0s|\d+m", head["end"])  # a decade, or metres
    if word and is_open(head):
        raise ValueError(
            f"'{word[0]}' may belong to the time or to the prompt. Put a colon before the prompt, "
            "and a dash between two times"
        )


def _prompt(cue: Cue) -> str:
    """Without what closes the brackets, quotes, bold type or table row that its head opened."""
    head = cue.head[0]
    prompt = _joined([cue.typed[0][len(head) :], *cue.typed[1:]]).rstrip("|;；｜ ")
    if head.endswith(("\t", ",", ";")):  # a spreadsheet's row, whose quotes are not a speaker's
        cell = re.fullmatch(r'"((?:[^"]|"")*+)",*', prompt)
        prompt = cell[1].replace('""', '"') if cell else prompt.rstrip(",")
    for opening, closing in ("[]", "()"):
        plain = prompt.translate(TO_ASCII)
        if head.count(opening) > head.count(closing) and plain.count(closing) > plain.count(
            opening
        ):
            last = plain.rindex(closing)
            prompt = prompt[:last] + prompt[last + 1 :].rstrip(",， ")
    for markup in ("**", "__", "`"):
        if head.count(markup) % 2:
            prompt = prompt.replace(markup, "", 1)
    if not prompt.strip():
        raise ValueError("it has no prompt. Write one after it, or remove it")
    return prompt.strip()


def _joined(lines: list[str]) -> str:
    return " ".join(" ".join(lines).split())
