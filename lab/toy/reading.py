"""What a video of any world shows, found by fitting the world to each latent's picture."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from comfy.latent_formats import Wan21
from torch import Tensor
from torch.nn import functional

from . import codec
from .subject import SIZE

MOVES = torch.tensor([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
STRIDES = (1, 0.5, 0.5, 0.25, 0.25, 0.12, 0.12, 0.06, 0.06, 0.03, 0.03)  # in cells
CLEAR = 0.95  # with less of a cell in sight, the subject would bend the background's profile
SHIFTS = torch.linspace(-2, 2, 81)  # how far the background may move between latents, in cells


@dataclass(frozen=True)
class Reading:
    """The scene that best explains each of T pictures in B videos."""

    identity: Tensor  # [B, T], a number for the subject's shape or pattern
    position: Tensor  # [B, T, 2]
    colour: Tensor  # [B, T, 3], the subject's mean
    palette: Tensor  # [B, T, 6], the background's two colours
    scenery: Tensor  # [B, T, K], what would recur if the camera came back
    pan: Tensor  # [B, T - 2], how far the background moves between latents, in cells
    error: Tensor  # [B, T], the root mean square of what the scene leaves unexplained


def frames(latents: Tensor) -> Tensor:
    """A sampler's output as cells, [B, 3, F, SIZE, SIZE]."""
    return codec.decode(Wan21().process_in(latents.float().cpu()))


def pictures(latents: Tensor) -> Tensor:
    """The mean picture of each latent: [B, T, 3, SIZE, SIZE]."""
    video = frames(latents)
    means = codec.grouped(video).mean(3)
    return torch.cat([video[:, :, :1], means], 2).movedim(2, 1)


def least_squares(images: Tensor, layers: Tensor) -> tuple[Tensor, Tensor]:
    """Each layer's colour [..., L, 3] and the error [...], for layers [..., L, SIZE, SIZE]."""
    cells, basis = images.flatten(-2), layers.flatten(-2)
    gram = basis @ basis.mT + 1e-6 * torch.eye(basis.shape[-2])  # a layer may be out of sight
    colours = torch.linalg.solve(gram, basis @ cells.mT)
    return colours, (colours.mT @ basis - cells).square().mean((-1, -2)).sqrt()


def peak(heat: Tensor) -> Tensor:
    """The (x, y) around which `heat` [B, T, SIZE, SIZE] is greatest."""
    near = (heat * 30).flatten(-2).softmax(-1).view_as(heat)
    index = torch.arange(SIZE).float()
    return torch.stack([near.sum(-2) @ index, near.sum(-1) @ index], -1)


def pan_of(profile: Tensor, sight: Tensor) -> Tensor:
    """The shift that best carries each profile [B, T, SIZE] into the next, where both show."""
    columns = torch.arange(SIZE)
    distances = columns[:, None] - (columns - SHIFTS[:, None, None])
    moving = (1 - distances.abs()).clamp(min=0)  # [shift, column before, column after]
    before, visible = (torch.einsum("bti,sij->btsj", x[:, 1:-1], moving) for x in (profile, sight))
    in_sight = (visible > CLEAR) & (sight[:, 2:, None] > CLEAR)
    squares = (before - profile[:, 2:, None]).square() * in_sight
    misfit = squares.sum(-1) / in_sight.sum(-1).clamp(min=1)
    # A flat profile says little about its speed, so neighbouring steps have a say too.
    misfit = functional.avg_pool2d(misfit[:, None], (3, 1), 1, (1, 0))[:, 0]
    return SHIFTS[misfit.argmin(-1)]


def refined(position: Tensor, errors_at: Callable[[Tensor], Tensor]) -> Tensor:
    """Walks downhill in halving strides. `errors_at` maps [B, T, N, 2] to [B, T, N]."""
    for stride in STRIDES:
        errors = errors_at(position[:, :, None] + stride * MOVES)
        position = position + stride * MOVES[errors.argmin(-1)]
    return position
