"""Fusing the local and the global path (Eq. 8-9)."""

import math
from collections.abc import Iterable, Sequence

from torch import Tensor

from .calls import Call
from .slices import add_at, along

# Each dilated call, with its prediction for each cond list as [B, C, T, H, W].
Answers = Iterable[tuple[Call, Sequence[Tensor]]]


class Blend:
    """Eq. 8 for dilated clips: every latent is mixed with its own dilated prediction."""

    def __init__(self, clips: Sequence[Call], like: Tensor) -> None:
        self.weights = {call: along(call.weights, like, 2) for call in clips}
        covered = {latent for call in clips for latent in call.counted}
        self.covered = along([float(n in covered) for n in range(like.shape[2])], like, 2)

    def __call__(self, videos: Sequence[Tensor], answers: Answers, weight: float) -> None:
        for video in videos:
            video.mul_(1 - weight * self.covered)
        for call, predictions in answers:
            for video, prediction in zip(videos, predictions, strict=True):
                add_at(video, prediction, weight * self.weights[call], call.latents, 2)


def cosine(level: float, exponent: float) -> float:
    """The curve of Eq. 9 and 10 over the noise level t/T: 1 in pure noise, 0 at the end."""
    return (0.5 * (1 + math.cos(math.pi * (1 - level)))) ** exponent


def head_weight(far_share: float, fusion: float) -> float:
    """Eq. 8's c for an attention head that gives `far_share` of its attention to distant latents.

    At a `fusion` of one half, the global path gets just that share. Any other multiplies its odds.
    """
    wanted = fusion * far_share
    return wanted / (wanted + (1 - fusion) * (1 - far_share))
