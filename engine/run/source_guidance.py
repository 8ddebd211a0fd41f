"""Skip Residual Guidance (Eq. 10), on the model's predictions or, as printed, on the state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ..models.layout import Layout
from ..models.levels import sigma_at
from ..paper import skip_residual
from ..plan.plan import Plan, Step
from ..plan.settings import GuidanceMode
from . import samplers
from .schedule import unpadded
from .source import fitted


class SourceGuidance:
    """One run's guidance. `start` must be called before sampling."""

    def __init__(self, plan: Plan, layout: Layout, model: Any, model_sampling: Any) -> None:
        settings = plan.settings.guidance
        assert settings
        self.plan = plan
        self.layout, self.model, self.model_sampling = layout, model, model_sampling
        self.streams = fitted(settings.source, layout, model.latent_format.spacial_downscale_ratio)
        self.on_state = settings.mode is GuidanceMode.PAPER

    def respaced(self, sigmas: Tensor) -> Tensor:
        """The schedule, with the steps that guidance has put into the plan."""
        padded = sigmas.tolist()
        steps = unpadded(padded)
        given = dict(zip(self.plan.job.levels, padded[steps], strict=True))
        if all(level in given for level in self.plan.levels):
            return sigmas
        padded[steps] = [self._sigma(level, given) for level in self.plan.levels]
        return sigmas.new_tensor(padded)

    def _sigma(self, level: float, given: dict[float, float]) -> float:
        if level in given:
            return given[level]
        return sigma_at(self.model_sampling, level) if level > 0 else 0.0

    def start(self, sigmas: Tensor, noise: Tensor, latent: Tensor, mask: Tensor | None) -> None:
        """`latent` is the sampler's, in the model's space."""
        self.sigmas, self.noise, self.mask = sigmas.tolist(), noise, mask
        source = self.model.process_latent_out(latent).clone(memory_format=torch.contiguous_format)
        for region, stream in zip(self._regions(source), self.streams, strict=True):
            region.copy_(stream)
        self.source = self.model.process_latent_in(source)

    def _regions(self, tensor: Tensor) -> list[Tensor]:
        """Views of the parts of `tensor` that have a source."""
        return [self.layout.video(tensor), *self.layout.unpack(tensor)[1 : len(self.streams)]]

    def steer(self, predictions: list[Tensor], step: Step) -> list[Tensor]:
        """Moves each cond list's x0 toward the source. That is linear, so it commutes with CFG."""
        if not self.on_state:
            pull, (video_source, *audio_source) = step.pull, self._regions(self.source)
            for prediction in predictions:
                video, *audio = self._regions(prediction)
                skip_residual.steer(video, video_source, pull)
                for track, source in zip(audio, audio_source, strict=True):
                    track.lerp_(source, pull.whole)
        return predictions

    def sampler(self, sampler: Any) -> Any:
        """`sampler`, with Eq. 10 applied after each of its steps if that is the mode."""
        if not self.on_state:
            return sampler

        def sample(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
            if not (self.noise if self.mask is None else self.noise * self.mask).any():
                # A second sampler adds no noise, so take what the first one left in the state.
                clean = self._noised(self.sigmas[0], self.noise, self.source)
                scale = self._noised(self.sigmas[0], x.new_ones(()), x.new_zeros(()))
                self.noise = (x - clean) / scale
            blending = samplers.Around(model, self._before_call)
            x = sampler.sampler_function(blending, x, sigmas, **options).contiguous()
            self._blend(x, len(self.sigmas) - 1)
            return x

        return samplers.with_function(sampler, sample)

    def _noised(self, sigma: float, noise: Tensor, clean: Tensor) -> Tensor:
        return self.model_sampling.noise_scaling(noise.new_tensor(sigma), noise, clean)

    @contextmanager
    def _before_call(self, x: Tensor, sigma: Tensor) -> Iterator[None]:
        """ComfyUI has no hook after a step, so the blend happens when the next step begins."""
        now = float(sigma[0])
        for step in range(1, len(self.sigmas) - 1):
            if math.isclose(now, self.sigmas[step], rel_tol=1e-5):
                self._blend(x, step)
                break
        yield

    def _blend(self, x: Tensor, step: int) -> None:
        """Eq. 10 in place, on a state that has just reached `sigmas[step]`."""
        weight = self.plan.steps[step - 1].pull.whole
        target = self._noised(self.sigmas[step], self.noise, self.source)
        if self.mask is not None:
            target = x.lerp(target, self.mask)
        for region, noised in zip(self._regions(x), self._regions(target), strict=True):
            region.lerp_(noised, weight)
