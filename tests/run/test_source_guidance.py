"""Skip Residual Guidance, beyond Eq. 10 itself (test_paper.py)."""

import comfy.samplers
import pytest
import torch
from comfy.nested_tensor import NestedTensor
from support.models import empty, random_latent, text, tiny
from support.running import advanced, long_video, passes, sample, spied, windows

from diffvf.engine.run.samplers import LOSE_THE_STATE
from lab.host import run

SOURCE = random_latent(9)
MODES = pytest.mark.parametrize("mode", ["layout", "paper"])
# Layout mode reaches the source, and Eq. 10 the share of it that its last weights leave. These
# samplers differ: they take steps of their own choosing, or add noise as if to a non-flow model.
OFF_THE_MARK = {
    "layout": {
        **dict.fromkeys(("dpm_fast", "dpm_adaptive"), 23.3),
        **dict.fromkeys(
            ("ddpm", "res_multistep_ancestral", "res_multistep_ancestral_cfg_pp"), 36.7
        ),
        "dpmpp_2s_ancestral_cfg_pp": 38.6,
    },
    "paper": dict.fromkeys(("dpm_2", "dpm_2_ancestral"), 19.5),
}


def guided(model, source=SOURCE, **inputs):
    return run("DiffVFSkipResidualGuidance", model=model, source=source, **inputs)


def knows(model, clean):
    """A model that always predicts `clean`."""
    target, axis = model.model.process_latent_in(clean), 2 if clean.ndim == 5 else 0
    return spied(model, lambda seen: target.index_select(axis, torch.tensor(seen.slots)))[0]


def forgets(model):
    """A model that predicts its input, so only guidance can bring the source in."""
    return spied(model, lambda seen: seen.x)[0]


def distance(result, source=SOURCE):
    return float((result - source["samples"]).square().mean().sqrt())


@MODES
@pytest.mark.parametrize("patch", [lambda model: model, long_video])
def test_strength_0_is_plain_video_to_video(wan, mode, patch):
    off = guided(patch(wan), strength=0.0, mode=mode)
    assert torch.equal(*(sample(model, SOURCE, denoise=0.6) for model in (off, patch(wan))))


@MODES
def test_more_strength_stays_closer_to_the_source(wan, mode):
    models = (guided(long_video(wan), strength=s, mode=mode) for s in (0.0, 0.3, 0.6, 1.0))
    distances = [distance(sample(model, SOURCE, steps=8, denoise=0.8)) for model in models]
    assert distances == sorted(set(distances), reverse=True)


@MODES
@pytest.mark.parametrize("sampler", comfy.samplers.SAMPLER_NAMES)
def test_every_stock_sampler_is_guided_or_refused_by_name(wan, mode, sampler):
    source = {"samples": wan.model.process_latent_out(torch.full((1, 16, 2, 2, 2), 30.0))}
    # Left alone, this model leads to 0. It believes its input only once the noise is low.
    model = spied(wan, lambda seen: seen.x / (1 - seen.sigma) if seen.sigma < 0.6 else 0 * seen.x)[
        0
    ]
    inputs = {"sampler_name": sampler, "steps": 6}
    if mode == "paper" and sampler in LOSE_THE_STATE:
        with pytest.raises(ValueError, match=f"which {sampler} could lose"):
            sample(guided(model, source, mode=mode), empty(2, size=2), **inputs)
        return
    result = sample(guided(model, source, mode=mode), empty(2, size=2), **inputs)
    expected = OFF_THE_MARK[mode].get(sampler, {"layout": 30, "paper": 9.4}[mode])
    assert float(wan.model.process_latent_in(result).mean()) == pytest.approx(expected, abs=0.6)


def test_a_third_party_sampler_is_guided_in_layout_mode_and_refused_in_paper_mode(wan):
    def my_solver(model, x, sigmas, extra_args, callback, disable):
        for sigma, following in zip(sigmas, sigmas[1:], strict=False):  # noqa: RUF007
            x = x.lerp(model(x, sigma.expand(len(x)), **extra_args), 1 - following / sigma)
        return x

    def custom(model):
        sigmas = run("BasicScheduler", model=model, scheduler="simple", steps=3)
        inputs = {"positive": text(0), "negative": text(1), "cfg": 1.0, "noise_seed": 3}
        sampler = comfy.samplers.KSAMPLER(my_solver)
        return run(
            "SamplerCustom",
            model=model,
            sampler=sampler,
            sigmas=sigmas,
            latent_image=SOURCE,
            **inputs,
        )["samples"]

    torch.testing.assert_close(custom(guided(wan)), sample(guided(wan), SOURCE), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="my_solver"):
        custom(guided(wan, mode="paper"))


