"""How often weights are cast: moved, dequantised and given their LoRA, if they do not fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy.model_patcher import ModelPatcher
from comfy.nested_tensor import NestedTensor
from torch import Tensor

from .. import host, rivals, tiny
from ..host import run
from ..vaes import fill
from .cost import OURS, STEPS
from .section import Rows, Section, plain_report
from .wan import CPU

LENGTHS = (4, 8)  # in windows


@dataclass(frozen=True)
class Case:
    config: str
    family: str
    text_width: int
    latent: Callable[[int, int], Any]  # of latents and frames

    def casts(self, patch: Callable[[Any], Any], latents: int, steps: int = STEPS) -> int:
        """The values of the blocks' weights that one run casts."""
        model = tiny.unfilled(self.config)
        fill(model.diffusion_model)
        patcher, cast = ModelPatcher(model, CPU, CPU), list[int]()

        def count(weight: Tensor) -> Tensor:
            cast.append(weight.numel())
            return weight

        for path, layer in model.named_modules():
            if isinstance(layer, torch.nn.Linear) and "blocks." in path and "refiner" not in path:
                patcher.add_weight_wrapper(f"{path}.weight", count)
        prompt = [[torch.randn(1, 7, self.text_width), {}]]
        latent = {"samples": self.latent(latents, self.traits.timebase.frames(latents))}
        inputs = {"positive": prompt, "negative": prompt, "latent_image": latent, "cfg": 1.0}
        run("KSampler", model=patch(patcher), steps=steps, **inputs)
        return sum(cast)

    @property
    def traits(self) -> Any:
        return host.engine("models.table").FAMILIES[self.family]


CASES = {
    "Wan": Case("wan", "WAN21", 32, lambda n, _: torch.zeros(1, 16, n, 4, 4)),
    "LTX-2": Case(
        "ltxav",
        "LTXAV",
        64,
        lambda n, frames: NestedTensor(
            [torch.zeros(1, 128, n, 2, 2), torch.zeros(1, 8, frames, 16)]
        ),
    ),
    "MiniMax H3": Case(
        "minimax",
        "MiniMaxH3",
        32,
        lambda n, frames: NestedTensor(
            [torch.zeros(1, 24, n, 4, 4), torch.zeros(1, 32, 2, round(frames * 40 / 24))]
        ),
    ),
}


def _windows_of_the_rival(window: int, latents: int) -> float:
    """The calls that Context Windows makes. It is run on Wan, since it refuses MiniMax H3."""
    wan = CASES["Wan"]
    frames = wan.traits.timebase.frames(window)
    every_call = wan.casts(lambda model: rivals.context_windows(model, frames), latents)
    return every_call / wan.casts(lambda model: model, window, steps=1)


def _long_video(preset: str, frames: int, model: Any) -> Any:
    return run("DiffVFLongVideo", model=model, preset=preset, window_frames=frames)


def _measure(seed: int) -> Rows:
    rows: Rows = {preset: {} for preset in OURS}
    for name, case in CASES.items():
        timebase, frames = case.traits.timebase, case.traits.trained_frames
        window = timebase.latents(frames)
        one_call = case.casts(lambda model: model, window, steps=1)
        for times in LENGTHS:
            latents = timebase.latents(timebase.frames(times * window))
            rival = one_call * _windows_of_the_rival(window, latents)
            for preset, row in rows.items():
                ours = case.casts(partial(_long_video, rivals.PRESETS[preset], frames), latents)
                row[f"{name}, {times}×"] = ours / rival
    return rows


SECTION = Section(1, _measure, partial(plain_report, "Method"))
