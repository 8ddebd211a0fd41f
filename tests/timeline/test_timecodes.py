"""Times and timelines as people type them. test_shot_lists.py has what they paste."""

import math
import re
import time
from contextlib import suppress
from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cues import read

from diffvf.engine.plan import timecodes
from diffvf.engine.plan.timecodes import MAX_TEXT
from diffvf.engine.timeline.cues import cues

END = math.inf


def ranges(text, fps):
    return [(start.at(fps), end.at(fps)) for start, end in timecodes.ranges(text)]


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
        ("1m30: it wakes", 90),
        ("2M05 it wakes", 125),
        ("00:00:05:12 it wakes", 5.75),
        ("00:00:05;08: it wakes", 5.5),
        ("00:00:05,500 it wakes", 5.5),
        ("1. 5s: it wakes", 5),
        ("12) 0:05 - it wakes", 5),
        ("**5s:** it wakes", 5),
        ("**5s**: it wakes", 5),
        ("- `5s` it wakes", 5),
        ("### 5s it wakes", 5),
        ("-5s: it wakes", 5),
        ("1分30秒：it wakes", 90),
        ("【5s】it wakes", 5),
        ("（5秒）it wakes", 5),
        ("[5s: it wakes]", 5),
        ("(5s: it wakes)", 5),
        ("| 5s | it wakes |", 5),
        ("|5s|it wakes|", 5),
        ("at  5s it wakes", 5),
        ("from 5s: it wakes", 5),
        ("5  s: it wakes", 5),
        ("5s -------- it wakes", 5),
        ("5s → it wakes", 5),
        ("5s. it wakes", 5),
        ("5s+: it wakes", 5),
        ("5s onwards: it wakes", 5),
        ("**5s: it wakes**", 5),
        ("1m 30: it wakes", 90),
        ("1 min 30: it wakes", 90),
        ("1m  30s: it wakes", 90),
        ("1 minute, 30 seconds: it wakes", 90),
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
        "(red:1.2) kite",
        "[old] film",
        "犬が眠る",
        "собака спит",
        "كلب نائم",
        "<b>bold</b> {a|b}",
        "to the sea",
        "end of the day",
        "3m tall robot",
        "10 seconds later, a door opens",
        "*very* big",
        "a robot; 3m tall",
        "cuttlefish",
        "a jump (2s) [slow]",
        "a girl | 80s style | film grain",
        "a girl, 80s style",
        "a robot | 3m tall",
        "a robot [3m] tall",
        "a street, 1980s: neon",
        "style of the 1980s: neon",
        "a street [1980s] neon",
        "1980s street",
        "cinematic, (80s: 1.2) disco",
        "a street | 16:10 | 4k",
        "a street, 9:16 vertical",
        "a dog | 24 frames per second",
        "a dog | 5 seconds of calm",
        "(cut:1.2) grass",
        "a 1980s car",
        "a 5s pause",
        "a dog naps for 3s then runs",
        "it blinks every 2s and waits",
        "a woman in her late 20s walks",
        "a mid-30s man sits",
        "a '40s detective",
        "a slow 5s dolly shot",
        "she waits 2s then jumps",
        "for the first 2s she sleeps",
        "long exposure 1/2s shutter",
        "green 1s and 0s rain down",
        '"Hello, Rex"',
        "a pause of 5s, then a jump",
        "a dog. After 3 seconds, it wakes",
        "a clock stopped at 10:30",
        "a drone, at 30m, looks down",
        "a dog. At 24 frames per second",
        "a light blinks at 2s intervals",
        "a girl at 80s disco",
        "a car from the 60s",
        "a street. From 1980s Tokyo",
        "a potter, 10s: calm",
        "a potter, 20-30s: calm",
        "a potter. 30s: calm",
        "a potter (30s) at her wheel",
        "a clock shows 12:30: noon",
        "a fox sits. At 3s, it runs",
        "it wakes, then runs at 0:08",
        "a dog; 3 cats: all asleep",
        "the man from [Shot 1] returns",
        "a crowd [2-3] deep",
        "seed 7 sprouts",
    ],
)
@pytest.mark.parametrize("time", ["0s:", "0:00", "0f -", "0s"])
def test_the_prompt_is_kept_as_written(time, prompt):
    assert read(f"{time} {prompt}") == [(0, END, False, prompt)]


