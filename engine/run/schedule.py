"""Checking a schedule of sigmas, and finding its steps."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import comfy.samplers

from ..plan.errors import InputError, Origin

NEARLY_EQUAL = 1e-5  # noise levels this close make a step that does nothing
HIGH_NOISE = 0.9  # a large shift crowds the levels above this
NEARLY_PURE = 0.99
MOST_STEPS = 30  # in a schedule that is inferred from its first steps
SIGMAS = Origin("sigmas")
REMEDY = (
    "A scheduler that shifts by the latent's size, such as LTXVScheduler, does that to a long "
    "video. Give the scheduler a latent that is one window long, or no latent."
)


def unpadded(sigmas: Sequence[float]) -> slice:
    """Some samplers put a zero before the schedule or another after it, as a signal to ComfyUI."""
    start = 1 if len(sigmas) > 2 and sigmas[0] == 0 else 0
    stop = len(sigmas)
    while stop - start > 2 and sigmas[stop - 1] == sigmas[stop - 2] == 0:
        stop -= 1
    return slice(start, stop)


def remaining(model_sampling: Any, sigmas: Sequence[float]) -> list[float]:
    """How a schedule that stops short would go on at the same pace, if it is a `simple` one."""
    first, *_, last = sigmas
    if not 0 < last < first:
        return [0.0] if last else []
    table = model_sampling.sigmas
    covered = int(((table <= first) & (table > last)).sum()) / len(table)
    steps = min(round((len(sigmas) - 1) / max(covered, 1 / len(table))), MOST_STEPS)
    whole = comfy.samplers.simple_scheduler(model_sampling, steps).tolist()
    return [sigma for sigma in whole if sigma < last * (1 - NEARLY_EQUAL)]


def require_finite(sigmas: Sequence[float]) -> None:
    if bad := [sigma for sigma in sigmas if not math.isfinite(sigma)]:
        raise InputError(f"{len(bad)} of the {len(sigmas)} sigmas are {bad[0]}. {REMEDY}", SIGMAS)


def require_progress(levels: Sequence[float]) -> None:
    """Such a schedule wastes its steps in pure noise, and makes the video in a leap or two."""
    idle = sum(a > HIGH_NOISE and abs(a - b) < NEARLY_EQUAL for a, b in pairwise(levels))
    leaps = len(levels) > 3 and levels[-1] == 0 and min(levels[:-1]) > NEARLY_PURE
    if idle > 1 or leaps:
        listed = ", ".join(f"{level:g}" for level in levels[:4])
        raise InputError(f"The schedule's sigmas are nearly equal ({listed}, …). {REMEDY}", SIGMAS)
