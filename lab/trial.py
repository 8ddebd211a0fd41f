"""Sampling the lab model through the stock KSampler, and what that costs."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from comfy.latent_formats import Wan21
from torch import Tensor

from . import codec, host, metrics, world
from .host import run

WINDOW = 9  # the model's length, in latents
LONG = 4 * WINDOW

model = cache(host.lab_model)


@dataclass(frozen=True)
class Trial:
    latents: Tensor
    seconds: float
    cost: float  # latents through the model for each video, in native clips

    def scores(self, actions: Tensor) -> dict[str, float]:
        found = metrics.scores(metrics.read(self.latents), actions, WINDOW)
        means = {name: float(values.mean()) for name, values in found.items()}
        return {"cost": self.cost, "seconds": self.seconds, **means}


def prompt(actions: Tensor) -> list[Any]:
    return [[codec.embed(actions), {}]]


def actions_for(seed: int, count: int = 1) -> Tensor:
    return (seed + torch.arange(count)) % len(world.ACTIONS)


def empty(latents: int = LONG, count: int = 1) -> dict[str, Tensor]:
    return {"samples": torch.zeros(count, 16, latents, world.SIZE // 2, world.SIZE // 2)}


def encoded(video: Tensor) -> dict[str, Tensor]:
    return {"samples": Wan21().process_out(codec.encode(video))}


def true_videos(seed: int, latents: int = LONG, count: int = 1) -> tuple[Tensor, world.Scenes]:
    scenes = world.random_scenes(count, 4 * latents - 3, torch.Generator().manual_seed(seed))
    return world.render(scenes), scenes


def sample(
    patched: Any, seed: int, positive: list[Any], latent: dict[str, Any], **inputs: Any
) -> Trial:
    """Euler, 20 steps and CFG 1, unless `inputs` say otherwise."""
    seen: list[int] = []
    inputs = {"sampler_name": "euler", "scheduler": "simple", "steps": 20, "cfg": 1.0, **inputs}
    conds = {"positive": positive, "negative": prompt(torch.tensor([len(world.ACTIONS)]))}
    with patched.model.diffusion_model.register_forward_pre_hook(
        lambda _, args: seen.append(len(args[0]) * args[0].shape[2])
    ):
        started = time.perf_counter()
        result = run("KSampler", model=patched, seed=seed, latent_image=latent, **conds, **inputs)
        seconds = time.perf_counter() - started
    return Trial(result["samples"], seconds, sum(seen) / WINDOW / len(result["samples"]))


def generate(patched: Any, seed: int, latents: int = LONG, count: int = 1, **inputs: Any) -> Trial:
    return sample(patched, seed, prompt(actions_for(seed, count)), empty(latents, count), **inputs)


def from_image(video: Tensor, actions: Tensor, frames: int) -> tuple[list[Any], dict[str, Any]]:
    """The prompt and latent of the stock image-to-video node, given `video`'s one frame."""
    text, image = prompt(actions), codec.to_pixels(video)[0]
    inputs = {
        "width": image.shape[2],
        "height": image.shape[1],
        "length": frames,
        "start_image": image,
    }
    positive, _, latent = host.outputs(
        "WanImageToVideo", positive=text, negative=text, vae=codec.LabVAE(), **inputs
    )
    return positive, latent


def preset(name: str = "balanced", **inputs: Any) -> Any:
    return run(
        "DiffVFLongVideo", model=model(), preset=name, window_frames=world.NATIVE_FRAMES, **inputs
    )


def core(**inputs: Any) -> Any:
    """Wan Context Windows at its defaults, with its overlap of 30 in 81 frames scaled to 33."""
    sizes = {"context_length": world.NATIVE_FRAMES, "context_overlap": 12}
    return run("WanContextWindowsManual", model=model(), **sizes, **inputs)


def paper_nodes(without: str = "", fresh_noise: float = 0.2, **fuse: float) -> Any:
    """The literal method from the separate nodes, less any of "HNI", "WWS" and "TES"."""
    patched = run(
        "DiffVFWeightedWindowSampler",
        model=model(),
        window_frames=world.NATIVE_FRAMES,
        weighting="flat" if "WWS" in without else "centred",
        lead_in=False,
    )
    if "HNI" not in without:
        literal = {"shuffle": "paper", "every_step": 0.0}
        patched = run("DiffVFHybridNoiseInit", model=patched, fresh_noise=fresh_noise, **literal)
    if "TES" not in without:
        patched = run("DiffVFTemporalExtendedSampler", model=patched, clips="paper")
        patched = run("DiffVFLocalGlobalFuse", model=patched, **fuse)
    return patched