@pytest.mark.parametrize(
    "prompt",
    [
        "10-year-old boy",
        "360° pan",
        "50% fog",
        "3, 2, 1 liftoff",
        "2-3 dogs",
        "3m-tall robot",
        "80s-style disco",
        "3 seconds later",
        "10 seconds of silence",
        "10 minutes pass",
        "The End",
        "The end.",
    ],
)
@pytest.mark.parametrize("time", ["5s -", "0:05 -", "5s  –  "])
def test_a_prompt_after_a_dash_is_no_end_time(time, prompt):
    assert read(f"{time} {prompt}") == [(5, END, False, prompt)]


@pytest.mark.parametrize(
    "prompt", ["Wide shot", "Long shot", "high angle", "deep forest", "from above", "pass the ball"]
)
@pytest.mark.parametrize("times", ["0:00 - 0:05", "0s - 5s", "0s to 5s", "frames 0 - 79"])
def test_an_end_time_is_no_measure(times, prompt):
    assert read(f"{times} {prompt}") == [(0, 5, False, prompt)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0s - 10s a\n10s - 20s b", [(0, 10, False, "a"), (10, 20, False, "b")]),
        ("30s - 1m sits\n1m runs", [(30, 60, False, "sits"), (60, END, False, "runs")]),
        ("5s: cut the cake", [(5, END, False, "cut the cake")]),
        ("0-9s: a\n3-5s cut: b", [(0, 9, False, "a"), (3, 5, True, "b")]),
        ('0s,3s,"a dog, ""Rex"""', [(0, 3, False, 'a dog, "Rex"')]),
        ("0-1m high above", [(0, 60, False, "high above")]),
        ("0s\t-\t3s\ta dog", [(0, 3, False, "a dog")]),
        ("[0:00]-[0:03] a dog", [(0, 3, False, "a dog")]),
        ("[0s: a] [5s, cut: b]", [(0, 5, False, "a"), (5, END, True, "b")]),
        ("0秒：狗；3秒：猫", [(0, 3, False, "狗"), (3, END, False, "猫")]),
        ("(0-3s) a (3-6s) b", [(0, 3, False, "a"), (3, 6, False, "b")]),
        ("[0s to 3s] a [3s to 6s] b", [(0, 3, False, "a"), (3, 6, False, "b")]),
        ("[0s to 3s: a] [3s to 6s: b]", [(0, 3, False, "a"), (3, 6, False, "b")]),
        ("0s: a | 80s: b", [(0, 80, False, "a"), (80, END, False, "b")]),
        (
            "frames 1-80 a\nframes 81-161 b",
            [(0, 81 / 16, False, "a"), (81 / 16, 10.125, False, "b")],
        ),
    ],
)
def test_whole_timelines(text, expected):
    assert read(text) == expected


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
    "line",
    [
        "5s cut: runs",
        "5s [Cut] runs",
        "5s: (cut) runs",
        "5s - cut: runs",
        "5s cut - runs",
        "5s: Cut to runs",
        "[5s cut] runs",
        "5s CUT TO: runs",
        "5s - hard cut to runs",
        "**5s cut:** runs",
        "5s\tcut\truns",
        "5s: **CUT TO:** runs",
        "5s: [CUT TO] runs",
        "5s: Quick cut to runs",
        "5s: Cuts to runs",
        "5s: Cut back to runs",
        "5s: Cut. runs",
        "5s: cut, runs",
        "5s: The camera cuts to runs",
        "5s cut: Cut to runs",
        "Shot 2 (5s): runs",
        "**Scene 2:** 5s - runs",
        "[5s] Shot 2: runs",
        "[Shot 2] At 05.000, the shot cuts to runs",
        "Shot 2 at 5s runs",
    ],
)
def test_cuts(line):
    assert read(line) == [(5, END, True, "runs")]


