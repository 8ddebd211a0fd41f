"""Eq. 10 on the model's prediction. Videos are [B, C, T, H, W]."""

from dataclasses import dataclass

from torch import Tensor

from .schedules import cosine


@dataclass(frozen=True)
class Pull:
    """How far a prediction moves toward the source, from 0 to 1."""

    whole: float
    layout: float  # of what is left, at low spatial frequencies


def pull(start: float, end: float, strength: float, decay: float) -> Pull:
    """For the step between two noise levels."""
    return Pull(float(end >= 0.75), strength * cosine(end, decay))


def steer(video: Tensor, source: Tensor, pull: Pull) -> None:
    video.lerp_(source, max(pull.whole, pull.layout))
