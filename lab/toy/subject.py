"""What the worlds share: the picture's size, and the subject's colour and path.

Pictures are SIZE × SIZE cells, RGB in 0..1, and time is counted in frames.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

SIZE = 16
FPS = 16
ACTIONS = ("sways", "bounces", "circles")  # across, up and down, around


@dataclass(frozen=True)
class Dice:
    """Draws uniform numbers, [count, *shape]."""

    count: int
    generator: torch.Generator

    def __call__(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self.count, *shape, generator=self.generator)


def random_colours(uniform: Dice, swing: float) -> Tensor:
    """Bright colours of any hue, [B, 3]. A `swing` of 0 gives white, and 0.5 the strongest."""
    hue = uniform(0, math.tau, 1) + torch.arange(3) * math.tau / 3
    colour = 1 - swing + swing * hue.cos()
    return colour / colour.amax(1, keepdim=True)


def random_paths(uniform: Dice, frames: int, reach: float) -> tuple[Tensor, Tensor]:
    """Indices into ACTIONS [B], and paths [B, F, 2] that stray `reach` cells from the centre."""
    action = uniform(0, len(ACTIONS)).long()
    moving = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])[action, None]
    rate = uniform(0.065, 0.095, 1) * uniform(-1, 1, 1).sign()
    angle = uniform(0, math.tau, 1) + rate * torch.arange(frames)
    path = reach * moving * torch.stack([angle.cos(), angle.sin()], -1)
    lane = (1 - moving) * uniform(-1.5, 1.5, 1, 2)
    return action, (SIZE - 1) / 2 + path + lane
