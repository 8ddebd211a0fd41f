"""The paper's t/T for any model: how noisy a sigma is, from 0 to 1."""

from typing import Any

import comfy.model_sampling
import torch

from ..paper.levels import LEVEL_DIGITS


def is_flow(model_sampling: Any) -> bool:
    return isinstance(model_sampling, comfy.model_sampling.CONST)


def noise_level(model_sampling: Any, sigma: float) -> float:
    """Sigma itself for a flow model; otherwise the timestep's place in the model's own range."""
    if not is_flow(model_sampling) and sigma > 0:
        ends = (float(model_sampling.sigma_min), float(model_sampling.sigma_max))
        low, high, timestep = model_sampling.timestep(torch.tensor([*ends, sigma])).tolist()
        sigma = (timestep - low) / (high - low)
    return round(min(max(sigma, 0.0), 1.0), LEVEL_DIGITS)


def sigma_at(model_sampling: Any, level: float) -> float:
    """The inverse of `noise_level`."""
    if is_flow(model_sampling):
        return level
    ends = torch.tensor([float(model_sampling.sigma_min), float(model_sampling.sigma_max)])
    low, high = model_sampling.timestep(ends).tolist()
    return float(model_sampling.sigma(torch.tensor(low + level * (high - low))))
