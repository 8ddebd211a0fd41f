"""Passes, bands and reference clips, as plain data."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.models.table import FAMILIES
from diffvf.engine.plan.bands import band_around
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


@pytest.mark.parametrize(
    ("slot", "width", "band"),
    [
        (10, 5, range(8, 13)),
        (0, 5, range(5)),
        (39, 5, range(35, 40)),
        (20, 17, range(8, 25)),
        (3, 17, range(17)),
        (20, 2, range(20, 22)),
        (7, 99, range(40)),
    ],
)
def test_a_band_keeps_its_width_in_a_pass_of_40(slot, width, band):
    assert band_around(slot, width, 40) == band


@given(st.integers(0, 79), st.integers(2, 21))
def test_a_band_lies_within_the_native_clip_around_its_query(slot, width):
    band = band_around(slot, width, 80)
    assert slot in band and set(band) <= set(band_around(slot, 21, 80))


@given(plans())
def test_each_latent_of_a_long_shot_is_held_by_clips_of_that_shot(plan):
    shot_of = {latent: part.shot for part in plan.parts for latent in part.latents}
    for call in plan.windows:
        for slot, latent in enumerate(call.latents):
            holds = [hold for hold in call.holds if hold.weights[slot]]
            is_long = len(shot_of[latent]) > plan.geometry.window
            assert sum(hold.weights[slot] for hold in holds) == pytest.approx(float(is_long))
            assert all(set(hold.clip.latents) <= set(shot_of[latent]) for hold in holds)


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


def clips_of(plan):
    return [(clip.latents[0], clip.latents[-1], len(clip.counted)) for clip in plan.references]


@pytest.mark.parametrize(
    ("job", "clips"),  # the first and last latent of each clip, and how many are sampled
    [
        ({}, [(0, 8, 9)]),
        ({"given": {0}}, [(0, 8, 9)]),
        ({"given": {251}}, [(243, 251, 9)]),
        ({"given": {0, 10, 100}}, [(0, 8, 9), (92, 100, 9)]),
        ({"given": range(252)}, [(0, 8, 9)]),  # a control video
        ({"given": range(30), "kept": range(30)}, [(21, 29, 0)]),
        ({"given": range(4), "kept": range(4)}, [(0, 8, 5)]),
        (
            dict.fromkeys(("given", "kept"), (*range(50), *range(90, 252))),
            [(41, 49, 0), (90, 98, 0)],
        ),
        ({"redraws": True}, []),
    ],
)
def test_a_reference_clip_lies_where_the_video_is_given(job, clips):
    job = {name: value is True or frozenset(value) for name, value in job.items()}
    assert clips_of(plan_of(252, 21, **job)) == clips


def test_one_keyframes_clip_fades_into_the_next():
    (call,) = plan_of(81, 21, given=frozenset({0, 40})).windows
    first, second = (hold.weights for hold in call.holds)
    assert [(first[n], second[n]) for n in (0, 10, 40, 80)] == [
        (1, 0),
        (0.75, 0.25),
        (0, 1),
        (0, 1),
    ]


def spans_at(*latents, **options):
    times = [*map(WAN.timebase.frames, latents), 10_000]
    return [Span(Time(a), Time(b), 1, **options) for a, b in pairwise(times)]


@pytest.mark.parametrize(
    ("options", "clips"),
    [
        ({}, [(0, 8, 9)]),
        ({"cut": True}, [(10, 18, 9), (50, 58, 9)]),
        ({"cut": True, "keeps_cast": True}, [(0, 8, 9)]),
    ],
)
def test_a_cut_brings_a_new_clip_unless_the_shot_is_short_or_keeps_its_cast(options, clips):
    assert clips_of(plan_of(80, 21, spans=spans_at(0, 10, 50, **options))) == clips


def test_the_clip_of_a_very_short_first_shot_is_still_long_enough_for_its_cast():
    spans = spans_at(0, 2, 5, 50, cut=True, keeps_cast=True)
    assert clips_of(plan_of(80, 21, spans=spans)) == [(0, 8, 9)]


def test_a_clip_leaves_the_light_to_prompts_other_than_its_own():
    ((hold,),) = (call.holds for call in plan_of(80, 21, spans=spans_at(0, 50)).windows)
    assert hold.reprompted == (0,) * 50 + (1,) * 30


def test_a_loops_last_pass_goes_on_past_the_join():
    (call,) = plan_of(41, 21, loop=True).windows
    assert call.latents == (*range(41), *range(1, 13))


@given(st.integers(8, 120))
def test_minimax_latents_keep_their_place_in_its_pattern(fifths):
    plan = plan_of(5 * fifths + 2, 12, MINIMAX, given=frozenset({0, 5 * fifths + 1}))
    for call in (*plan.windows, *plan.references):
        assert all(latent % 5 == slot % 5 for slot, latent in enumerate(call.latents))
