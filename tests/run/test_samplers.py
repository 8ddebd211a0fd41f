"""Samplers, guiders and model patches around a windowed model."""

from functools import partial
from itertools import pairwise

import comfy.samplers
import comfy.sd
import pytest
import torch
from support.models import build, empty, random_latent, text, tiny
from support.running import dilated, long_video, sample, spied, windowed, windows
from support.scenes import SCENES, made

from diffvf.engine.run.samplers import with_step_noise
from lab.host import run


def pointwise(model):
    """A denoiser that treats each element alone, so that windows must not change the result."""

    def answer(call):
        prompt = call.conds["c_crossattn"].mean((1, 2)).view(-1, *[1] * (call.x.ndim - 1))
        return call.x.tanh() / (1 + call.sigma) + prompt

    return spied(model, answer)[0]


def split(model):
    return dilated(windows(model))


def custom(model, sampler=None, guider=None, latent=None, steps=3):
    return run(
        "SamplerCustomAdvanced",
        noise=run("RandomNoise", noise_seed=3),
        guider=guider or run("BasicGuider", model=model, conditioning=text(0)),
        sampler=sampler or run("KSamplerSelect", sampler_name="euler"),
        sigmas=run("BasicScheduler", model=model, scheduler="simple", steps=steps, denoise=0.9),
        latent_image=latent or empty(8),
    )["samples"]


@pytest.mark.parametrize("name", comfy.samplers.SAMPLER_NAMES)
def test_every_stock_sampler_takes_its_usual_path(wan, name):
    """With all of its noise fresh, Hybrid Noise Init must hand on the sampler's own draws."""
    model = pointwise(wan)
    patched = run("DiffVFHybridNoiseInit", model=split(model), fresh_noise=1.0)
    inputs = {"sampler_name": name, "cfg": 2.0, "denoise": 0.5}
    expected, result = (sample(own, empty(6), **inputs) for own in (model, patched))
    assert expected.isfinite().all()
    torch.testing.assert_close(result, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["heun", "dpmpp_2s_ancestral", "dpmpp_2m_sde", "uni_pc", "lcm"])
def test_samplers_with_sub_steps_or_noise_finish_on_the_network(wan, name):
    assert sample(long_video(wan), empty(9), sampler_name=name).isfinite().all()


class BareSampler:
    """No base class and no sampler_function; sigma 0.5 is on no schedule."""

    def sample(self, model, sigmas, extra, callback, noise, *rest):
        return model(noise, noise.new_full((len(noise),), 0.5), **extra)


def test_a_third_party_sampler_object(wan):
    model = pointwise(wan)
    torch.testing.assert_close(*(custom(own, BareSampler()) for own in (model, split(model))))
    assert custom(long_video(wan), BareSampler()).isfinite().all()


def test_a_third_party_sampler_function_keeps_its_own_noise_source():
    def function(model, x, sigmas, noise_sampler=None, **options):
        return noise_sampler(sigma=1.0, sigma_next=0.5)

    sampler = comfy.samplers.KSAMPLER(function)
    changed = with_step_noise(sampler, torch.neg)
    own = {"noise_sampler": lambda sigma, sigma_next: torch.tensor(sigma - sigma_next)}
    assert changed.sampler_function(None, None, None, extra_args={}, **own) == -0.5
    assert sampler.sampler_function is function


GUIDERS = {
    "cfg 1": lambda model: run("CFGGuider", model=model, positive=text(0), negative=text(1), cfg=1),
    "cfg 4": lambda model: run("CFGGuider", model=model, positive=text(0), negative=text(1), cfg=4),
    **{
        f"dual {style}": partial(
            lambda style, model: run(
                "DualCFGGuider",
                model=model,
                cond1=text(0),
                cond2=text(2),
                negative=text(1),
                cfg_conds=2.0,
                cfg_cond2_negative=1.0,
                style=style,
            ),
            style,
        )
        for style in ("regular", "nested")
    },
    "perp-neg": lambda model: run(
        "PerpNegGuider",
        model=model,
        positive=text(0),
        negative=text(1),
        empty_conditioning=text(2),
        cfg=2.0,
    ),
}


@pytest.mark.parametrize("name", GUIDERS)
def test_guiders(wan, name):
    def guided(model):
        return custom(model, guider=GUIDERS[name](model), steps=2)

    torch.testing.assert_close(
        guided(split(pointwise(wan))), guided(pointwise(wan)), atol=1e-4, rtol=0
    )
    torch.testing.assert_close(guided(split(wan)), guided(split(spied(wan)[0])), atol=1e-3, rtol=0)


@pytest.mark.parametrize("node", ["SkipLayerGuidanceDiT", "SkipLayerGuidanceDiTSimple"])
def test_skip_layer_guidance_equals_its_result_in_each_window(wan, node):
    """Two windows that only touch are two videos, since guidance is linear in the predictions."""
    layers = {"double_layers": "0", "single_layers": "", "start_percent": 0.0, "end_percent": 1.0}
    source = random_latent(10)["samples"]

    def refined(model, latent):
        guider = GUIDERS["cfg 4"](model)
        inputs = {"noise": run("DisableNoise"), "sigmas": torch.tensor([0.8, 0.0])}
        euler = run("KSamplerSelect", sampler_name="euler")
        latent = {"samples": latent}
        return run(
            "SamplerCustomAdvanced", guider=guider, sampler=euler, latent_image=latent, **inputs
        )["samples"]

    model = run(node, model=wan, **layers)
    halves = torch.cat([refined(model, half) for half in source.chunk(2, 2)], 2)
    touching = partial(windows, overlap_frames=0, lead_in=False)
    torch.testing.assert_close(refined(touching(model), source), halves, atol=1e-3, rtol=0)
    assert not torch.allclose(refined(touching(wan), source), halves, atol=0.1)


