"""Shot lists and subtitles as people paste them."""

import math
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cues import read

from diffvf.engine.timeline.cues import lists_shots

END = math.inf
TWO = [(0, 3, False, "a heron wades"), (3, 6, False, "a frog jumps")]
TWO_SHOTS = [(0, 3, True, "a heron wades"), (3, 6, True, "a frog jumps")]
HALVES = [(0, 6, True, "a heron wades"), (6, END, True, "a frog jumps")]

CASES = {
    "preamble": (
        "Ink wash.\nCast: 2 herons\n0s: they wade\n3s: they fly",
        [
            (0, 3, False, "Ink wash. Cast: 2 herons\nthey wade"),
            (3, END, False, "Ink wash. Cast: 2 herons\nthey fly"),
        ],
    ),
    "title": (
        "15s marsh documentary\n0-5s: a heron wades",
        [(0, 5, False, "15s marsh documentary\na heron wades")],
    ),
    "title above shots": (
        "# 15 seconds, 16:9\nShot 1: a heron",
        [(0, END, True, "15 seconds, 16:9\na heron")],
    ),
    "no title, but out of order": (
        "3s a frog\n0s a heron",
        [(0, 3, False, "a heron"), (3, END, False, "a frog")],
    ),
    "closing notes": (
        "0s: a heron\n3s: a frog\n**Audio:** wind\nNo text.",
        [
            (0, 3, False, "a heron\n**Audio:** wind No text."),
            (3, END, False, "a frog\n**Audio:** wind No text."),
        ],
    ),
    "notes on each shot": (
        "0s: a heron\nAudio: wind\n3s: a frog\nAudio: a splash",
        [(0, 3, False, "a heron Audio: wind"), (3, END, False, "a frog Audio: a splash")],
    ),
    "H3": (
        "<Picture 1> opens [Shot 1], and is seen in [Shot 2].\n"
        "description: [Shot 1] A heron wades. [Shot 2] At 00:06.500, the camera cuts to the bird "
        "from [Shot 1] in flight. [Shot 3] At 09.000, a frog.\n"
        "overall_soundscape:\nWind.",
        [
            (
                start,
                end,
                True,
                "<Picture 1> opens [Shot 1], and is seen in [Shot 2]. description:\n"
                f"{prompt}\noverall_soundscape: Wind.",
            )
            for start, end, prompt in [
                (0, 6.5, "A heron wades."),
                (6.5, 9, "the bird from [Shot 1] in flight."),
                (9, END, "a frog."),
            ]
        ],
    ),
    "times, then shots": ("[0s-3s] Shot 1: a heron wades\n[3s-6s] Shot 2: a frog jumps", TWO_SHOTS),
    "shots, then times": ("Shot 1 (0–3s): a heron wades\nShot 2 (3–6s): a frog jumps", TWO_SHOTS),
    "shots above times": (
        "### Shot 1\n0-3s: a heron wades\n**Shot 2:**\n(3-6s) a frog jumps",
        TWO_SHOTS,
    ),
    "a shot ends at the next": (
        "[0s-3.5s] Shot 1: a heron wades\n[3s-6s] Shot 2: a frog jumps",
        TWO_SHOTS,
    ),
    "no times": ("SHOT 1: a heron wades\nSHOT 2: a frog jumps", HALVES),
    "no times, one line": ("[Shot 1] a heron wades [Shot 2] a frog jumps", HALVES),
    "no times, headings": ("**Scene 1**\na heron wades\n---\n**Scene 2**\na frog jumps", HALVES),
    "no times, a decade": (
        "Shot 1: a heron\nShot 2: 80s disco\nShot 3 - a frog",
        [(0, 4, True, "a heron"), (4, 8, True, "80s disco"), (8, END, True, "a frog")],
    ),
    "ranges in a paragraph": (
        "A marsh. 0-1.5s: a heron. 1.5-3s: hard cut - a frog.",
        [(0, 1.5, False, "A marsh.\na heron."), (1.5, 3, True, "A marsh.\na frog.")],
    ),
    "full-width brackets": ("【0-3s】a heron wades【3-6s】a frog jumps", TWO),
    "Chinese": (
        "0-3秒：苍鹭，涉水。3至6秒：青蛙（绿色）",
        [(0, 3, False, "苍鹭，涉水。"), (3, 6, False, "青蛙（绿色）")],
    ),
    "Chinese shots": ("镜头1：a heron wades\n镜头2：a frog jumps", HALVES),
    "wrapped": ("0-3s: a heron\nwades\n3-6s:\na frog\njumps", TWO),
    "wrapped at an amount": (
        "0s: a heron,\n80s style,\n2m tall, in\n10 seconds of silence, as in\nShot 1 before",
        [
            (
                0,
                END,
                False,
                "a heron, 80s style, 2m tall, in 10 seconds of silence, as in Shot 1 before",
            )
        ],
    ),
    "SRT": (
        "1\n00:00:00,000 --> 00:00:03,000\n<i>a heron</i>\nwades\n\n"
        "2\n00:00:03,000 --> 00:00:06,000\n{\\an8}a frog jumps\n",
        TWO,
    ),
    "SRT with a gap and a number": (
        "1\n00:00:01,500 --> 00:00:03,000\n3 herons\n\n2\n00:00:04,000 --> 00:00:06,000\n1984",
        [(1.5, 3, False, "3 herons"), (4, 6, False, "1984")],
    ),
}
WEBVTT = """WEBVTT - a marsh
Kind: captions

STYLE
::cue { color: red }

opening
00:00.000 --> 00:03.000 align:start line:10%
<v Narrator>a heron wades</v>

NOTE 2 takes
of this

00:03.000 --> 00:06.000
a&nbsp;frog <00:04.000><c.loud>jumps</c>
"""


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \r\n\r\n\t"], ids=["LF", "CRLF", "blanks"])
def test_a_pasted_list(text, expected, line_end):
    assert read("\ufeff" + text.replace("\n", line_end)) == expected


