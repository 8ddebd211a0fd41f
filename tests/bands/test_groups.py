"""Passes, bands and anchors, as plain data."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.models.table import FAMILIES
from diffvf.engine.plan import bands
from diffvf.engine.plan.parts import Span, split
from diffvf.engine.plan.plan import Job
from diffvf.engine.plan.planning import make_plan
from diffvf.engine.plan.settings import LongVideo, Preset, Settings
from diffvf.engine.plan.timecodes import Time

WAN, MINIMAX = FAMILIES["WAN21"], FAMILIES["MiniMaxH3"]


def plan_of(length, window, family=WAN, preset=Preset.BALANCED, loop=False, spans=(), **job):
    timebase = family.timebase
    settings = Settings(long_video=LongVideo(preset, timebase.frames(window), loop))
    return make_plan(settings, Job(family, True, split(spans, timebase, length), [1.0, 0.0], **job))


@st.composite
def plans(draw, loop=st.booleans()):  # noqa: B008
    window = draw(st.integers(3, 34))
    length = draw(st.integers(window + 1, 400))
    first = draw(st.integers(0, length - 1))
    kept = frozenset(range(first, draw(st.integers(first, length - 1))))
    edges = sorted(draw(st.sets(st.integers(1, length - 1), max_size=3)))
    times = [0, *(WAN.timebase.frames(edge) for edge in edges), 4 * length]
    spans = [
        Span(Time(a), Time(b), 1, draw(st.floats(0, 20)), draw(st.booleans()))
        for a, b in pairwise(times)
    ]
    return plan_of(
        length,
        window,
        preset=draw(st.sampled_from([Preset.BALANCED, Preset.FAST])),
        loop=draw(loop),
        spans=spans,
        kept=kept,
        given=kept | draw(st.frozensets(st.integers(0, length - 1), max_size=3)),
        prompts_share_a_pass=draw(st.booleans()),
    )


@given(plans())
def test_weights_sum_to_one_on_every_free_latent(plan):
    totals = {}
    for call in plan.windows:
        for latent, weight in zip(call.latents, call.weights, strict=True):
            if weight:
                totals[latent] = totals.get(latent, 0) + weight
    assert totals == pytest.approx(dict.fromkeys(set(range(plan.job.length)) - plan.job.kept, 1))


@given(plans(), st.integers(0, 7))
def test_no_latent_sees_more_keys_or_greater_distances_than_in_training(plan, block):
    band, window = plan.steps[0].band, plan.geometry.window
    for call in plan.windows:
        found = bands.groups(call, band, block, 8)
        assert sorted(slot for group in found for slot in group.queries) == list(
            range(len(call.latents))
        )
        for group in found:
            band_slots = {key.slot for key in group.band}
            assert len(band_slots) == len(group.band) and len(group.keys) <= window
            assert not band_slots & {key.slot for key in group.anchors}
            assert all(bands.Key(slot, n) in group.band for n, slot in enumerate(group.queries))
            ends = (0, len(group.queries) - 1)
            assert max(abs(key.distance - end) for key in group.keys for end in ends) < window


@given(plans(loop=st.just(False)))
def test_no_pass_reaches_across_a_cut(plan):
    for call in plan.windows:
        assert all(latent in plan.parts[call.part].shot for latent in call.latents)


@pytest.mark.parametrize(
    "family", [WAN, FAMILIES["HunyuanVideo"], MINIMAX], ids=lambda own: own.name
)
@pytest.mark.parametrize("window", [7, 22, 62, 117])
def test_no_pass_counts_past_what_bfloat16_holds(family, window):
    plan = plan_of(2002, window, family, given=frozenset({0, 900, 2001}))
    assert plan.band and max(len(call.latents) for call in plan.windows) < 256


def test_the_passes_of_a_long_video_share_their_anchors():
    plan = plan_of(252, 21)
    shared = {tuple(call.latents[slot] for slot in call.shared) for call in plan.windows}
    assert len(plan.windows) == 4 and shared == {tuple(range(0, 21, 3))}


def test_every_latent_attends_to_the_start_image_in_the_last_blocks():
    plan = plan_of(252, 21, given=frozenset({0}))
    for call in plan.windows:
        for block in range(4, 8):
            for group in bands.groups(call, plan.steps[0].band, block, 8):
                assert 0 in {call.latents[key.slot] for key in group.keys}


@pytest.mark.parametrize("block", range(8))
def test_a_keyframe_sees_a_whole_window_of_neighbours_and_no_anchors(block):
    plan = plan_of(80, 21, given=frozenset({0, 40}))
    (call,) = plan.windows
    found = bands.groups(call, plan.steps[0].band, block, 8)
    (bare,) = [group for group in found if not group.anchors]
    assert 40 in bare.queries and len(bare.band) == 21


def test_a_control_video_keeps_its_anchors():
    plan = plan_of(80, 21, given=frozenset(range(80)))
    (call,) = plan.windows
    assert all(group.anchors for group in bands.groups(call, plan.steps[0].band, 7, 8))


def test_a_band_wraps_round_a_loop():
    plan = plan_of(41, 21, loop=True)
    (call,) = plan.windows
    first, *_, last, _ = bands.groups(call, plan.steps[0].band, 0, 8)
    assert bands.Key(40, -1) in first.band
    assert bands.Key(1, len(last.queries)) in last.band


@given(st.integers(8, 120))
def test_minimax_latents_keep_their_place_in_its_pattern(fifths):
    plan = plan_of(5 * fifths + 2, 12, MINIMAX, given=frozenset({0, 5 * fifths + 1}))
    for call in plan.windows:
        assert all(call.latents[slot] % 5 == slot % 5 for slot in call.run)
