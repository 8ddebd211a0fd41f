"""Reading videos of the third world."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from . import reef
from .reading import Reading, least_squares, pan_of, peak, pictures, refined
from .subject import SIZE

DOWN = torch.linspace(0, 1, SIZE)[:, None].expand(SIZE, SIZE)
# The water at the top and at the bottom, then the light in each column.
BACKDROP = torch.stack([1 - DOWN, DOWN, *(torch.eye(SIZE)[:, None] * reef.sunlit())])


def _layers(position: Tensor) -> tuple[Tensor, Tensor]:
    """For each stripe: the layers of the body and the stripe, and what they leave in sight."""
    cover, stripes = (layer.unsqueeze(-3) for layer in reef.fish(position))
    return cover * torch.cat([1 - stripes, stripes], -3), 1 - cover


def _fit(images: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The best stripe, the colours of the body, the stripe and BACKDROP, and the error."""
    skin, behind = _layers(position)
    backdrop = (behind * BACKDROP).expand(*skin.shape[:3], -1, -1, -1)
    fits, errors = least_squares(images[:, :, None], torch.cat([skin, backdrop], -3))
    error, stripe = errors.min(-1)
    return stripe, fits.take_along_dim(stripe[..., None, None, None], 2)[:, :, 0], error


def _errors_at(images: Tensor, colours: Tensor, places: Tensor) -> Tensor:
    """Holds the background at `colours`, since fitting it at every place is slow."""
    background = torch.einsum("btlc,lyx->btcyx", colours[:, :, 2:], BACKDROP)
    skin, behind = _layers(places)
    rest = images[:, :, None, None] - behind * background[:, :, None, None]
    return least_squares(rest, skin)[1].amin(-1)


def read(latents: Tensor) -> Reading:
    images = pictures(latents)
    position = peak(functional.avg_pool2d(images.amax(2), 5, 1, 2))
    for _ in range(2):
        position = refined(position, partial(_errors_at, images, _fit(images, position)[1]))
    stripe, colours, error = _fit(images, position)
    shafts = colours[:, :, 4:].mean(-1) / reef.SHAFT_AMPLITUDE
    return Reading(
        identity=stripe,
        position=position,
        colour=colours[:, :, 0],
        palette=colours[:, :, 2:4].flatten(2),
        scenery=shafts,
        pan=pan_of(shafts, torch.ones_like(shafts)),  # the fish never hides a whole column
        error=error,
    )
