"""Spoken lines in the text of a prompt."""

import re

WORDS_PER_SECOND = 2.5
CHARACTERS_PER_SECOND = 5.0  # in Chinese and Japanese, which have no spaces
PAUSE_SECONDS = 1.5  # for a breath before the line, and after it

_CHARACTER = "[\u3040-\u30ff\u3400-\u9fff]"
_TAGGED = r"<d>.{1,1000}?</d>"  # MiniMax H3's
_QUOTED = "|".join(f"{a}[^{b}]{{1,1000}}{b}" for a, b in ('""', "“”", "«»", "「」", "『』"))
_LINE = rf"({_QUOTED}|(?<![a-z])'.{{1,1000}}?'(?![a-z])|{_TAGGED})"
_VERBS = (
    "say|said|ask|shout|whisper|repl[iy]e?|answer|yell|scream|sing|speak|call|exclaim|mutter|"
    "murmur|announce|tell|narrate|cr[iy]e?"
)
_UNTIL_THE_LINE = r'[^.!?。！？"“«「『<\n]{0,80}?'
# Each way to give a line, and what takes its place once it has been said.
_SILENCES = {
    rf"\b(?:{_VERBS})(?:s|e?d|ing)?\b{_UNTIL_THE_LINE}{_LINE}": "is silent.",
    rf"(?:回?答|低[语語]|[说說问問喊唱叫]|道(?=：)){_UNTIL_THE_LINE}{_LINE}": "沉默不语。",
    rf"({_QUOTED})と[言話叫囁歌尋答][\u3040-\u309f]{{0,6}}": "黙っている",
    rf"({_TAGGED})": "",
}
_SPEECH = re.compile("|".join(_SILENCES), re.IGNORECASE | re.DOTALL)


def spoken_seconds(prompt: str) -> float:
    """How long its lines take to say, or 0 if it has none. A sign in quotes is not a line."""
    said = " ".join(map("".join, _SPEECH.findall(prompt)))
    rest, characters = re.subn(_CHARACTER, " ", said)
    words = sum(any(map(str.isalnum, word)) for word in rest.split())
    seconds = words / WORDS_PER_SECOND + characters / CHARACTERS_PER_SECOND
    return seconds and seconds + PAUSE_SECONDS


def after_speaking(prompt: str) -> str:
    """A verb of speech with no line after it would make the model invent one."""
    silences = list(_SILENCES.values())
    return _SPEECH.sub(lambda line: silences[(line.lastindex or 1) - 1], prompt)
