"""The correction of scene and colours, and step skipping."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.models import empty, text
from support.running import long_video, sample, spied, windows

from diffvf.engine.paper import fusion
from diffvf.engine.run.extrapolation import Trend
from lab.host import run


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@given(st.sets(st.integers(0, 39), min_size=2), st.integers(2, 9), st.sampled_from([None, 40]))
def test_smoothing_is_a_gaussian_mean_over_time(latents, width, period):
    latents = sorted(latents)
    differences, video = noise(1, 2, len(latents), 2, 2), torch.zeros(1, 2, 40, 2, 2)
    fusion.add_smoothed(video, differences, latents, width, period)
    for time in (t for t in range(40) if min(abs(t - latent) for latent in latents) <= width):
        turns = (-40, 0, 40) if period else (0,)
        gaps = torch.tensor([[latent + turn - time for latent in latents] for turn in turns])
        weights = (-((gaps / width) ** 2) / 2).flatten().softmax(0).view_as(gaps).sum(0)
        expected = (differences * weights[:, None, None]).sum(2)
        torch.testing.assert_close(video[:, :, time], expected, atol=0.02, rtol=0)


def blob(colour, at):
    picture = torch.zeros(1, 3, 1, 6, 6)
    picture[0, :, 0, at : at + 2, at : at + 2] = torch.tensor(colour)[:, None, None]
    return picture


def test_recolouring_takes_a_subjects_colour_and_not_its_place():
    local, dilated = (
        blob([1.0, 0.2, 0], 0).repeat(1, 1, 2, 1, 1),
        blob([0.8, 0.63, 0], 4).repeat(1, 1, 2, 1, 1),
    )
    for _ in range(8):
        fusion.recolour(local, fusion.recolouring(local, dilated), [0, 1], None)
    torch.testing.assert_close(local[:, :, :1], blob([0.8, 0.63, 0], 0), atol=0.1, rtol=0)
    assert local[..., 4:, 4:].abs().max() < 0.02


@given(
    st.integers(0, 50),
    st.sampled_from([0.0, 1e-6, 1.0, 1e4]),
    st.sampled_from([0.0, 1e-6, 1.0, 1e4]),
)
def test_recolouring_is_bounded_and_leaves_a_match_alone(seed, scale, other_scale):
    local = scale * noise(1, 4, 2, 3, 3, seed=seed) * noise(4, 1, 1, 1, seed=seed + 1)
    dilated = other_scale * noise(1, 4, 2, 3, 3, seed=seed + 2)
    assert fusion.recolouring(local, dilated)[..., :-1].abs().max() < 2
    assert fusion.recolouring(local, local).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("period", "expected"), [(None, [0, 0, 3, 6, 6, 6]), (6, [1.5, 0, 3, 6, 4.5, 3])]
)
def test_colour_changes_are_interpolated_in_time(period, expected):
    video, shifts = torch.zeros(1, 1, 6, 1, 1), torch.tensor([[0.0, 6], [0, 0]]).view(1, 2, 1, 2)
    fusion.recolour(video, shifts, [3, 1], period)
    assert video.flatten().tolist() == pytest.approx(expected)


def test_a_trend_is_exact_on_a_line_and_foresees_its_error_on_a_parabola():
    for curve, error in ((lambda t: 5 + 2 * t, 0), (lambda t: 5 + t * t, 0.08)):
        trend = Trend()
        for level in (0.9, 0.8, 0.6):
            assert trend.expected_error(level) == math.inf
            trend.record(level, [torch.tensor([[curve(level)]])], [1.0])
        assert curve(0.4) - float(trend.at(0.4)[0]) == pytest.approx(error, abs=1e-5)
        assert trend.expected_error(0.4) == pytest.approx(error / curve(0.6), abs=1e-5)


def steps_run(model, answer, **inputs):
    model, calls = spied(model, answer)
    return sample(model, empty(12), **inputs), sorted({call.sigma for call in calls})


def straight(seen):
    return torch.full_like(seen.x, 1 + seen.sigma + float(seen.conds["c_crossattn"].mean()))


def test_predictable_steps_are_skipped_at_no_loss(wan):
    full, every = steps_run(windows(wan), straight, steps=20)
    skipping, some = steps_run(windows(wan, reuse=0.01), straight, steps=20)
    assert len(some) == 9
    assert some[0] == every[0]
    torch.testing.assert_close(skipping, full, atol=1e-3, rtol=0)


def test_unpredictable_steps_and_short_schedules_are_not(wan):
    assert (
        len(steps_run(long_video(wan, "fast"), lambda seen: torch.randn_like(seen.x), steps=20)[1])
        == 20
    )
    assert len(steps_run(long_video(wan, "fast"), straight, steps=9)[1]) == 9


def test_a_prompt_that_starts_late_is_not_extrapolated_over(wan):
    early, late = (
        run(
            "ConditioningSetTimestepRange",
            conditioning=[[text()[0][0] + shift, {}]],
            start=start,
            end=end,
        )
        for shift, start, end in ((0, 0.0, 0.52), (3, 0.52, 1.0))
    )
    models = (windows(wan), windows(wan, reuse=0.01))
    results = (
        steps_run(model, straight, steps=20, positive=early + late, sampler_name="dpmpp_2m")[0]
        for model in models
    )
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)
