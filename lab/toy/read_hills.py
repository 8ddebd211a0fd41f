"""Reading videos of the second world."""

import torch
from torch import Tensor
from torch.nn import functional

from . import hills
from .reading import Reading, least_squares, pan_of, peak, pictures, refined
from .subject import SIZE

HEIGHTS = torch.arange(2, SIZE - 3, 0.1)  # the rows at which the ground may begin


def _fit(images: Tensor, position: Tensor, skyline: Tensor) -> tuple[Tensor, Tensor]:
    """The colours of the four quarters, the sky and the ground, and the error."""
    covers = hills.quarters(position)
    behind, ground = 1 - covers.sum(-3, keepdim=True), hills.ground(skyline).unsqueeze(-3)
    return least_squares(images, torch.cat([covers, behind * (1 - ground), behind * ground], -3))


def _skyline(images: Tensor, position: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's best height, and how much of the picture there the tile leaves in sight."""
    covers = hills.quarters(position)
    behind = 1 - covers.sum(2)
    sky, earth = colours[:, :, 4, :, None, None], colours[:, :, 5, :, None, None]
    rest = images - torch.einsum("btqyx,btqc->btcyx", covers, colours[:, :, :4])
    contrast = earth - sky
    seen = ((rest - behind[:, :, None] * sky) * contrast).sum(2) / contrast.square().sum(2)
    profiles = hills.ground(HEIGHTS).T  # [height, row]
    misfit = profiles.square() @ behind.square() - 2 * profiles @ (seen * behind)
    best = misfit.argmin(2)
    rows = HEIGHTS[best].round().long()[:, :, None]
    return HEIGHTS[best], behind.take_along_dim(rows, 2)[:, :, 0]


def read(latents: Tensor) -> Reading:
    images = pictures(latents)
    saturation = images.amax(2) - images.amin(2)
    highest = saturation.amax((2, 3), True).clamp(min=1e-6)
    position = peak(functional.avg_pool2d(saturation, 5, 1, 2) / highest)
    skyline = torch.full((*images.shape[:2], SIZE), hills.HORIZON)
    for _ in range(2):
        skyline, _ = _skyline(images, position, _fit(images, position, skyline)[0])
    around = images[:, :, None], skyline[:, :, None]
    position = refined(position, lambda places: _fit(around[0], places, around[1])[1])
    skyline, sight = _skyline(images, position, _fit(images, position, skyline)[0])
    colours, error = _fit(images, position, skyline)
    pattern = (colours[:, :, :4] @ functional.normalize(hills.COLOURS).T).argmax(-1)
    return Reading(
        identity=pattern @ 4 ** torch.arange(4),
        position=position,
        colour=colours[:, :, :4].mean(2),
        palette=colours[:, :, 4:].flatten(2),
        scenery=skyline,
        pan=pan_of(skyline, sight),
        error=error,
    )