@pytest.mark.parametrize("patched", [(True, True), (True, False), (False, True)])
def test_two_experts_are_windowed_only_where_patched(patched):
    positive, negative, latent = made(SCENES["wan i2v"], 9)
    for stage, expert in enumerate((tiny("wan_i2v"), build("wan_i2v", seed=1))):
        model, calls = spied(windowed(expert) if patched[stage] else expert)
        latent = run(
            "KSamplerAdvanced",
            model=model,
            positive=positive,
            negative=negative,
            latent_image=latent,
            add_noise=("enable", "disable")[stage],
            return_with_leftover_noise=("enable", "disable")[stage],
            steps=4,
            start_at_step=2 * stage,
            end_at_step=2 * stage + 2,
            cfg=1.0,
        )
        assert {call.x.shape[2] for call in calls} == {5 if patched[stage] else 9}
        assert len({call.sigma for call in calls}) == 2
    assert latent["samples"].isfinite().all()


def test_a_lora_on_either_side_equals_merged_weights():
    key, generator = "diffusion_model.blocks.0.ffn.0", torch.Generator().manual_seed(0)
    up, down = (torch.randn(shape, generator=generator) for shape in ((32, 2), (2, 24)))
    lora = {f"{key}.lora_up.weight": up, f"{key}.lora_down.weight": down}

    def with_lora(model):
        return comfy.sd.load_lora_for_models(model, None, lora, 1.0, 0.0)[0]

    merged, base = build("wan"), build("wan")
    merged.model.get_submodule(key).weight.add_(up @ down)
    expected = sample(long_video(merged), empty(9))
    rounding = 5e-3 if base.load_device.type == "cuda" else 1e-4  # it merges in float16 there
    assert not torch.allclose(sample(long_video(base), empty(9)), expected, atol=0.01)
    for model in (with_lora(long_video(base)), long_video(with_lora(base))):
        torch.testing.assert_close(sample(model, empty(9)), expected, atol=rounding, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_models_are_fused_in_float32(wan, dtype):
    model = build("wan", dtype)
    result, exact = (sample(long_video(own), empty(9), steps=2) for own in (model, wan))
    assert 0 < (result - exact).std() < 0.05 * exact.std()
    finer_than_half = 1 + 2**-14
    constant, _ = spied(split(model), lambda call: torch.full_like(call.x, finer_than_half))
    fused = model.model.process_latent_in(sample(constant, empty(9), steps=1))
    assert (fused - finer_than_half).abs().max() < 2**-17


def own_noise_in_float64(model, x, sigmas, extra_args, callback, disable):
    """Like RES4LYF's: a state in float64, its own generator, and zeros around the schedule."""
    x, generator = x.double(), torch.Generator().manual_seed(0)
    sigmas = [*sigmas[sigmas > 0].double(), 0]
    for sigma, following in pairwise(sigmas):
        denoised = model(x, sigma.expand(len(x)), **extra_args)
        assert denoised.dtype == x.dtype
        x = denoised.lerp(torch.randn(x.shape, dtype=x.dtype, generator=generator).to(x), following)
    return x


def with_such_a_sampler(model, sigmas, latent):
    return run(
        "SamplerCustomAdvanced",
        noise=run("RandomNoise", noise_seed=3),
        guider=run("BasicGuider", model=model, conditioning=text(0)),
        sampler=comfy.samplers.KSAMPLER(own_noise_in_float64),
        sigmas=torch.tensor(sigmas),
        latent_image=latent,
    )["samples"]


def guided(model, **inputs):
    return run("DiffVFSkipResidualGuidance", model=model, source=random_latent(12), **inputs)


@pytest.mark.parametrize(
    "patch",
    [
        partial(long_video, loop=True),
        lambda model: dilated(windows(model)),
        lambda model: guided(long_video(model)),
        partial(long_video, preset="fast"),
    ],
)
def test_a_float64_state_and_a_padded_schedule_change_nothing(wan, patch):
    sigmas = [*torch.linspace(0.9, 0.45, 10).tolist(), 0.0]
    plain, padded = (
        with_such_a_sampler(patch(wan), own, random_latent(12)) for own in (sigmas, [*sigmas, 0.0])
    )
    assert plain.isfinite().all() and torch.equal(plain, padded)


def test_a_samplers_own_noise_is_shaped_too(wan):
    model = run("DiffVFHybridNoiseInit", model=windows(wan, overlap_frames=0, lead_in=False))
    model, calls = spied(model, lambda seen: torch.zeros_like(seen.x))
    with_such_a_sampler(model, [1.0, 0.5, 0.0], empty(10, size=16))
    rows = torch.cat([call.x for call in calls[-2:]], 2).movedim(2, 0).flatten(1)
    assert rows.corrcoef()[5:, :5].amax(1).tolist() == pytest.approx([0.8**0.5] * 5, abs=0.03)


def test_a_name_in_comfyuis_list_does_not_make_a_sampler_safe_for_paper_mode(wan, monkeypatch):
    monkeypatch.setattr(comfy.samplers, "SAMPLER_NAMES", ["own_noise_in_float64"])
    with pytest.raises(ValueError, match="own_noise_in_float64 could lose"):
        with_such_a_sampler(guided(wan, mode="paper"), [0.9, 0.0], empty(12))
