"""Reading videos of the first world."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from . import shapes
from .reading import Reading, least_squares, peak, pictures, refined
from .subject import SIZE


def _fit(images: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """The colours and waves, and the error, for each shape at `position`."""
    down = torch.linspace(0, 1, SIZE)[:, None].expand(SIZE, SIZE)
    angles = shapes.wave_angles()
    backdrop = torch.stack([1 - down, down, *angles.sin(), *angles.cos()])
    cover = shapes.silhouettes(position).unsqueeze(-3)
    return least_squares(images.unsqueeze(-4), torch.cat([cover, (1 - cover) * backdrop], -3))


def read(latents: Tensor) -> Reading:
    images = pictures(latents)
    brightest = peak(functional.avg_pool2d(images.amax(2), 3, 1, 1))
    position = refined(brightest, lambda places: _fit(images[:, :, None], places)[1].amin(-1))
    fits, errors = _fit(images, position)
    error, shape = errors.min(-1)
    fitted = fits.take_along_dim(shape[..., None, None, None], 2)[:, :, 0]
    phase = torch.atan2(fitted[:, :, 5].mean(-1), fitted[:, :, 3].mean(-1))  # of the first wave
    turn = (phase[:, 1:].diff() + math.pi) % math.tau - math.pi
    return Reading(
        identity=shape,
        position=position,
        colour=fitted[:, :, 0],
        palette=fitted[:, :, 1:3].flatten(2),
        scenery=torch.stack([phase.cos(), phase.sin()], -1),
        pan=-turn * SIZE / (math.tau * shapes.WAVES[0][0]),
        error=error,
    )
