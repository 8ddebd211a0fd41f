"""Sampling the reference clips.

The user's guider gets a latent of the whole video, of which only the clips are answered. So its
CFG, its masks and its start images act on them as they will on the video.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import comfy.samplers
import torch
from torch import Tensor

from ..models.layout import Layout, pack
from ..models.levels import sigma_at
from .executors.interface import Request
from .other_patches import without_step_cache

READING_LEVEL = 0.6  # the subject shows clearly here, and the model still compares it across time
Predict = Callable[[Request], list[Tensor]]


class _Asked(Exception):
    """Ends a sampler at its first request, which is this exception's argument."""


@dataclass(frozen=True)
class _Handler:
    """ComfyUI's context handler, for the clips alone."""

    predict: Predict

    def should_use_context(self, *request: Any) -> bool:
        return True

    def execute(self, *request: Any) -> list[Tensor]:
        return self.predict(Request(*request))


@dataclass(frozen=True)
class ClipSampler:
    """Euler, since the user's sampler may keep a state, or take several calls a step."""

    guider: Any
    layout: Layout
    extra: Mapping[str, Any]
    noise: Tensor
    mask: Tensor | None

    def finished(self, latent: Tensor, levels: list[float], predict: Predict) -> Tensor:
        return self._sample(self._other_noise(1), latent, levels, predict)

    def to_read(self, finished: Tensor) -> Request:
        """What the model is asked about `finished` at the reading level, noised in its own way."""

        def stop(request: Request) -> list[Tensor]:
            raise _Asked(request)

        noise = self._other_noise(2)
        if not (noise if self.mask is None else noise * self.mask).any():  # a later sampler's
            drawn = torch.randn(noise.shape[1:], generator=torch.Generator().manual_seed(0))
            noise = drawn.to(noise).expand_as(noise)
        try:
            self._sample(noise, finished, [READING_LEVEL], stop)
        except _Asked as asked:
            return asked.args[0]
        raise ValueError(
            "This guider runs the model without ComfyUI's context handler, so Diff-VF cannot split "
            "the video. Use a stock guider."
        )

    def _other_noise(self, shift: int) -> Tensor:
        """Unrelated to the video's, and yet set by its seed and its batch index."""
        return pack([stream.roll(shift, 1) for stream in self.layout.unpack(self.noise)])

    def _sample(
        self, noise: Tensor, latent: Tensor, levels: list[float], predict: Predict
    ) -> Tensor:
        model_sampling = self.guider.inner_model.model_sampling
        sigmas = noise.new_tensor([sigma_at(model_sampling, level) for level in levels] + [0])
        options = without_step_cache(self.extra["model_options"], model_sampling)
        extra = {**self.extra, "model_options": options | {"context_handler": _Handler(predict)}}
        euler = comfy.samplers.ksampler("euler")
        return euler.sample(self.guider, sigmas, extra, None, noise, latent, self.mask, True)
