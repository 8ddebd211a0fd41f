"""The third world: a round fish swims past shafts of light that never repeat.

The fish has any hue, and a white stripe at one of four angles. That angle is its identity, and no
colour statistic can see it. The light, and the frames given in training, are those of `hills`.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .hills import in_daylight as in_daylight
from .hills import passing_waves, random_light
from .hills import random_given as random_given
from .subject import SIZE, Dice, random_colours, random_paths

NATIVE_FRAMES = 41
STRIPE_ANGLES = torch.arange(4) * math.pi / 4
RADIUS, HALF_STRIPE = 3.5, 1.1  # in cells
REACH = 3.5
SHAFT_WAVES, SHAFT_WAVELENGTHS, SHAFT_AMPLITUDE = 3, (7, 16), 0.05
SHAFT_DEPTH = 11.5  # the row at which the shafts are half as bright


@dataclass(frozen=True)
class Scenes:
    """What each of B videos shows at each of F frames."""

    action: Tensor  # [B], index into ACTIONS
    lighting: Tensor  # [B], index into LIGHTS
    stripe: Tensor  # [B], index into STRIPE_ANGLES
    colour: Tensor  # [B, 3]
    palette: Tensor  # [B, 2, 3], the water at the top and at the bottom
    position: Tensor  # [B, F, 2], the fish's (x, y)
    shafts: Tensor  # [B, F, SIZE], the brightness that they add to each column
    light: Tensor  # [B, F]


def random_scenes(count: int, frames: int, generator: torch.Generator) -> Scenes:
    uniform = Dice(count, generator)
    action, position = random_paths(uniform, frames, REACH)
    lighting, light = random_light(uniform, frames)
    return Scenes(
        action=action,
        lighting=lighting,
        stripe=uniform(0, len(STRIPE_ANGLES)).long(),
        colour=random_colours(uniform, swing=0.5),
        palette=torch.stack([uniform(0.24, 0.4, 3), uniform(0.1, 0.26, 3)], 1),
        position=position,
        shafts=SHAFT_AMPLITUDE * passing_waves(uniform, frames, SHAFT_WAVES, SHAFT_WAVELENGTHS),
        light=light,
    )


def fish(position: Tensor) -> tuple[Tensor, Tensor]:
    """How much of each cell the fish covers, and how much of that each stripe would.

    [..., 2] → [..., 1, SIZE, SIZE] and [..., len(STRIPE_ANGLES), SIZE, SIZE].
    """
    cells, angles = torch.arange(SIZE), STRIPE_ANGLES[:, None, None]
    x = cells - position[..., 0, None, None, None]
    y = cells[:, None] - position[..., 1, None, None, None]
    outside = x.hypot(y) - RADIUS, (y * angles.cos() - x * angles.sin()).abs() - HALF_STRIPE
    cover, stripes = ((0.5 - distance / 1.5).clamp(0, 1) for distance in outside)
    return cover, stripes


def sunlit() -> Tensor:
    """How much of the shafts' light reaches each row: [SIZE, 1]."""
    return (0.5 + (SHAFT_DEPTH - torch.arange(SIZE)[:, None]) / 3).clamp(0, 1)


def render(scenes: Scenes) -> Tensor:
    """The videos, [B, 3, F, SIZE, SIZE]."""
    top, bottom = scenes.palette[..., None, None, None].unbind(1)
    water = top.lerp(bottom, torch.linspace(0, 1, SIZE)[:, None])
    background = water + scenes.shafts[:, None, :, None] * sunlit()
    cover, stripes = fish(scenes.position)
    stripe = stripes[torch.arange(len(scenes.stripe)), :, scenes.stripe]
    skin = scenes.colour[..., None, None, None].lerp(torch.ones(()), stripe[:, None])
    return background.lerp(skin, cover.movedim(2, 1)) * scenes.light[:, None, :, None, None]
