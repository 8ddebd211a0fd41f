"""Spoiling a video [B, 3, F, H, W], as the source of an enhancement."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def blurred(video: Tensor) -> Tensor:
    taps = torch.arange(-4.0, 5.0).square().div(-2 * 1.7**2).softmax(0)
    pictures = functional.pad(video.flatten(0, 2)[:, None], (4,) * 4, mode="reflect")
    return functional.conv2d(pictures, (taps[:, None] * taps)[None, None]).view_as(video)


def downscaled(video: Tensor) -> Tensor:
    """To a quarter of the width and height, and back."""
    small = functional.avg_pool2d(video.flatten(0, 1), 4)
    return functional.interpolate(small, scale_factor=4, mode="bilinear").view_as(video)


def noisy(video: Tensor) -> Tensor:
    return video + 0.12 * torch.randn(video.shape, generator=torch.Generator().manual_seed(0))


DEGRADATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    spoil.__name__: spoil for spoil in (blurred, downscaled, noisy)
}
