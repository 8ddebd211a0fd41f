"""Sending half of the bytes, with no loss.

A flow model in half precision rounds its input x and answers in that precision, with a velocity v.
Its prediction is x − σ v. So the rounded x goes out, and v comes back.
"""

from typing import Any

import torch
from comfy.model_sampling import CONST
from torch import Tensor

SLACK = 1e-5  # float32's rounding of a latent


def rounded(streams: list[Tensor], patcher: Any) -> list[Tensor]:
    """As the network will see them. Sound may be scaled first, so it goes as it is."""
    sampling = type(patcher.get_model_object("model_sampling"))
    if len(streams) > 1 or sampling.calculate_input is not CONST.calculate_input:
        return streams
    return [streams[0].to(patcher.model.get_dtype_inference())]


def reply(prediction: Tensor, sent: Tensor, sigma: float) -> Tensor:
    """If `sent` was rounded, the velocity. A patch may have made that finer than half precision."""
    if sent.dtype == torch.float32:
        return prediction
    velocity = sent.float().sub_(prediction).div_(sigma)
    small = velocity.to(sent.dtype)
    return small if sigma * (velocity - small).abs_().max() < SLACK else velocity


def prediction(replied: Tensor, x: Tensor, sent: torch.dtype, sigma: float) -> Tensor:
    return replied if sent == torch.float32 else x.sub(replied.to(x.device), alpha=sigma)
