"""The local path: overlapping windows (Eq. 3-5). Plain data, no tensors."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from .calls import Call, normalised, prompted
from .timeline import Part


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


def _starts(geometry: Geometry, wanted: range, bounds: range) -> list[int]:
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


def _window(geometry: Geometry, start: int, bounds: range, part: Part) -> Call:
    shot = part.shot
    span = range(start, min(start + geometry.window, bounds.stop))
    native_start = shot.start if part.opened else 0
    dropped = 1 if geometry.lead_in and start > native_start else 0
    size = len(span) - dropped
    weights = [min(slot + 1, size - slot) if geometry.weighted else 1 for slot in range(size)]
    # A shot's first latent is its own lead-in, since the one before it is across a cut.
    latents = [geometry.wrapped(max(i, shot.start)) for i in span]
    return Call(tuple(latents), (0.0,) * dropped + tuple(weights))


def stretches(latents: Sequence[int], gap: int) -> list[range]:
    """Sorted `latents` as ranges, split where more than `gap` lies between two."""
    edges = [i for i in range(1, len(latents)) if latents[i] - latents[i - 1] > gap]
    return [range(latents[a], latents[b - 1] + 1) for a, b in pairwise([0, *edges, len(latents)])]


def overlapping(
    geometry: Geometry, parts: Sequence[Part], kept: Collection[int] = (), extra_overlap: int = 0
) -> list[Call]:
    """The local path (Eq. 3-5). Weights sum to 1 on every latent that is not `kept`.

    Each part of the timeline has windows of its own, which reach into its neighbours for
    context. So a call has one prompt, and only a transition costs extra calls.
    """
    margin = geometry.window - geometry.stride
    geometry = replace(geometry, overlap=geometry.overlap + extra_overlap)
    calls: list[Call] = []
    for index, part in enumerate(parts):
        share = {i: weight for i, weight in part.shares().items() if i not in kept}
        shot = part.shot
        leads_in = geometry.lead_in and shot.start > 0 and not part.opened
        bounds = range(shot.start - 1 if leads_in else shot.start, shot.stop)
        if geometry.loop and part.latents.stop == geometry.length:
            # The last window is centred on the join, which no other window can see.
            centred = geometry.length + geometry.window // 2
            first_cut = geometry.period + parts[0].shot.stop
            bounds = range(bounds.start, min(centred, first_cut))
            if geometry.head not in kept:  # under another prompt, it counts only at the join
                share.setdefault(geometry.head, 1.0)
        needed = sorted(i for i in part.shares() if geometry.loop or i not in kept)
        starts = []
        for stretch in stretches(needed, geometry.window) if needed else []:
            # A crossfade already reaches into the neighbour, so it counts toward the margin.
            start = min(max(stretch.start, part.latents.start) - margin, stretch.start - 1)
            stop = max(min(stretch.stop, part.latents.stop) + margin, stretch.stop)
            if stretch.stop == geometry.length:
                stop = bounds.stop
            wanted = range(max(start, bounds.start), min(stop, bounds.stop))
            starts += _starts(geometry, wanted, bounds)
        own = [_window(geometry, start, bounds, part) for start in dict.fromkeys(starts)]
        calls += prompted(own, share, index)
    return normalised(calls)