@pytest.mark.parametrize(
    "times",
    [
        "2-5s",
        "2s - 5s",
        "0:02–0:05",
        "2 to 5 seconds",
        "frames 32-79",
        "[2s-80f]",
        "2s−5s",
        "2s until 5s",
        "from 2s till 5s",
        "2s\t5s",
        "2s,5s",
        "0:02 --> 0:05",
        "2s  -  5s",
        "2s -  5s",
        "2s - 5",
        "2s => 5s",
        "2s > 5s",
        "2s～5s",
        "2s－5s",
        "**2s** - **5s**",
    ],
)
def test_a_line_may_name_its_end(times):
    assert read(f"{times}: runs") == [(2, 5, False, "runs")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("5: it wakes", "'5' has no unit"),
        ("48 it wakes", "'48' has no unit"),
        ("5-8 it wakes", "'5-8' has no unit"),
        ("0:5 it wakes", "'0:5' has no unit"),
        ("5-0:09 it wakes", "'5' has no unit"),
        ("0\t3\tit wakes", "'3' has no unit"),
        ("5s:", "no prompt"),
        ("5s\t8s\t", "no prompt"),
        ("5s - 80s disco", "'80s' may belong to the time or to the prompt"),
        ("5s - 80s, neon", "'80s' may belong"),
        ("5s - 3m robot", "'3m' may belong"),
        ("5s 8s it wakes", "'8s' may belong"),
        ("5s\t8s it wakes", "'8s' may belong"),
        ("5s-8 dogs", "'-8' may belong"),
        ("5s cut the cake", "'cut' may belong"),
        ("0:75 it wakes", "up to 59"),
        ("1,000f it wakes", "whole number of frames"),
        ("5s-2s it wakes", "'2s' does not come after '5s'"),
        ("Shot 2: it wakes", "this shot has no time"),
        ("00:00:05:99 it wakes", "frames of one second"),
        ("00:00:05:16 it wakes", "up to 15 at 16 fps"),
        ("00:00:05:00-00:00:06:45 it wakes", "up to 15 at 16 fps"),
    ],
)
def test_a_bad_line_is_reported_by_number(line, message):
    with pytest.raises(ValueError, match=f"Line 3 .*{message}"):
        read(f"1s: sleeps\r\n\r\n{line}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "has no times"),
        ("a dog sleeps", "has no times"),
        ("5s a\n0:05 b", "Line 1 .*line 2 starts at the same time"),
        ("Shot 1 (3s): a\nShot 2 (4s): b", "Line 1 .*'3s' may be a start or a length"),
        ("a" * 100_000 + "".join(f"\n{n}s: b" for n in range(21)), "each of 21 prompts"),
        ("0s " + "a" * MAX_TEXT, "limit is"),
    ],
    ids=["empty", "untimed", "twice", "lengths", "shared", "long"],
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
        "frames 0-39 and 6s-end",
        "[0s-2.5s] [6s-end]",
        "from 0s to 2.5s and from 6s to the end",
        "【0～2.5秒】，６秒－end",
        "frames 0-39, 96-end",
        "Frames 0–39\r\n96 to the end",
        "frames 0-39, 6s-end",
    ],
)
def test_ranges(text):
    assert ranges(text, 16) == [(0, 2.5), (6, END)]


@pytest.mark.parametrize(
    "text",
    [
        "1-2",
        "0-2s, 6-end",
        "frames 0-9, 1-2s, 60-end",
        "5s",
        "0-2s, later",
        "0-2,6-8s",
        "3-end",
        "0s-0:00:02:16",
    ],
)
def test_bad_ranges(text):
    with pytest.raises(ValueError, match="Line 1"):
        ranges(text, 16)


@pytest.mark.parametrize("text", ["frames 0-47, 64-79", "frames 0-47,64-79"])
def test_frames_is_said_once_for_a_list(text):
    assert ranges(text, 16) == [(0, 3), (4, 5)]


def test_a_comma_between_clock_times_is_not_a_decimal_comma():
    assert ranges("0:00-0:02,0:06-end", 16) == [(0, 2), (6, END)]


