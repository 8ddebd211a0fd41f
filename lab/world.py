"""The lab's world: a bright shape moving over a dim, textured background that pans.

The subject's colour and shape and the scene's palette must persist; the subject and the texture
must move. Pictures are SIZE × SIZE cells, RGB in 0..1, and time is counted in frames.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

SIZE = 16
NATIVE_FRAMES = 33
FPS = 16
ACTIONS = ("sways", "bounces", "circles")  # across, up and down, around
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
    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(count, *shape, generator=generator)

    time = torch.arange(frames)
    action = uniform(0, len(ACTIONS)).long()
    moving = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])[action, None]
    rate = uniform(0.065, 0.095, 1) * uniform(-1, 1, 1).sign()
    angle = uniform(0, math.tau, 1) + rate * time
    path = REACH * moving * torch.stack([angle.cos(), angle.sin()], -1)
    lane = (1 - moving) * uniform(-1.5, 1.5, 1, 2)

    steady_speed = uniform(0.08, 0.2, 1) * uniform(-1, 1, 1).sign()
    surge = (uniform(0, 1, 1) < 0.5) * torch.sin(uniform(0, math.tau, 1) + 0.08 * time)
    hue = uniform(0, math.tau, 1) + torch.arange(3) * math.tau / 3
    colour = 0.6 + 0.4 * hue.cos()
    return Scenes(
        action=action,
        shape=uniform(0, len(SHAPES)).long(),
        colour=colour / colour.amax(1, keepdim=True),
        palette=uniform(0.15, 0.4, 2, 3),
        phases=uniform(0, math.tau, 2),
        position=(SIZE - 1) / 2 + path + lane,
        pan=(steady_speed * (1 + 0.7 * surge)).cumsum(1),
    )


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
