"""Pasted text without the markup of Markdown, spreadsheets, SRT and WebVTT."""

import html
import re

from ..plan.timecodes import TIME, lines
from .cue_heads import SHOT

_CLOCK = r"(?:\d{1,3}:)?\d\d:\d\d[.,]\d{3}"
# A subtitle's number or name, its times, and its place on the screen.
_SUBTITLE = (
    rf"^(?:\d{{1,9}}\n++|(?<=\n\n).++\n)?({_CLOCK}\s?-->\s?{_CLOCK})(?:[ \t]\w++:\S++)*+$\n*"
)
_SUBTITLE_TAG = r"</?(?:[bcivu]|font|lang)\b[^<>\n]{0,99}>|<[\d:.]{9,13}>|\{\\an\d\}"
_WEBVTT_BLOCK = r"^(?-i:WEBVTT|NOTE|STYLE|REGION)\b.*(?:\n(?!.*-->).+)*"
_FENCE = r"^```\w*$"
_RULE = r"^(?:[^\d\n]++\n++(?=.*\|))?(?=.*--)[-|: \t]++$"  # with a table's titles above it
_TITLES = (
    r'^"?(?:start|time)\w*+[" ]*+(?=[,;\t]).{0,40}?[,;\t][" ]*+(?:prompt|text)[" ]*+(?:[,;\t].*)?$'
)
_EMPTY_ROW = r"^(?:sep=.|[,;\t]++)$"
_QUOTED_CELL = rf'(?<![^\n,;\t])"({TIME})"(?=[,;\t])'
_SHOT_HEADING = rf"^[#*\[ ]{{0,9}}({SHOT})[*\]:：]{{0,4}}\n++(?=[*\[(]{{0,3}}\d)"  # above its time


def plain_lines(text: str) -> list[str]:
    """Every line keeps its number."""
    text = "\n".join(lines(text))
    if text.lstrip().startswith("WEBVTT"):
        text = _replaced(text, _WEBVTT_BLOCK)
    if re.search(_SUBTITLE, text, re.MULTILINE):
        text = html.unescape(re.sub(_SUBTITLE_TAG, "", _replaced(text, _SUBTITLE, r"\1: ")))
    text = _replaced(text, f"{_FENCE}|{_RULE}|{_TITLES}|{_EMPTY_ROW}")
    text = _replaced(text, _QUOTED_CELL, r"\1")
    return _replaced(text, _SHOT_HEADING, r"\1: ").split("\n")


def _replaced(text: str, pattern: str, template: str = "") -> str:
    found = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    return found.sub(lambda match: "\n" * match[0].count("\n") + match.expand(template), text)
