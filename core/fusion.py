"""The global path as a correction to the local one. Videos are [B, C, T, H, W]."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .slices import take


def correct(
    local: Tensor, dilated: Tensor, latents: Sequence[int], shot: range, gain: float, **more
) -> None:
    difference = (dilated - take(local, latents, 2))[:, :, 1:].mean((3, 4), keepdim=True)
    difference -= difference.mean(2, keepdim=True)
    near = (torch.tensor(shot)[:, None] - torch.tensor(latents[1:])).square().div(-32).softmax(1)
    local[:, :, shot.start : shot.stop] += gain * torch.einsum("tk,bckhw->bcthw", near, difference)
