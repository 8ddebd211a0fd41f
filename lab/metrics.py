"""Scores for videos of the lab's world, read off by fitting the world to each latent's picture."""

import math
from dataclasses import dataclass

import torch
from comfy.latent_formats import Wan21
from torch import Tensor

from . import codec, world
from .world import SIZE


@dataclass(frozen=True)
class Reading:
    """The scene that best explains each of T pictures in B videos."""

    position: Tensor  # [B, T, 2]
    colour: Tensor  # [B, T, 3]
    shape: Tensor  # [B, T], index into SHAPES
    palette: Tensor  # [B, T, 6]
    phase: Tensor  # [B, T], of the first wave
    texture: Tensor  # [B, T], that wave's amplitude as a share of the true one
    error: Tensor  # [B, T], the root mean square of what the scene leaves unexplained


def pictures(latents: Tensor) -> Tensor:
    """A sampler's output as the mean picture of each latent: [B, T, 3, SIZE, SIZE]."""
    video = codec.decode(Wan21().process_in(latents.float().cpu()))
    means = video[:, :, 1:].unflatten(2, (-1, 4)).mean(3)
    return torch.cat([video[:, :, :1], means], 2).movedim(2, 1)


def _fit(cells: Tensor, cover: Tensor) -> tuple[Tensor, Tensor]:
    """The best colours and waves, given where the subject is, and the error that remains."""
    down = torch.linspace(0, 1, SIZE)[:, None].expand(SIZE, SIZE)
    angles = world.wave_angles()
    backdrop = torch.stack([1 - down, down, *angles.sin(), *angles.cos()]).flatten(1)
    cover = cover.flatten(-2)[..., None, :]
    basis = torch.cat([cover, (1 - cover) * backdrop], -2)
    fitted = torch.linalg.solve(basis @ basis.mT, basis @ cells.mT)
    return fitted, (fitted.mT @ basis - cells).square().mean((-1, -2)).sqrt()


def read(latents: Tensor) -> Reading:
    images = pictures(latents)
    cells = images.flatten(-2)
    # The subject is the brightest blob; halving steps then refine its place and choose its shape.
    blobs = torch.nn.functional.avg_pool2d(images.amax(2), 3, 1, 1).flatten(-2)
    near = (blobs - blobs.amax(-1, keepdim=True)).mul(30).softmax(-1).unflatten(-1, (SIZE, SIZE))
    index = torch.arange(SIZE).float()
    position = torch.stack([near.sum(-2) @ index, near.sum(-1) @ index], -1)
    moves = torch.tensor([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    shape = _fit(cells[:, :, None], world.silhouettes(position))[1].argmin(-1)
    for step in (1, 0.5, 0.5, 0.25, 0.25, 0.12, 0.12, 0.06, 0.06, 0.03, 0.03):
        covers = world.silhouettes(position[:, :, None] + step * moves)
        covers = covers.take_along_dim(shape[..., None, None, None, None], 3)[:, :, :, 0]
        position = position + step * moves[_fit(cells[:, :, None], covers)[1].argmin(-1)]
        fits, errors = _fit(cells[:, :, None], world.silhouettes(position))
        error, shape = errors.min(-1)
    fitted = fits.take_along_dim(shape[..., None, None, None], 2)[:, :, 0]
    sine, cosine = fitted[:, :, 3].mean(-1), fitted[:, :, 5].mean(-1)
    amplitude = torch.hypot(sine, cosine) / world.WAVE_AMPLITUDE
    colour, palette = fitted[:, :, 0], fitted[:, :, 1:3].flatten(2)
    return Reading(position, colour, shape, palette, torch.atan2(cosine, sine), amplitude, error)


def _spread(values: Tensor) -> Tensor:
    return values.var(1).mean(-1).sqrt()


def pan_steps(reading: Reading) -> Tensor:
    """How far the background moves between latents, in cells: [B, T - 2]."""
    turn = (reading.phase[:, 1:].diff() + math.pi) % math.tau - math.pi
    return -turn * SIZE / (math.tau * world.WAVES[0][0])


def obeys(reading: Reading, actions: Tensor, latents: slice = slice(1, None)) -> Tensor:
    """1 where the subject's direction of travel is the prompted one, else 0."""
    across, down = reading.position[:, latents].std(1).unbind(-1)
    tilt = torch.atan2(down, across) / (math.pi / 2)
    return (torch.where(tilt < 0.25, 0, torch.where(tilt > 0.75, 1, 2)) == actions).float()


def scores(reading: Reading, actions: Tensor, window: int) -> dict[str, Tensor]:
    """Each score, for each video. Latent 0 is half a step early, so motion leaves it out."""
    path = reading.position[:, 1:]
    steps, pan = path.diff(dim=1), pan_steps(reading)
    lags = [lag for lag in range(window - 2, window + 3) if lag < path.shape[1]]
    echoes = [(path[:, lag:] - path[:, :-lag]).norm(dim=-1).mean(1) for lag in lags]
    commonest = reading.shape.mode(1, keepdim=True).values
    return {
        "drift": _spread(reading.colour) + _spread(reading.palette),
        "morph": (reading.shape != commonest).float().mean(1),
        # Over two steps, so that jitter does not count as motion.
        "motion": (steps[:, 1:] + steps[:, :-1]).norm(dim=-1).mean(1) / 2,
        "pan": (pan[:, 1:] + pan[:, :-1]).abs().mean(1) / 2,
        "novelty": torch.stack(echoes).amin(0),
        "ghost": reading.error.mean(1),
        "seam": torch.cat([steps, pan[..., None]], -1).diff(dim=1).norm(dim=-1).amax(1),
        "prompt": obeys(reading, actions),
    }


def fidelity(latents: Tensor, clean: Tensor) -> Tensor:
    """Each video's peak signal-to-noise ratio to `clean` [B, 3, F, H, W], in dB."""
    video = codec.decode(Wan21().process_in(latents.float().cpu()))
    return -10 * (video - clean).square().flatten(1).mean(1).log10()


def identity_error(reading: Reading, original: Reading) -> Tensor:
    """How far each picture's colour and palette are from `original`'s first picture: [B, T]."""
    pairs = ((reading.colour, original.colour), (reading.palette, original.palette))
    colour, palette = ((own - first[:, :1]).square().mean(-1).sqrt() for own, first in pairs)
    return colour + palette


def roughness(latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The change from the last frame to the first, between any others, and between latents."""
    video = codec.decode(Wan21().process_in(latents.float().cpu()))
    steps = (video.roll(-1, 2) - video).square().mean((1, 3, 4)).sqrt()
    return steps[:, -1], steps[:, :-1].mean(1), steps[:, 4:-1:4].mean(1)
