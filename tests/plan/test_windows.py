"""Windows and dilated clips, as plain data."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.paper.weighted_windows import Geometry
from diffvf.engine.plan import clips as dilation
from diffvf.engine.plan import windows as local
from diffvf.engine.plan.parts import Span, split
from diffvf.engine.plan.timebase import Timebase
from diffvf.engine.plan.timecodes import Time

WAN = Timebase((4,), causal=True)


def whole(length):
    return split([], Timebase(), length)


def totals(calls):
    found = Counter()
    for call in calls:
        for latent, weight in zip(call.latents, call.weights, strict=True):
            assert weight >= 0
            found[latent] += weight
    return {latent: weight for latent, weight in found.items() if weight}


@st.composite
def shapes(draw):
    window, causal = draw(st.integers(2, 33)), draw(st.booleans())
    flags = {name: draw(st.booleans()) for name in ("even", "weighted")}
    lead_in = causal and draw(st.booleans())
    return {
        "window": window,
        "overlap": draw(st.integers(0, window - 1)),
        "causal": causal,
        "lead_in": lead_in,
        **flags,
    }


@given(shapes())
def test_every_length_is_covered_by_equal_windows_whose_weights_sum_to_one(shape):
    for length in range(1, 201):
        calls = local.overlapping(Geometry(length, **shape), whole(length))
        assert totals(calls) == pytest.approx(dict.fromkeys(range(length), 1))
        assert {len(call.latents) for call in calls} == {min(length, shape["window"])}
        if shape["lead_in"]:
            assert all(call.weights[0] == 0 for call in calls if call.latents[0])


@given(shapes(), st.integers(34, 200), st.booleans())
def test_dilated_clips_cover_the_video_once(shape, length, strided):
    geometry = Geometry(length, **shape)
    (clips,) = dilation.dilated(geometry, whole(length), strided)
    assert totals(dilation.under_each_prompt(clips, [{0: 1.0}] * length)) == pytest.approx(
        dict.fromkeys(range(length), 1)
    )
    assert all(list(clip.latents) == sorted(set(clip.latents)) for clip in clips)
    if not strided:
        assert {len(clip.latents) for clip in clips} == {geometry.window}
        assert not geometry.causal or all(clip.latents[0] == 0 for clip in clips)


def test_spread_clips_are_equation_6_when_the_length_divides():
    geometry = Geometry(64, 16, 8)
    assert dilation.spread_clips(geometry, range(64)) == dilation.strided_clips(geometry, range(64))


@pytest.mark.parametrize(
    ("geometry", "starts"),
    [
        (Geometry(64, 16, 8), [0, 8, 16, 24, 32, 40, 48]),
        (Geometry(36, 9, 2), [0, 7, 14, 21, 27]),
        (Geometry(31, 9, 2, even=True), [0, 5, 11, 16, 22]),
        (Geometry(19, 7, 0, causal=True, lead_in=True), [0, 6, 12]),
        (Geometry(32, 12, 2, grid=5), [0, 10, 20]),
    ],
)
def test_where_windows_start(geometry, starts):
    assert [
        call.latents[0] for call in local.overlapping(geometry, whole(geometry.length))
    ] == starts


@given(shapes(), st.integers(35, 120))
def test_a_loop_has_a_window_across_the_join(shape, length):
    geometry = Geometry(length, **shape, loop=True)
    calls = local.overlapping(geometry, whole(length))
    assert totals(calls) == pytest.approx(dict.fromkeys(range(length), 1))
    join = (length - 1, int(geometry.causal))  # latent 0 of a causal VAE is not on the ring
    assert any(join in pairwise(call.latents) for call in calls)
    assert {len(call.latents) for call in calls} == {geometry.window}


@given(
    shapes(),
    st.integers(35, 120),
    st.sets(st.integers(1, 34), max_size=4),
    st.booleans(),
    st.data(),
)
def test_timelines_cuts_and_kept_latents_leave_nothing_uncovered(shape, length, edges, loop, data):
    times = [0, *sorted(edges), length]
    spans = [
        Span(Time(start), Time(end), 1, data.draw(st.floats(0, 12)), data.draw(st.booleans()))
        for start, end in pairwise(times)
    ]
    first = data.draw(st.integers(0, length))
    kept = set(range(first, data.draw(st.integers(first, length))))
    parts = split(spans, Timebase(), length)
    calls = local.overlapping(Geometry(length, **shape, loop=loop), parts, kept)
    assert totals(calls) == pytest.approx(dict.fromkeys(set(range(length)) - kept, 1))
    assert all(any(call.weights) for call in calls)
    if not loop:
        assert all(latent in parts[call.part].shot for call in calls for latent in call.latents)


@pytest.mark.parametrize(
    ("timebase", "frames", "latents"),
    [
        (WAN, 81, 21),
        (WAN, 1, 1),
        (Timebase((8,), causal=True), 121, 16),
        (Timebase(), 16, 16),
        (Timebase((1, 4, 4, 4, 4), remainder=2), 124, 37),
    ],
)
def test_frames_and_latents(timebase, frames, latents):
    assert timebase.frames(latents) == frames
    assert timebase.latents(frames) == latents
    assert timebase.latents(frames - 1) == max(0, latents - timebase.grid)
    assert timebase.latent_at(frames - 1) == latents - 1
    assert timebase.latent_at(frames) == latents
