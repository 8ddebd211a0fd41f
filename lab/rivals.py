"""Every way to make a long lab video that the benchmark compares: ours, and what users run now."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import trial
from .context_windows import CHEAPEST, WAN_NODE, scaled
from .host import run
from .toy import reading
from .toy.models import Toy
from .trial import Task

Method = Callable[..., Tensor]  # of a task and the sampler's inputs

CONTEXT_WINDOWS = "Context Windows"
STATIC = "Context Windows, cheapest"
RETAINING = "Context Windows, retain first frame"
CHAINING, UNWINDOWED = "Last-frame chaining", "No windows"
PRESETS = {f"`{name}`": name for name in ("balanced", "fast", "windows", "paper")}
SEED_GAP = 10_000  # between the clips of a chain, so that none has another video's seed


def context_windows(model: Any, window_frames: int, **inputs: Any) -> Any:
    return run(WAN_NODE, model=model, **scaled(window_frames, **inputs))


def patches(model: Any, window_frames: int) -> dict[str, Any]:
    """`model` under each method that is a patch."""
    rival = partial(context_windows, model, window_frames)
    ours = partial(run, "DiffVFLongVideo", model=model, window_frames=window_frames)
    return {
        **{label: ours(preset=name) for label, name in PRESETS.items()},
        CONTEXT_WINDOWS: rival(),
        STATIC: rival(**CHEAPEST),
        RETAINING: rival(retain_first_frame=True),
        UNWINDOWED: model,
    }


def clips_in_a_chain(length: int, window: int) -> int:
    return math.ceil((length - 1) / (window - 1))


def chained(task: Task, **inputs: Any) -> Tensor:
    """Native clips, each from the last frame of the one before, and each with a seed of its own."""
    toy, image, clips = task.toy, task.image, list[Tensor]()
    for n in range(clips_in_a_chain(task.length, toy.window)):
        if image is None:
            clip = Task.from_text(toy, task.seed, toy.window)
        else:
            clip = Task.from_image(toy, task.seed, toy.window, image)
        latents = replace(clip, seed=task.seed + SEED_GAP * n).sample(trial.model(toy), **inputs)
        image = reading.frames(latents)[:, :, -1:]
        clips.append(latents[:, :, 1:] if clips else latents)
    return torch.cat(clips, 2)[:, :, : task.length]


def methods(toy: Toy) -> dict[str, Method]:
    def sampled(model: Any, task: Task, **inputs: Any) -> Tensor:
        return task.sample(model, **inputs)

    patched = patches(trial.model(toy), toy.frames)
    return {**{name: partial(sampled, own) for name, own in patched.items()}, CHAINING: chained}
