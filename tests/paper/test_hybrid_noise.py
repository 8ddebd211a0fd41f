"""Hybrid noise: its statistics, and the order in which it is reused."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.paper import hybrid_noise as noise
from diffvf.engine.paper.weighted_windows import Geometry
from diffvf.engine.plan import clips as dilation
from diffvf.engine.plan import windows as local
from diffvf.engine.plan.parts import split
from diffvf.engine.plan.timebase import Timebase


def calls_of(length, window, overlap, causal):
    """The windows, and the dilated clips without their lead-in."""
    geometry = Geometry(length, window, overlap, causal, causal)
    windows = [call.latents for call in local.overlapping(geometry, split([], Timebase(), length))]
    return windows, [
        clip.latents[causal:] for clip in dilation.spread_clips(geometry, range(length))
    ]


def repeats(base, calls):
    return sum(len(call) - len({base[latent] for latent in call}) for call in calls)


def recipe(length, window, overlap, causal):
    windows, clips = calls_of(length, window, overlap, causal)
    return noise.spread([range(length)], window, windows + clips), windows, clips


@given(st.integers(2, 9), st.integers(10, 30), st.floats(0, 1), st.booleans())
def test_unit_variance_and_correlation_with_the_first_clip(window, length, fresh, as_printed):
    chosen = (
        noise.rotated([range(length)], window)
        if as_printed
        else recipe(length, window, 1, False)[0]
    )
    drawn = torch.randn(1, 4, length, 40, 40, generator=torch.manual_seed(0))
    chosen.mix(drawn, fresh, mixed := drawn.clone())
    assert torch.equal(mixed[:, :, :window], drawn[:, :, :window])
    rows = mixed.movedim(2, 0).flatten(1)
    assert rows.var(1).tolist() == pytest.approx([1] * length, abs=0.08)
    expected = math.sqrt(1 - fresh) * torch.eye(window)[list(chosen.base[window:])]
    torch.testing.assert_close(rows.corrcoef()[window:, :window], expected, atol=0.06, rtol=0)
    chosen.mix(zeros := torch.zeros_like(drawn), fresh, mixed := zeros.clone())
    assert not mixed.any()


@given(st.integers(2, 24), st.integers(25, 100), st.booleans(), st.data())
def test_no_window_sees_a_base_frame_twice(window, length, causal, data):
    chosen, windows, _ = recipe(length, window, data.draw(st.integers(0, window - 1)), causal)
    assert repeats(chosen.base, windows) == 0
    assert chosen.base[:window] == tuple(range(window))


@pytest.mark.parametrize(
    "case",
    [
        (81, 21, 11, True),
        (84, 21, 11, True),
        (61, 21, 11, True),
        (81, 21, 5, True),
        (36, 9, 5, True),
        (64, 16, 8, False),
    ],
)
def test_dilated_clips_see_few_base_frames_twice_at_common_lengths(case):
    chosen, _, clips = recipe(*case)
    assert repeats(chosen.base, clips) < 0.1 * case[0]


def test_equation_2_as_printed_defeats_itself_at_wans_length():
    base = noise.rotated([range(84)], 21).base
    assert len(set(base[0::4])) == 6


def test_no_noise_is_shared_across_a_cut():
    shots = [range(13), range(13, 30)]
    for chosen in (noise.rotated(shots, 5), noise.spread(shots, 5, [])):
        for shot in shots:
            assert {chosen.base[i] for i in shot} == set(shot[:5])
            assert {chosen.own[i] for i in shot} == set(shot)
