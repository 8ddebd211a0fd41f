"""Overlapping windows for each part of the timeline."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from ..paper.calls import Call, normalised, prompted
from ..paper.weighted_windows import Geometry, window_starts, window_weights
from .parts import Part


def _window(geometry: Geometry, start: int, bounds: range, part: Part) -> Call:
    shot = part.shot
    span = range(start, min(start + geometry.window, bounds.stop))
    native_start = shot.start if part.opened else 0
    dropped = 1 if geometry.lead_in and start > native_start else 0
    weights = window_weights(geometry, len(span) - dropped)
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
            starts += window_starts(geometry, wanted, bounds)
        own = [_window(geometry, start, bounds, part) for start in dict.fromkeys(starts)]
        calls += prompted(own, share, index)
    return normalised(calls)
