"""Eq. 10 on the model's prediction instead of the state. Videos are [B, C, T, H, W].

Eq. 10 pulls once a step, so more steps pull harder. Changing the prediction changes the equation
that the sampler solves, which is the same at any step count and under any solver.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from .schedules import LEVEL_ROUNDING

DEEPEST_HOLD = 0.5  # at full strength, the source stands in for the model down to this level
RELEASE = 0.2  # below this level the model is left alone, so it has the last word
FEWEST_FREE_STEPS = (1.0, 0.75, 0.45)  # where they start, as shares of the level of the hold


@dataclass(frozen=True)
class Pull:
    """How far a prediction moves toward the source, from 0 to 1."""

    whole: float
    layout: float  # of what is left, at low spatial frequencies


def hold_level(strength: float) -> float:
    return round(1 - strength * (1 - DEEPEST_HOLD), 6)


def pull(start: float, end: float, strength: float) -> Pull:
    """For the step between two noise levels."""
    hold = hold_level(strength)
    if start <= hold:
        whole = 0.0
    elif end >= hold - LEVEL_ROUNDING:
        whole = 1.0
    else:  # as much as an Euler step that was split at the hold would take from the source
        whole = 1 - (1 - end / hold) / (1 - end / start)
    return Pull(whole, strength * (end > RELEASE))


def respaced(levels: Sequence[float], strength: float) -> Sequence[float]:
    """The schedule, with a new ending if the hold would leave too few steps to redraw detail."""
    hold, starts = hold_level(strength), levels[:-1]
    held = [level for level in starts if level > hold]
    if levels[-1] > 0 or not held or len(starts) - len(held) >= len(FEWEST_FREE_STEPS):
        return levels
    # The held steps are spaced evenly too, since multistep solvers fail on one sudden long step.
    count = max(1, len(starts) - len(FEWEST_FREE_STEPS))
    descent = [held[0] + (hold - held[0]) * n / count for n in range(count)]
    return [round(level, 6) for level in (*descent, *(hold * s for s in FEWEST_FREE_STEPS), 0.0)]


def steer(video: Tensor, source: Tensor, pull: Pull) -> None:
    if pull.whole:
        video.lerp_(source, pull.whole)
    if pull.layout:
        size, difference = video.shape[3:], (source - video).flatten(0, 1)
        coarse = functional.avg_pool2d(difference, 2, ceil_mode=True)
        smooth = functional.interpolate(coarse, size, mode="bilinear")
        video.add_(smooth.view(video.shape), alpha=pull.layout)
