"""The local path inside attention: each latent attends to a band of its neighbours."""

import math
from dataclasses import dataclass

NARROW = 5  # latents: a query's own, and two on each side
AHEAD = 1 / 4  # of a wider band; a centred one leaves the direction of motion in doubt


@dataclass(frozen=True)
class Band:
    window: int  # the latents of a native clip
    wide: int  # the latents in the band of a head for which NARROW is too few
    fusion: float = 0.0  # c(t) of Eq. 9: how much the reference counts

    @property
    def narrow(self) -> int:
        return min(NARROW, self.wide)


def band_around(slot: int, width: int, length: int) -> range:
    """It keeps its width at the ends of a pass of `length`."""
    width = min(width, length)
    ahead = max(min(NARROW, width) // 2, math.ceil((width - 1) * AHEAD))
    stop = min(max(slot + ahead + 1, width), length)
    return range(stop - width, stop)
