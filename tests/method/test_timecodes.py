"""Times as people type them."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.method.timecodes import MAX_TEXT, cues, ranges

END = math.inf


def read(text, fps=16):
    return [(cue.start, cue.end, cue.cut, cue.prompt) for cue in cues(text, fps)]


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("5s: it wakes", 5),
        ("5S it wakes", 5),
        ("5 seconds - it wakes", 5),
        ("5sec, it wakes", 5),
        ("2.5s: it wakes", 2.5),
        ("2,5 s: it wakes", 2.5),
        (".5s it wakes", 0.5),
        ("0:05 it wakes", 5),
        ("00:05: it wakes", 5),
        ("1:05,5 it wakes", 65.5),
        ("1:00:05 it wakes", 3605),
        ("1m30s it wakes", 90),
        ("1 min: it wakes", 60),
        ("80f: it wakes", 5),
        ("80 Frames it wakes", 5),
        ("frame 80: it wakes", 5),
        ("[0:05] it wakes", 5),
        ("- 5s – it wakes", 5),
        ("At 5s, it wakes", 5),
        ("5s\tit wakes", 5),
        ("5\u00a0s: it wakes", 5),
        ("５秒：it wakes", 5),
        ("0：05 it wakes", 5),
        ("0: it wakes", 0),
    ],
)
def test_ways_to_write_a_start(line, start):
    assert read(line) == [(start, END, False, "it wakes")]


@pytest.mark.parametrize(
    "prompt",
    [
        "a sign reads: 10:30",
        "3 sheep jump",
        "5 dogs - 2 cats",
        "cut the cake",
        "(red:1.2) kite",
        "[old] film",
        "犬が眠る",
        "собака спит",
        "كلب نائم",
        "<b>bold</b> {a|b}",
        "to the sea",
        "end of the day",
    ],
)
@pytest.mark.parametrize("time", ["0s:", "0:00", "0f -"])
def test_the_prompt_is_kept_as_written(time, prompt):
    assert read(f"{time} {prompt}") == [(0, END, False, prompt)]


@given(
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \r\n\t\r\n"]),
    st.sampled_from(["", "\ufeff", "\n  "]),
    st.permutations(range(3)),
)
def test_line_ends_blank_lines_and_order_do_not_matter(separator, lead, order):
    lines = ["0s: sleeps", "0:05 wakes", "160f CUT: runs"]
    text = lead + separator.join(lines[n] for n in order) + separator
    assert read(text) == [(0, 5, False, "sleeps"), (5, 10, False, "wakes"), (10, END, True, "runs")]


@pytest.mark.parametrize(
    "line", ["5s cut: runs", "5s [Cut] runs", "5s: (cut) runs", "5s - cut: runs", "5s cut - runs"]
)
def test_cuts(line):
    assert read(line) == [(5, END, True, "runs")]


@pytest.mark.parametrize(
    "times", ["2-5s", "2s - 5s", "0:02–0:05", "2 to 5 seconds", "frames 32-80", "[2s-80f]"]
)
def test_a_line_may_name_its_end(times):
    assert read(f"{times}: runs") == [(2, 5, False, "runs")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("it wakes", "does not begin with a time"),
        ("5: it wakes", "does not begin with a time"),
        ("3 sheep jump", "does not begin with a time"),
        ("-5s: it wakes", "does not begin with a time"),
        ("0:5 it wakes", "does not begin with a time"),
        ("5s:", "no prompt"),
        ("5s - 80s disco", "an end time or a decade"),
        ("0:75 it wakes", "up to 59"),
        ("1,000f it wakes", "whole number of frames"),
        ("5s-2s it wakes", "does not come after"),
        ("5-0:09 it wakes", "no unit"),
    ],
)
def test_a_bad_line_is_reported_by_number(line, message):
    with pytest.raises(ValueError, match=f"Line 3 .*{message}"):
        read(f"1s: sleeps\r\n\r\n{line}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "empty"),
        ("5s a\n0:05 b", "Lines 1 and 2 both start at 5 s"),
        ("0s " + "a" * MAX_TEXT, "limit is"),
    ],
    ids=["empty", "twice", "long"],
)
def test_a_bad_timeline(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "0-2.5s, 6s-end",
        "0:00-0:02.5,0:06-end",
        "0s-2,5s,0:06-END",
        "0 to 2,5 s; 96f - end",
        "0s–2.5s\r\n\r\n6s..end",
        "frames 0-40 and 6s-end",
    ],
)
def test_ranges(text):
    assert ranges(text, 16) == [(0, 2.5), (6, END)]


@pytest.mark.parametrize("text", ["1-2", "5s", "0-2s, later", "0-2,6-8s", "3-end"])
def test_bad_ranges(text):
    with pytest.raises(ValueError, match="Line 1"):
        ranges(text, 16)


def test_a_comma_between_clock_times_is_not_a_decimal_comma():
    assert ranges("0:00-0:02,0:06-end", 16) == [(0, 2), (6, END)]
