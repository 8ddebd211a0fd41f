"""The grammar of what stands before a prompt, such as `[Shot 2] At 0:05, cut, seed 7: `.

    head = (shot times? | times shot?) (cut | seed)*

A head begins its line, perhaps after a bullet, or follows a separator. Any other time is prose.
"""

import re

from ..plan.timecodes import NUMBER, START, STOP, TIME, TO, TO_ASCII

type Head = re.Match[str]

# Words with the shape of a time: a year, an aspect ratio, a weight, a style and amounts.
PROSE = (
    r"(?:(?:1[5-9]|20)\d0s|(?:9:16|9:21|16:10)(?!:\d)|\w{1,9}:\s?\d?\.?\d{1,2}\)"
    r"|\d0s[\s-](?:style|look|era|aesthetic|vibe|fashion|retro|film|movie)s?\b"
    rf"|(?<!\d-){NUMBER}\s?m\]?[\s-](?:tall|high|long|wide|deep|away|above|below)\b(?!.shot|.angle)"
    rf"|{NUMBER}\s?(?:[a-z]{{1,7}}\s(?:later|earlier|of|per)|[a-z]{{6}}s\spass)\b)"
)
_OPEN = rf"(?:[\[(*_`]\s?){{0,4}}+(?!{PROSE})"
_CLOSE = r"(?=[\])*_`]{0,3}(?: ?(?::(?!\d)|[|\t\])]|$)|\s-{1,3}\s))"
_GAP = r"(?:[\])>:=|,;\s]|-(?!\d)|\.(?!\S)|[*_`]{1,3}(?![^\])\-:|,.\s]))*+"

SHOT = r"(?:shot|scene|镜头|分镜|场景)\s?#?\d{1,4}+"
_SHOT = rf"{SHOT}(?:{_CLOSE}|(?=[.,:](?!\d)|\s?[\[(]|\s(?:at|from|cut|seed|\d)))"
_COLUMN = rf"\s?[\t,;|]\s?(?=(?:{TIME}|{NUMBER}) ?(?:[\t,;|:]|$))"
_TIMES = (
    rf"(?P<at>(?:at|from)\s(?:about\s|around\s)?|第)?(?!{PROSE})"
    rf"(?=(?P<frames>frame))?+(?=(?P<unit>{TIME}|0\s))?+(?>{START})"
    rf"(?:(?P<to>{TO}|{_COLUMN})(?!{PROSE}|the\send(?!:)){STOP})?"
    rf"(?(bare)(?(frames)(?![\w-])|{_CLOSE}))"  # `5s - 3 dogs` is no range
    rf"(?(end)|(?(unit)|{_CLOSE}(?!$)))"  # `3 dogs` is no time
    rf"(?:\+|\s(?:onwards?|on|in){_CLOSE})?"
    rf"(?(shot)(?(at)|(?(end)|{_CLOSE})))"  # nor is the `80s` of `Shot 2: 80s disco`
)
_CUT = (
    r"(?:the\s(?:camera|shot|scene|view)\s)?"
    r"(?:(?:hard|jump|smash|match|quick|fast|sudden|abrupt|straight|whip)[\s-])?cut"
    rf"(?:s?(?:\s(?:back|away))?[\s-]to\b(?!-)|{_CLOSE}|(?=[*_`]{{0,3}}[.,-]\s|,?\s?seed|:))"
)
_SEED = rf"seed[\s=:]{{0,3}}(?P<seed>\d{{1,20}})(?:{_CLOSE}|(?=,|\scut\b))"
_HEAD = re.compile(
    rf"(?:(?=[*_`]{{0,3}}(?P<bracket>[\[(])))?+(?:{_OPEN}(?P<shot>{_SHOT}){_GAP})?"
    rf"(?:{_OPEN}{_TIMES}(?P<gap>{_GAP})(?:{_OPEN}(?P<shot_after>{_SHOT}){_GAP})?|(?(shot)|(?!)))"
    rf"(?:{_OPEN}(?:(?P<cut>{_CUT})|{_SEED}){_GAP}){{0,3}}",
    re.IGNORECASE,
)
_BULLET = re.compile(r"^(?:[-+•>|]\s?|(?:\*|#{1,6}|[*_]{0,2}\d{1,4}[.)])\s)")
_SEPARATOR = re.compile(r'([|;!?"”」]|</d>|[.:](?!(?<=\d.)\d))\s?|(?=[\[(])')


def heads(line: str) -> list[Head]:
    line = line.translate(TO_ASCII)
    first = _HEAD.match(line, len(line) - len(_BULLET.sub("", line)))
    found, position = ([first], first.end()) if first else ([], 0)
    for separator in _SEPARATOR.finditer(line, position):
        if separator.end() >= position and (head := _HEAD.match(line, separator.end())):
            position = head.end()
            if _begins_a_cue(head, separator[1], found[-1] if found else None):
                found.append(head)
    return found


def shot_number(head: Head) -> int | None:
    shot = head["shot"] or head["shot_after"]
    return int(re.sub(r"\D", "", shot)) if shot else None


def is_open(head: Head) -> bool:
    """Only spaces or a comma part its time from its prompt."""
    return not head["shot"] and head.end("gap") == head.end() and not head["gap"].strip(" \t,*_`")


def _begins_a_cue(head: Head, separator: str | None, previous: Head | None) -> bool:
    same_bracket = bool(previous and head["bracket"] and head["bracket"] == previous["bracket"])
    if not head["start"]:  # `the man from [Shot 1]` only mentions a shot
        is_next = not previous or shot_number(head) == (shot_number(previous) or 0) + 1
        return is_next and bool(separator or same_bracket)
    if not re.search(TIME, head[0], re.IGNORECASE):
        return False
    if separator == "|" or head["bracket"] == "[" or same_bracket:
        return True
    # After a sentence, a lone time may be an age or a decade: `A potter. 30s: calm`.
    is_clear = separator == ";" or (separator and (head["end"] or shot_number(head)))
    return bool(is_clear) and not is_open(head)
