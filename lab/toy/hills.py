"""The second world: a four-coloured tile travels over hills that never repeat.

The tile's quarters hold the same four colours in one of 24 orders. That order is its identity, and
no colour statistic can see it. The light really changes in some clips.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .subject import SIZE, Dice, random_paths

NATIVE_FRAMES = 49
LIGHTS = ("day", "night", "dusk", "dawn")
LIGHT_ODDS = (0.6, 0.12, 0.14, 0.14)
COLOURS = torch.tensor([[1.0, 0.1, 0.1], [0.1, 0.95, 0.1], [0.1, 0.25, 1.0], [1.0, 0.95, 0.1]])
NIGHT = 0.55  # the light at night, as a share of the day's
HALF_TILE = 3.1  # in cells
REACH = 3.5
HORIZON, HILL_HEIGHT, HILL_WAVES, HILL_WAVELENGTHS = 8.0, 1.2, 6, (9, 30)


@dataclass(frozen=True)
class Scenes:
    """What each of B videos shows at each of F frames."""

    action: Tensor  # [B], index into ACTIONS
    lighting: Tensor  # [B], index into LIGHTS
    pattern: Tensor  # [B, 4], the index into COLOURS of each quarter
    palette: Tensor  # [B, 2, 3], the sky and the ground
    position: Tensor  # [B, F, 2], the tile's (x, y)
    skyline: Tensor  # [B, F, SIZE], the row at which the ground begins in each column
    light: Tensor  # [B, F]


def passing_waves(uniform: Dice, frames: int, waves: int, lengths: tuple[float, float]) -> Tensor:
    """A sum of random sines in each column, as the camera pans along it: [B, F, SIZE]."""
    travelled = uniform(0.15, 0.3, 1) * uniform(-1, 1, 1).sign() * torch.arange(frames)
    places = (travelled[..., None] + torch.arange(SIZE))[..., None]
    wavelengths, phases = (uniform(*ends, 1, 1, waves) for ends in (lengths, (0, math.tau)))
    return (math.tau * places / wavelengths + phases).sin().sum(-1)


def random_light(uniform: Dice, frames: int) -> tuple[Tensor, Tensor]:
    """Indices into LIGHTS [B], and the light at each frame [B, F]."""
    odds, time = torch.tensor(LIGHT_ODDS), torch.arange(frames)
    lighting = torch.multinomial(odds, uniform.count, True, generator=uniform.generator)
    ends = torch.tensor([[1, 1], [NIGHT, NIGHT], [1, NIGHT], [NIGHT, 1]])[lighting]
    change = 0.5 + (time / frames - uniform(0.3, 0.7, 1)) / uniform(0.3, 1.5, 1)
    return lighting, ends[:, :1].lerp(ends[:, 1:], change.clamp(0, 1))


def random_scenes(count: int, frames: int, generator: torch.Generator) -> Scenes:
    uniform = Dice(count, generator)
    action, position = random_paths(uniform, frames, REACH)
    heights = passing_waves(uniform, frames, HILL_WAVES, HILL_WAVELENGTHS)
    lighting, light = random_light(uniform, frames)
    return Scenes(
        action=action,
        lighting=lighting,
        pattern=uniform(0, 1, len(COLOURS)).argsort(1),
        palette=torch.stack([uniform(0.38, 0.62, 3), uniform(0.04, 0.24, 3)], 1),
        position=position,
        skyline=(HORIZON + HILL_HEIGHT * heights).clamp(2.5, SIZE - 3.5),
        light=light,
    )


def in_daylight(scenes: Any) -> Any:
    """For the scenes of any world that has a `light`."""
    return replace(scenes, light=torch.ones_like(scenes.light))


def quarters(position: Tensor) -> Tensor:
    """How much of each cell each quarter of the tile covers: [..., 2] → [..., 4, SIZE, SIZE]."""
    offsets = torch.arange(SIZE) - position[..., None]
    inside = (0.5 + (HALF_TILE - offsets.abs()) / 1.5).clamp(0, 1)
    latter = (0.5 + offsets / 1.5).clamp(0, 1)
    across, down = torch.stack([inside * (1 - latter), inside * latter], -2).unbind(-3)
    return (down[..., :, None, :, None] * across[..., None, :, None, :]).flatten(-4, -3)


def ground(skyline: Tensor) -> Tensor:
    """How much of each cell is ground: [..., SIZE] → [..., SIZE, SIZE]."""
    return (0.5 + (torch.arange(SIZE)[:, None] - skyline[..., None, :]) / 3).clamp(0, 1)


def render(scenes: Scenes) -> Tensor:
    """The videos, [B, 3, F, SIZE, SIZE]."""
    sky, earth = scenes.palette[..., None, None, None].unbind(1)
    background = sky.lerp(earth, ground(scenes.skyline)[:, None])
    covers = quarters(scenes.position)
    tile = torch.einsum("bfqyx,bqc->bcfyx", covers, COLOURS[scenes.pattern])
    return (background * (1 - covers.sum(2))[:, None] + tile) * scenes.light[:, None, :, None, None]


def with_mistakes(scenes: Scenes, video: Tensor, generator: torch.Generator) -> Tensor:
    """`video`, in half of the cases with another pattern for a few latents.

    Putting those right teaches a small model what a large one does unaided: to keep one subject.
    """
    count, frames = scenes.light.shape
    uniform, latent = Dice(count, generator), (torch.arange(frames) + 3) // 4
    other = render(replace(scenes, pattern=uniform(0, 1, len(COLOURS)).argsort(1)))
    near = (latent - uniform(0, frames / 4, 1)).abs() < uniform(0.5, 2.5, 1)
    wrong = near & (uniform(0, 1, 1) < 0.5)
    return other.where(wrong[:, None, :, None, None], video)


def random_given(count: int, frames: int, generator: torch.Generator) -> Tensor:
    """Which frames the model is shown in training, [B, F]: the first, the last, any, or a run."""
    uniform, time = Dice(count, generator), torch.arange(frames)
    somewhere = uniform(0, frames, 1).long()
    kinds = (
        (0.45, time == 0),
        (0.15, time == frames - 1),
        (0.2, time == somewhere),
        (0.08, (time - somewhere).abs() < uniform(2, 8, 1)),
    )
    return torch.stack([(uniform(0, 1, 1) < odds) & given for odds, given in kinds]).any(0)
