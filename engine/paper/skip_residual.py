"""Eq. 10 on the model's prediction instead of the state. Videos are [B, C, T, H, W].

Eq. 10 pulls once a step, so more steps pull harder. Changing the prediction changes the equation
that the sampler solves, which is the same at any step count and under any solver.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from .levels import LEVEL_DIGITS, LEVEL_ROUNDING

LOWEST_TAKEOVER = 0.5  # at full strength, the steps are source-only down to this level
RELEASE = 0.2  # below this level the model is left alone, so it has the last word
FEWEST_FREE_STEPS = (1.0, 0.75, 0.45)  # where they start, as shares of the takeover level


@dataclass(frozen=True)
class Pull:
    """How far a prediction moves toward the source, from 0 to 1."""

    whole: float
    coarse: float  # of what is left, at low spatial frequencies


def takeover_level(strength: float) -> float:
    """Where the source-only steps end, and the model takes over."""
    return round(1 - strength * (1 - LOWEST_TAKEOVER), LEVEL_DIGITS)


def pull(start: float, end: float, strength: float) -> Pull:
    """For the step between two noise levels."""
    takeover = takeover_level(strength)
    if start <= takeover:
        whole = 0.0
    elif end >= takeover - LEVEL_ROUNDING:
        whole = 1.0
    else:  # as much as an Euler step that was split at that level would take from the source
        whole = 1 - (1 - end / takeover) / (1 - end / start)
    return Pull(whole, strength if end > RELEASE else 0.0)


def respaced(levels: Sequence[float], strength: float) -> Sequence[float]:
    """The schedule, with a new ending if source-only steps would leave too few to redraw detail."""
    takeover, starts = takeover_level(strength), levels[:-1]
    source_only = [level for level in starts if level > takeover]
    free_steps = len(starts) - len(source_only)
    if levels[-1] > 0 or not source_only or free_steps >= len(FEWEST_FREE_STEPS):
        return levels
    # Source-only steps are spaced evenly too, since multistep solvers fail on one sudden long step.
    first, count = source_only[0], max(1, len(starts) - len(FEWEST_FREE_STEPS))
    descent = [first + (takeover - first) * n / count for n in range(count)]
    ending = [takeover * share for share in FEWEST_FREE_STEPS]
    return [round(level, LEVEL_DIGITS) for level in (*descent, *ending, 0.0)]


def steer(video: Tensor, source: Tensor, pull: Pull) -> None:
    if pull.whole:
        video.lerp_(source, pull.whole)
    if pull.coarse:
        size, difference = video.shape[3:], (source - video).flatten(0, 1)
        coarse = functional.avg_pool2d(difference, 2, ceil_mode=True)
        smooth = functional.interpolate(coarse, size, mode="bilinear")
        video.add_(smooth.view(video.shape), alpha=pull.coarse)
