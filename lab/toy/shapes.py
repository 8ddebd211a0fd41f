"""The first world: a bright shape moving over a dim, textured background that pans.

The subject's colour and shape and the scene's palette must persist; the subject and the texture
must move.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .subject import SIZE, Dice, random_colours, random_paths

NATIVE_FRAMES = 33
SHAPES = ("square", "cross")
WAVES = ((2, 0), (1, 2))  # the texture's cycles per picture, as (across, down)
WAVE_AMPLITUDE = 0.07
REACH = 4.0  # how far the subject strays from the centre, in cells


@dataclass(frozen=True)
class Scenes:
    """What each of B videos shows at each of F frames."""

    action: Tensor  # [B], index into ACTIONS
    shape: Tensor  # [B], index into SHAPES
    colour: Tensor  # [B, 3]
    palette: Tensor  # [B, 2, 3], the background at the top and at the bottom
    phases: Tensor  # [B, 2], one per wave
    position: Tensor  # [B, F, 2], the subject's (x, y)
    pan: Tensor  # [B, F], in cells


def random_scenes(count: int, frames: int, generator: torch.Generator) -> Scenes:
    uniform = Dice(count, generator)
    action, position = random_paths(uniform, frames, REACH)
    time = torch.arange(frames)

    steady_speed = uniform(0.08, 0.2, 1) * uniform(-1, 1, 1).sign()
    surge = (uniform(0, 1, 1) < 0.5) * torch.sin(uniform(0, math.tau, 1) + 0.08 * time)
    colour = random_colours(uniform, swing=0.4)
    return Scenes(
        action=action,
        shape=uniform(0, len(SHAPES)).long(),
        colour=colour,
        palette=uniform(0.15, 0.4, 2, 3),
        phases=uniform(0, math.tau, 2),
        position=position,
        pan=(steady_speed * (1 + 0.7 * surge)).cumsum(1),
    )


def in_daylight(scenes: Scenes) -> Scenes:
    """This world's light never changes."""
    return scenes


def silhouettes(position: Tensor) -> Tensor:
    """How much of each cell each shape covers: [..., 2] → [..., len(SHAPES), SIZE, SIZE]."""
    cells = torch.arange(SIZE)
    x = (cells - position[..., 0, None, None]).abs()
    y = (cells[:, None] - position[..., 1, None, None]).abs()
    far, near = torch.maximum(x, y), torch.minimum(x, y)
    outside = [far - 2.7, torch.maximum(far - 3.5, near - 1.2)]
    return (0.5 - torch.stack(outside, -3) / 1.5).clamp(0, 1)


def wave_angles() -> Tensor:
    """Each wave's angle at each cell, before any pan: [len(WAVES), SIZE, SIZE]."""
    turn = torch.arange(SIZE) * math.tau / SIZE
    return torch.stack([across * turn + down * turn[:, None] for across, down in WAVES])


def render(scenes: Scenes) -> Tensor:
    """The videos, [B, 3, F, SIZE, SIZE]."""
    across = torch.tensor(WAVES)[:, 0] * math.tau / SIZE
    phase = scenes.phases[:, None] - scenes.pan[..., None] * across
    texture = WAVE_AMPLITUDE * (wave_angles() + phase[..., None, None]).sin().sum(2)
    top, bottom = scenes.palette[..., None, None, None].unbind(1)
    background = top.lerp(bottom, torch.linspace(0, 1, SIZE)[:, None]) + texture[:, None]
    cover = silhouettes(scenes.position)[torch.arange(len(scenes.shape)), :, scenes.shape]
    return background.lerp(scenes.colour[..., None, None, None], cover[:, None])


def random_given(count: int, frames: int, generator: torch.Generator) -> Tensor:
    """Which frames the model is shown in training, [B, F]: the first, in every other clip."""
    return (torch.arange(count)[:, None] % 2 == 1) & (torch.arange(frames) == 0)
