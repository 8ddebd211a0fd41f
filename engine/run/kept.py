"""Showing the model a video's kept latents more clearly than the new ones beside them.

ComfyUI noises them like the rest, so the first steps, which decide the motion, cannot see what they
are to continue.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..bands.wrappers import with_wrapper
from .other_patches import Options

KEPT_LEVEL = 0.3  # clean latents are further from what a model has seen, and join no better


def with_noise_shares(options: Options, shares: Sequence[float]) -> Options:
    """For a call in which each slot has that share of the step's noise."""
    return with_wrapper(options, WrappersMP.DIFFUSION_MODEL, partial(_with_timesteps, shares))


def _with_timesteps(
    shares: Sequence[float], executor: Any, x: Tensor, timestep: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    return executor(x, timestep[:, None] * timestep.new_tensor(shares), *args, **kwargs)