@pytest.mark.parametrize(
    "text",
    [
        "[0s: fox sits] [3s: fox runs]",
        "[0s: fox sits]|[3s: fox runs]",
        "[0s: fox sits], [3s: fox runs]",
        "[0s] fox sits [3s] fox runs",
        "(0s: fox sits) (3s: fox runs)",
        "0s: fox sits | 3s: fox runs",
        "0s fox sits|3s fox runs",
        "0s: fox sits; 3s: fox runs",
        "0s\t3s\tfox sits\n3s\tfox runs",
        "0s    3s    fox sits\n3s    fox runs",
        "| 0s | 3s | fox sits |\n| 3s | fox runs |",
        "frames 0-47 fox sits\nframe 48 fox runs",
        "frames 0-48: fox sits\n48f: fox runs",
        "0f-47f: fox sits\n48f: fox runs",
        "[0s:fox sits] [3s:fox runs]",
        "[0s fox sits] [3s fox runs]",
        "[0s - fox sits] [3s - fox runs]",
        "(0s) fox sits (3s) fox runs",
        "0s - fox sits; 3s - fox runs",
        "0s: fox sits;3s: fox runs",
        "Start, End, Prompt\n0s,3s,fox sits\n3s,fox runs",
        'sep=,\n"start","end","prompt",\n"0s","3s","fox sits",\n,,\n3s,fox runs,',
        "\x1b[32m0s:\x1b[0m fox sits\n3s: fox runs\0",
        "【0s：fox sits】【3s：fox runs】",
        "At 0s, fox sits | at 48f, fox runs",
        "```text\n0s: fox sits\n3s: fox runs\n```",
        "**0s:** fox sits | **3s:** fox runs",
        "| Time | Prompt |\n|---|:--|\n| 0s | fox sits |\n| 3s | fox runs |",
    ],
)
def test_ways_to_write_two_prompts(text):
    assert read(text) == [(0, 3, False, "fox sits"), (3, END, False, "fox runs")]


@pytest.mark.parametrize(
    ("line", "cut"),
    [
        ("5s, seed 7: runs", False),
        ("5s cut, seed 7: runs", True),
        ("[5s SEED=7, cut] runs", True),
        ("[Shot 2] At 00:05.000, seed 7: the camera cuts to runs", True),
    ],
)
def test_a_cue_may_have_a_seed(line, cut):
    assert read(line) == [(5, END, cut, "runs")]
    assert [cue.seed for cue in cues(f"0s: sits\n{line}")] == [None, 7]


def test_frames_wait_for_the_frame_rate():
    first, second = cues("0s: a\n00:00:02:12 b")
    assert first.end == second.start and (second.start.at(24), second.start.at(16)) == (2.5, 2.75)


@pytest.mark.parametrize(("fps", "last"), [(16, 15), (23.976, 23), (29.97, 29), (60, 59), (96, 95)])
def test_a_timecode_is_checked_once_the_rate_is_known(fps, last):
    def second_start(frames):
        _, second, third = cues(f"0s: a\n00:00:05:{frames} b\n00:00:06:00 c")
        assert (second.prompt, third.prompt) == ("b", "c")
        return second.start.at(fps)

    assert second_start(last) == 5 + last / fps
    with pytest.raises(ValueError, match=f"Line 2 .*up to {last} at {fps} fps"):
        second_start(last + 1)


@pytest.mark.parametrize("text", ["160f c\n0s a\n3s b", "0s a\n5s b\n120f c", "0s a\n80f b\n3s c"])
def test_frames_and_seconds_are_ordered_before_the_rate_is_known(text):
    assert [cue.prompt for cue in cues(text)] == ["a", "b", "c"]


PIECES = [
    *(
        "-",
        " 1s a",
        "1",
        "1:",
        "- ",
        "[",
        "[0s",
        "1.",
        "*",
        "1m",
        " \t",
        " at 3m",
        "0s: a | ",
        "\n",
    ),
    *(
        "a\n",
        "1\n\n",
        "|--",
        "Shot 1",
        "cut ",
        ", seed 1",
        "time,",
        ". ",
        "<i",
        "NOTE\n",
        "】",
        '"',
    ),
]
LEADS = ["", "0s: ", "0s-", "Shot 1", "WEBVTT\n\n00:00.000 --> 00:01.000\n"]


@pytest.mark.parametrize("piece", PIECES)
def test_reading_takes_linear_time(piece):
    """Quadratic matching takes minutes on a text of this length, so no timing is close."""
    started = time.process_time()
    for lead, reader in product(LEADS, (cues, timecodes.ranges)):
        with suppress(ValueError):
            reader(lead + piece * (60_000 // len(piece)))
    assert time.process_time() - started < 10


@given(st.lists(st.sampled_from([*PIECES, *LEADS, "5s", "end", "0:05", "80f", " b"])).map("".join))
@settings(max_examples=400)
def test_any_text_gives_prompts_in_order_or_a_message_with_its_line(text):
    try:
        found = read(text)
    except ValueError as error:
        assert re.match(r"Line \d+ \(|The timeline has no times", str(error))
        return
    assert all(start < end and prompt for start, end, _, prompt in found)
    assert all(cue[0] < following[0] for cue, following in pairwise(found))
