"""Changes to the user's sampler. Each makes a copy, and leaves the original as it was."""

import copy
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from comfy.k_diffusion.sampling import BrownianTreeNoiseSampler, default_noise_sampler
from torch import Tensor


def name_of(sampler: Any) -> str:
    function = getattr(sampler, "sampler_function", type(sampler))
    name = getattr(function, "__name__", type(function).__name__)
    return name.removeprefix("sample_").removesuffix("_function").replace("unipc", "uni_pc")


def with_function(sampler: Any, function: Callable[..., Tensor]) -> Any:
    changed = copy.copy(sampler)
    changed.sampler_function = wraps(sampler.sampler_function)(function)
    return changed


def with_step_noise(sampler: Any, shape: Callable[[Tensor], Tensor]) -> Any:
    """`sampler`, with `shape` applied to the fresh noise of each step, if it lets us supply it."""
    function = getattr(sampler, "sampler_function", None)
    if function is None or "noise_sampler" not in inspect.signature(function).parameters:
        return sampler
    name = name_of(sampler)

    def sample(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        seed, draw = options["extra_args"].get("seed"), options.get("noise_sampler")
        if draw is None and name.startswith("dpmpp") and "sde" in name and len(sigmas) > 1:
            # These draw from one Brownian path, because their intervals overlap.
            lowest, cpu = sigmas[sigmas > 0].min(), not name.endswith("gpu")
            draw = BrownianTreeNoiseSampler(x, lowest, sigmas.max(), seed=seed, cpu=cpu)
        draw = draw or default_noise_sampler(x, seed=seed)
        options["noise_sampler"] = lambda *interval, **named: shape(draw(*interval, **named))
        return function(model, x, sigmas, **options)

    return with_function(sampler, sample)
