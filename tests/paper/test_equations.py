"""The `paper` preset, through the stock KSampler, against the equations as printed."""

from itertools import pairwise

import comfy.sample
import comfy.samplers
import pytest
import torch
from support import paper
from support.models import text, tiny
from support.running import long_video, sample

from lab.host import run

STEPS, CFG, SEED, U = 6, 2.5, 3, 5


class Flow:
    name, axis, frames, T = "wan", 2, 17, 1000
    w, alpha, dilate_below = 0.2, 0.5, 900

    def shape(self, latents):
        return (1, 16, latents, 4, 4)

    def t(self, sampling, sigma):
        return 1000 * float(sigma)

    def noised(self, clean, noise, sigma, full=False):
        return (1 - sigma) * clean + sigma * noise


class Epsilon:
    name, axis, frames, T = "sd15", 0, 5, 999
    w, alpha, dilate_below = 0.1, 0.4, 1000

    def shape(self, latents):
        return (latents, 4, 4, 4)

    def t(self, sampling, sigma):
        return int((sampling.sigmas - sigma).abs().argmin())

    def noised(self, clean, noise, sigma, full=False):
        return clean + noise * ((1 + sigma**2).sqrt() if full else sigma)


@torch.inference_mode()
def by_the_book(kind, latents, source=None, steps_skipped=0):
    model = tiny(kind.name).model
    sampling = model.model_sampling
    sigmas = comfy.samplers.calculate_sigmas(sampling, "simple", STEPS + steps_skipped)[
        steps_skipped:
    ]
    zeros = torch.zeros(kind.shape(latents))
    eps = list(comfy.sample.prepare_noise(zeros, SEED).unbind(kind.axis))
    noise = paper.hybrid_noise(eps, U, kind.w)
    clean = (zeros if source is None else model.process_latent_in(source)).unbind(kind.axis)
    Z = [kind.noised(c, n, sigmas[0], not steps_skipped) for c, n in zip(clean, noise, strict=True)]
    device = next(model.diffusion_model.parameters()).device
    for sigma, next_sigma in pairwise(sigmas):

        def euler(clip, sigma=sigma, next_sigma=next_sigma):
            x = torch.stack(clip, kind.axis)
            prompts = (text(seed)[0][0].expand(len(x), -1, -1) for seed in (0, 1))
            cond, uncond = (
                model.apply_model(
                    x.to(device), sigma.expand(len(x)).to(device), c_crossattn=c.to(device)
                ).cpu()
                for c in prompts
            )
            x0 = uncond + CFG * (cond - uncond)
            return list((x + (x - x0) / sigma * (next_sigma - sigma)).unbind(kind.axis))

        t = kind.t(sampling, sigma)
        Z = paper.diff_vf_step(Z, U, euler, t, kind.T, kind.alpha, 6, t < kind.dilate_below)
        if source is not None:
            noised = [kind.noised(c, n, next_sigma) for c, n in zip(clean, noise, strict=True)]
            Z = paper.skip_residual(Z, noised, t, kind.T, 3)
    return torch.stack(Z, kind.axis)


def assert_matches(model, result, expected):
    """In the model's own latent space, where the equations are stated."""
    torch.testing.assert_close(model.model.process_latent_in(result), expected, atol=1e-4, rtol=0)


KINDS = pytest.mark.parametrize("kind", [Flow(), Epsilon()], ids=["flow", "epsilon"])


@KINDS
@pytest.mark.parametrize("latents", [6, 15, 18])
def test_equations_1_to_9(kind, latents):
    model = long_video(tiny(kind.name), "paper", kind.frames)
    result = sample(
        model, {"samples": torch.zeros(kind.shape(latents))}, steps=STEPS, cfg=CFG, seed=SEED
    )
    assert_matches(model, result, by_the_book(kind, latents))


@KINDS
def test_equation_10(kind):
    source = {"samples": torch.randn(kind.shape(13), generator=torch.manual_seed(9))}
    model = long_video(tiny(kind.name), "paper", kind.frames)
    model = run("DiffVFSkipResidualGuidance", model=model, source=source, mode="paper")
    result = sample(model, source, steps=STEPS, cfg=CFG, seed=SEED, denoise=0.75)
    assert_matches(model, result, by_the_book(kind, 13, source["samples"], 2))
