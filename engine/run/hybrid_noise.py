"""Hybrid noise on the sampler's starting noise, and on what it draws at each step."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..models.layout import Layout
from ..plan.geometry import window_latents
from ..plan.plan import Plan
from ..plan.settings import TRAINED
from . import samplers


def with_hybrid_noise(
    plan: Plan, layout: Layout, noise: Tensor, sampler: Any
) -> tuple[Tensor, Any]:
    settings = plan.settings.noise
    if settings is None:
        return noise, sampler
    windowed = plan.settings.windows is not None
    window = plan.geometry.window if windowed else window_latents(TRAINED, layout.family)
    if layout.length <= window:
        return noise, sampler
    mixture = plan.noise_mixture(window)

    def hybrid(drawn: Tensor, fresh: float) -> Tensor:
        shaped = drawn.clone(memory_format=torch.contiguous_format)
        mixture.mix(layout.video(drawn), fresh, layout.video(shaped))
        return shaped

    if settings.every_step:
        fresh_each_step = 1 - (1 - settings.fresh) * settings.every_step
        sampler = samplers.with_step_noise(sampler, partial(hybrid, fresh=fresh_each_step))
    return hybrid(noise, settings.fresh), sampler