@MODES
@pytest.mark.parametrize("denoise", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("name", ["wan", "sd15", "svd", "cosmos", "predict2"])
def test_no_noise_is_left_whatever_the_model_predicts(name, mode, denoise):
    shape = (9, 4, 4, 4) if name in ("sd15", "svd") else (1, 16, 9, 4, 4)
    source = {"samples": torch.randn(shape, generator=torch.manual_seed(1))}
    window = {"sd15": 4, "svd": 4, "cosmos": 25}.get(name, 17)
    model = guided(knows(windows(tiny(name), window), source["samples"]), source, mode=mode)
    assert distance(sample(model, source, steps=4, denoise=denoise), source) < 1e-3


def test_the_step_count_does_not_change_what_a_setting_means(wan):
    def distances(mode):
        """The model wants zeros, but believes more of its input as the noise clears."""
        model = guided(spied(wan, lambda seen: seen.x * (1 - seen.sigma))[0], mode=mode)
        return [distance(sample(model, SOURCE, steps=steps)) for steps in (4, 12, 30)]

    normalised, literal = distances("layout"), distances("paper")
    assert max(normalised) / min(normalised) < 1.15
    assert max(literal) / min(literal) > 1.5


@pytest.mark.parametrize("sampler", ["euler", "dpmpp_2m", "uni_pc"])
def test_calls_that_guidance_would_discard_are_not_made(wan, sampler):
    model, calls = spied(guided(long_video(wan)))
    sample(model, SOURCE, steps=20, denoise=0.7, sampler_name=sampler)
    assert 3 <= len({call.sigma for call in calls}) <= 6
    assert max(call.sigma for call in calls) < 0.6


@pytest.mark.parametrize("steps", [1, 2, 4])
def test_a_short_schedule_still_gives_the_model_three_steps(wan, steps):
    model, calls = spied(guided(wan))
    sample(model, SOURCE, steps=steps, denoise=0.7)
    assert [call.sigma for call in calls] == pytest.approx([0.5, 0.375, 0.225])


@pytest.mark.parametrize(("at", "steps"), [(5, 30), (26, 30), (2, 4)])
def test_a_split_schedule_equals_one_run(wan, at, steps):
    model = guided(long_video(wan))
    split = advanced(model, advanced(model, SOURCE, 0, at, steps), at, steps, steps)
    torch.testing.assert_close(
        split["samples"], sample(model, SOURCE, steps=steps), atol=1e-3, rtol=0
    )


def test_paper_mode_finds_its_noise_again_in_a_second_sampler(wan):
    model, calls = spied(guided(windows(wan), mode="paper"), lambda seen: torch.zeros_like(seen.x))
    zeros = {"samples": wan.model.process_latent_out(torch.zeros(1, 16, 9, 4, 4))}
    model = guided(model, zeros, mode="paper")
    advanced(model, advanced(model, zeros, 0, 2, 6), 2, 6, 6)
    assert [float(call.x.std() / call.sigma) for call in calls] == pytest.approx(
        [1] * len(calls), abs=0.06
    )


@MODES
def test_masked_areas_keep_the_samplers_latent_not_the_source(wan, mode):
    own = {
        **random_latent(9, seed=8),
        "noise_mask": torch.tensor([1.0, 1, 0, 0]).expand(1, 1, 9, 4, 4),
    }
    result = sample(guided(long_video(wan), mode=mode), own)
    torch.testing.assert_close(result[..., 2:], own["samples"][..., 2:], atol=1e-4, rtol=0)
    assert distance(result[..., :2], {"samples": own["samples"][..., :2]}) > 0.5


@MODES
@pytest.mark.parametrize("with_audio", [True, False])
def test_audio_follows_the_source_only_if_the_source_has_it(mode, with_audio):
    video, audio = torch.full((1, 128, 3, 2, 2), 30.0), torch.full((1, 8, 17, 16), 30.0)
    source = {"samples": NestedTensor([video, audio]) if with_audio else video}
    blank = {"samples": NestedTensor([0 * video, 0 * audio])}
    prompt = text(width=64)
    result = sample(
        guided(forgets(tiny("ltxav")), source, mode=mode), blank, prompt, prompt, steps=6
    )
    assert [bool(stream.mean() > 5) for stream in result.unbind()] == [True, with_audio]


def test_a_smaller_source_is_enlarged_and_serves_a_whole_batch(wan):
    small, large = ({"samples": torch.full((1, 16, 9, size, size), 2.0)} for size in (2, 4))
    results = (sample(guided(wan, source), empty(9, batch=2)) for source in (small, large))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 16, 9, 4, 12), "source is 96×32 pixels.*latent is 32×32"),
        ((1, 48, 9, 4, 4), "Encode the source video with this model's VAE"),
        ((9, 16, 4, 4), "Encode the source video with this model's VAE"),
        ((3, 16, 9, 4, 4), "batch of 3"),
    ],
)
def test_a_source_that_cannot_be_fitted(wan, shape, message):
    with passes(wan) as shapes, pytest.raises(ValueError, match=message):
        sample(guided(wan, {"samples": torch.zeros(shape)}), empty(9))
    assert not shapes


@MODES
def test_a_schedule_with_no_steps_returns_the_latent(wan, mode):
    model = guided(wan, mode=mode)
    inputs = {"positive": text(0), "negative": text(1), "add_noise": False, "latent_image": SOURCE}
    euler = run("KSamplerSelect", sampler_name="euler")
    result = run("SamplerCustom", model=model, sampler=euler, sigmas=torch.zeros(1), **inputs)
    assert distance(result["samples"]) < 1e-4
