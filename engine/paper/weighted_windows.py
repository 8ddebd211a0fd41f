"""The local path: overlapping windows (Eq. 3-5). Plain data, no tensors."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    """The video and its windows, in latents."""

    length: int
    window: int  # U
    overlap: int  # U - s
    causal: bool = False  # latent 0 is a single frame, and the model expects it in slot 0
    lead_in: bool = False  # drop slot 0 of windows that start elsewhere
    even: bool = False  # spread the windows evenly, instead of aligning only the last
    weighted: bool = True  # Eq. 5, or else Eq. 4
    loop: bool = False
    grid: int = 1

    @property
    def min_overlap(self) -> int:
        """Another window must supply a dropped lead-in, and one must hold both ends of a loop."""
        return 1 if self.lead_in or self.loop else 0

    @property
    def head(self) -> int:
        """The latents of a single frame at a clip's start. A loop's ring begins after them."""
        return 1 if self.causal else 0

    @property
    def stride(self) -> int:
        free = self.window - max(self.overlap, self.min_overlap)
        return max(1, free // self.grid) * self.grid

    @property
    def period(self) -> int:
        """A loop's length. A causal latent 0 shows the same moment as the last frame."""
        return self.length - self.head

    def wrapped(self, time: int) -> int:
        """The latent at a `time` that may lie past a loop's join."""
        return time if time < self.length else time - self.period


def window_starts(geometry: Geometry, wanted: range, bounds: range) -> list[int]:
    """Eq. 3: where windows start in order to cover `wanted` without leaving `bounds`."""
    window, grid = geometry.window, geometry.grid
    spare = max(0, window - len(wanted)) // 2
    latest = max(bounds.start, bounds.stop - window)
    first = min(max(wanted.start - spare, bounds.start), latest) // grid * grid
    last = max(first, math.ceil(min(wanted.stop - window, latest) / grid) * grid)
    steps = math.ceil((last - first) / geometry.stride)
    if geometry.even:
        return [first + (last - first) // grid * n // steps * grid for n in range(steps)] + [last]
    return [first + n * geometry.stride for n in range(steps)] + [last]


def window_weights(geometry: Geometry, size: int) -> list[int]:
    """Eq. 5, which counts a window's centre most, or else Eq. 4."""
    return [min(slot + 1, size - slot) if geometry.weighted else 1 for slot in range(size)]
