"""The global path: dilated clips that span the video (Eq. 6-7)."""

import math

from .calls import Call
from .weighted_windows import Geometry


def strided_clips(geometry: Geometry, shot: range) -> list[Call]:
    """Eq. 6 as printed. Unless N divides the length, the clips differ in length."""
    count = math.ceil(len(shot) / geometry.window)
    return [Call(tuple(shot[n::count]), (1.0,) * len(shot[n::count])) for n in range(count)]


def spread_clips(geometry: Geometry, shot: range) -> list[Call]:
    """Eq. 6 with every clip one window long: clip n takes the n-th latent of each equal stretch.

    On a causal model each clip leads in with the shot's first latent, which also carries a start
    image to the whole video.
    """
    lead_in = shot[: geometry.head]
    rest, size = shot[len(lead_in) :], geometry.window - len(lead_in)
    stretches = [rest[len(rest) * k // size : len(rest) * (k + 1) // size] for k in range(size)]
    count = math.ceil(len(rest) / size)
    lead_in_weight = 1.0 if shot.start == 0 else 0.0
    weights = (lead_in_weight,) * len(lead_in) + (1.0,) * size
    return [
        Call((*lead_in, *(stretch[n * len(stretch) // count] for stretch in stretches)), weights)
        for n in range(count)
    ]
