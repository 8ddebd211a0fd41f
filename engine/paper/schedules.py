"""Weights as functions of the noise level t/T, which falls from 1 to 0 during sampling."""

import math

LEVEL_DIGITS = 6  # so that float32's 0.9 counts as the 0.9 that a user typed
LEVEL_ROUNDING = 6e-4  # discrete models round a level to 1/999, and some solvers nudge it


def cosine(level: float, exponent: float) -> float:
    """The curve of Eq. 9 and 10: 1 in pure noise, 0 at the end."""
    return (0.5 * (1 + math.cos(math.pi * (1 - level)))) ** exponent