def test_webvtt():
    assert read(WEBVTT) == TWO


def test_an_error_counts_the_lines_of_markup():
    with pytest.raises(ValueError, match=r"Line 15 .*'00:02.000' does not come after '00:03.000'"):
        read(WEBVTT.replace("00:06.000", "00:02.000"))


HEADS = [
    "{start}s:",
    "[{start}s-{end}s]",
    "**{start}–{end} seconds:**",
    "- 0:{start:02} -",
    "【{start}-{end}秒】",
    "Shot {n} ({start}-{end}s):",
    "[Shot {n}] At 00:{start:02}.000,",
    "00:00:{start:02},000 --> 00:00:{end:02},000\n",
]
WORDS = ["a", "potter,", "calm.", "1980s", "shot", "(red:1.2)", "“hello”", "犬", "from", "[old]"]


@given(
    st.sampled_from(HEADS),
    st.lists(st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join), min_size=1, max_size=6),
    st.sampled_from([str, str.upper, str.lower]),
    st.integers(10, 80),
)
def test_prompts_come_back_however_their_times_are_written_and_wrapped(head, prompts, case, width):
    text = "\n".join(
        f"{case(head.format(n=n + 1, start=4 * n, end=4 * n + 4))} {textwrap.fill(prompt, width)}"
        for n, prompt in enumerate(prompts)
    )
    assert [(start, prompt) for start, _, _, prompt in read(text)] == [
        (4 * n, prompt) for n, prompt in enumerate(prompts)
    ]


@pytest.mark.parametrize(
    ("prompt", "is_a_list"),
    [
        ("SHOT 1: a mouse. Shot 2: its wheel", True),
        ("[0s-1s] a [1s-2.5s] b", True),
        ("[Shot 1] A mouse. [Shot 2] At 00:02.000, its wheel", True),
        ("<Picture 1> opens [Shot 1].\n[Shot 1] A mouse", False),
        ("A wide shot of a 1980s car, shot 35 mm", False),
    ],
)
def test_a_shot_list_is_told_from_a_single_shot(prompt, is_a_list):
    assert lists_shots(prompt) == is_a_list
