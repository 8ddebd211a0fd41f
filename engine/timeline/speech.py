"""Spoken lines and shot lists in the text of a prompt."""

import re

WORDS_PER_SECOND = 2.5
PAUSE_SECONDS = 1.5  # for a breath before the line, and after it

_VERBS = (
    "say|said|ask|shout|whisper|repl[iy]e?|answer|yell|scream|sing|speak|call|exclaim|mutter|"
    "murmur|announce|tell|narrate|cr[iy]e?"
)
_QUOTED = r'"[^"]{1,1000}"|“[^”]{1,1000}”|«[^»]{1,1000}»|(?<!\w)\'.{1,1000}?\'(?!\w)'
_TAGGED = r"<d>.{1,1000}?</d>"  # MiniMax H3's
_SPEECH = re.compile(
    rf"\b(?:{_VERBS})(?:s|e?d|ing)?\b[^.!?\"“«<]{{0,80}}?({_QUOTED}|{_TAGGED})|({_TAGGED})",
    re.IGNORECASE | re.DOTALL,
)
_SHOT = re.compile(
    r"\b(?:shot|scene) ?\d{1,3}\b|[\[(] ?\d[\d.:]{0,7} ?s? ?[-–] ?\d[\d.:]{0,7} ?s ?[\])]|"
    r"^[ \t]{0,8}\d[\d.]{0,5} ?s ?:",
    re.IGNORECASE | re.MULTILINE,
)


def spoken_seconds(prompt: str) -> float:
    """How long its lines take to say, or 0 if it has none. A sign in quotes is not a line."""
    words = sum(len((quoted or tagged).split()) for quoted, tagged in _SPEECH.findall(prompt))
    return words / WORDS_PER_SECOND + PAUSE_SECONDS if words else 0.0


def after_speaking(prompt: str) -> str:
    """A verb of speech with no line after it would make the model invent one."""
    return _SPEECH.sub(lambda match: "is silent." if match[1] else "", prompt)


def lists_shots(prompt: str) -> bool:
    return len(_SHOT.findall(prompt)) > 1
