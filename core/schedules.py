"""Weights as functions of the noise level t/T, which falls from 1 to 0 during sampling."""

import math


def cosine(level: float, exponent: float) -> float:
    """The curve of Eq. 9 and 10: 1 in pure noise, 0 at the end."""
    return (0.5 * (1 + math.cos(math.pi * (1 - level)))) ** exponent
