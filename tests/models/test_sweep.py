"""Seeded random combinations give a finite result of the exact shape, or a listed refusal."""

import random
import re

import comfy.samplers
import pytest
import torch
from support.models import tiny
from support.running import long_video, sample, windows
from support.scenes import SCENES, streams

RUNS_PER_SCENE = 13
REFUSALS = (
    r"overlap_frames is \d+, and it must be smaller",
    r"window_frames is \d+, and .* needs at least",
    r"cannot loop \d+ frames",
    r"This is one image for a U-Net",
)
# ComfyUI itself fails on these, with or without windows.
NO_BATCH = ("minimax", "hunyuan custom", "ltxv guides", "ltx-2 guides")
NO_MASK = ("hunyuan 1.5",)
SAMPLERS = [name for name in comfy.samplers.SAMPLER_NAMES if name != "dpm_adaptive"]  # unbounded


def with_mask(latent, kind, rng):
    if kind == "none" or "noise_mask" in latent:
        return latent
    video = streams(latent["samples"])[0]
    steps = video.shape[2 if video.ndim == 5 else 0]
    shape = {"static": (1, 2, 2), "frames": (steps, 1, 1), "all kept": (1, 1, 1)}[kind]
    values = [
        float(kind != "all kept" and rng.random() < 0.6) for _ in range(torch.Size(shape).numel())
    ]
    return {**latent, "noise_mask": torch.tensor(values).view(shape)}


def attempt(name, rng):
    scene = SCENES[name]
    case = {
        "frames": scene.frames(rng.choice((1, 2, 3, 5, 8, 11, 13, 19))),
        "batch": 1 if name in NO_BATCH else rng.choice((1, 1, 2)),
        "window": scene.frames(rng.randint(2, 8)) + rng.choice((0, 0, 0, 1, 2, -1)),
        "overlap": rng.choice((None, -1, 0, rng.randint(1, scene.frames(3)))),
        "preset": rng.choice(("balanced", "fast", "fast", "windows", "paper")),
        "loop": rng.random() < 0.15,
        "mask": rng.choice(("none", "none", "static", "frames", "frames", "all kept")),
        "sampler": rng.choice(SAMPLERS),
    }
    print(case)  # shown for a failure
    positive, negative, latent = scene.make(case["frames"], case["batch"])[:3]
    model = long_video(tiny(scene.model), case["preset"], case["window"], loop=case["loop"])
    if case["overlap"] is not None:
        model = windows(model, case["window"], overlap_frames=case["overlap"], loop=case["loop"])
    latent = with_mask(latent, "none" if name in NO_MASK else case["mask"], rng)
    inputs = {"sampler_name": case["sampler"], "steps": 2, "denoise": 0.5}
    if case["preset"] == "fast" and rng.random() < 0.5:  # long enough for it to skip steps
        inputs |= {"steps": 10, "sampler_name": rng.choice(("euler", "dpmpp_2m", "lcm"))}
    result = sample(model, latent, positive, negative, **inputs)
    assert [own.shape for own in streams(result)] == [
        own.shape for own in streams(latent["samples"])
    ]
    assert all(own.isfinite().all() for own in streams(result))


@pytest.mark.parametrize("name", SCENES)
def test_the_sweep(name):
    assert len(SCENES) * RUNS_PER_SCENE >= 500
    results = 0
    for n in range(RUNS_PER_SCENE):
        try:
            attempt(name, random.Random(f"{name} {n}"))
            results += 1
        except ValueError as error:
            assert re.search("|".join(REFUSALS), str(error)), error
    assert results > RUNS_PER_SCENE / 2
