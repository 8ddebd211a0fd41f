"""Which latents each model call sees, and how much its answer counts. Plain data, no tensors."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from .timeline import Part, shots


@dataclass(frozen=True)
class Call:
    """One pass of the model. A latent of weight 0 is context: its output is dropped."""

    latents: tuple[int, ...]
    weights: tuple[float, ...]
    part: int = 0  # which part of the timeline supplies the prompt

    @property
    def counted(self) -> list[int]:
        return [i for i, weight in zip(self.latents, self.weights, strict=True) if weight]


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
    def stride(self) -> int:
        free = self.window - max(self.overlap, self.lead_in, self.loop)
        return max(1, free // self.grid) * self.grid

    @property
    def period(self) -> int:
        """A loop's length. A causal latent 0 shows the same moment as the last frame."""
        return self.length - self.causal


def shares(
    indices: Sequence[Sequence[int]], weights: Sequence[Sequence[float]]
) -> list[list[float]]:
    """Each call's weights, scaled so that every index's sum to 1: the denominator of Eq. 5."""
    totals: defaultdict[int, float] = defaultdict(float)
    rows = [list(zip(*row, strict=True)) for row in zip(indices, weights, strict=True)]
    for row in rows:
        for index, weight in row:
            totals[index] += weight
    return [[weight and weight / totals[index] for index, weight in row] for row in rows]


def _normalised(calls: Sequence[Call]) -> list[Call]:
    rows = shares([call.latents for call in calls], [call.weights for call in calls])
    return [replace(call, weights=tuple(row)) for call, row in zip(calls, rows, strict=True)]


def _prompted(calls: Sequence[Call], share: dict[int, float], part: int) -> Iterator[Call]:
    """The calls that count for one part, weighted by that part's share of each latent."""
    for call in _normalised(calls):
        pairs = zip(call.latents, call.weights, strict=True)
        weights = tuple(weight * share.get(latent, 0.0) for latent, weight in pairs)
        if any(weights):
            yield Call(call.latents, weights, part)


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


def _window(geometry: Geometry, start: int, bounds: range, shot: range) -> Call:
    span = range(start, min(start + geometry.window, bounds.stop))
    dropped = int(geometry.lead_in and start > 0)
    size = len(span) - dropped
    weights = [min(slot + 1, size - slot) if geometry.weighted else 1 for slot in range(size)]
    # A shot's first latent is its own lead-in, since the one before it is across a cut.
    latents = [max(i, shot.start) if i < geometry.length else i - geometry.period for i in span]
    return Call(tuple(latents), (0.0,) * dropped + tuple(weights))


def _stretches(latents: Sequence[int], gap: int) -> list[range]:
    """Sorted `latents` as ranges, split where more than `gap` lies between two."""
    edges = [i for i in range(1, len(latents)) if latents[i] - latents[i - 1] > gap]
    return [range(latents[a], latents[b - 1] + 1) for a, b in pairwise([0, *edges, len(latents)])]


def windows(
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
        bounds = range(shot.start - (geometry.lead_in and shot.start > 0), shot.stop)
        if geometry.loop and part.latents.stop == geometry.length:
            # The last window is centred on the join, which no other window can see.
            reach = min(
                geometry.length + geometry.window // 2, geometry.period + parts[0].shot.stop
            )
            bounds = range(bounds.start, reach)
            if geometry.causal not in kept:  # under another prompt, it counts only at the join
                share.setdefault(int(geometry.causal), 1.0)
        needed = sorted(i for i in part.shares() if geometry.loop or i not in kept)
        starts = []
        for stretch in _stretches(needed, geometry.window) if needed else []:
            # A crossfade already reaches into the neighbour, so it counts toward the margin.
            start = min(max(stretch.start, part.latents.start) - margin, stretch.start - 1)
            stop = max(min(stretch.stop, part.latents.stop) + margin, stretch.stop)
            if stretch.stop == geometry.length:
                stop = bounds.stop
            wanted = range(max(start, bounds.start), min(stop, bounds.stop))
            starts += _starts(geometry, wanted, bounds)
        own = [_window(geometry, start, bounds, shot) for start in dict.fromkeys(starts)]
        calls += _prompted(own, share, index)
    return _normalised(calls)


def strided_clips(geometry: Geometry, shot: range) -> list[Call]:
    """Eq. 6 as printed. Unless N divides the length, the clips differ in length."""
    count = math.ceil(len(shot) / geometry.window)
    return [Call(tuple(shot[n::count]), (1.0,) * len(shot[n::count])) for n in range(count)]


def spread_clips(geometry: Geometry, shot: range) -> list[Call]:
    """Eq. 6 with every clip one window long: clip n takes the n-th latent of each equal stretch.

    On a causal model each clip leads in with the shot's first latent, which also carries a start
    image to the whole video.
    """
    lead_in = shot[: geometry.causal]
    rest, size = shot[len(lead_in) :], geometry.window - len(lead_in)
    stretches = [rest[len(rest) * k // size : len(rest) * (k + 1) // size] for k in range(size)]
    count = math.ceil(len(rest) / size)
    weights = (float(shot.start == 0),) * len(lead_in) + (1.0,) * size
    return [
        Call((*lead_in, *(stretch[n * len(stretch) // count] for stretch in stretches)), weights)
        for n in range(count)
    ]


def dilated(geometry: Geometry, parts: Sequence[Part], strided: bool) -> list[list[Call]]:
    """The clips of each shot that is longer than a window."""
    clips = strided_clips if strided else spread_clips
    return [clips(geometry, shot) for shot in shots(parts) if len(shot) > geometry.window]


def under_each_prompt(clips: Sequence[Call], parts: Sequence[Part]) -> list[Call]:
    """The global path (Eq. 7): every clip under every prompt, counted where that prompt holds."""
    calls = [call for n, part in enumerate(parts) for call in _prompted(clips, part.shares(), n)]
    return _normalised(calls)


def a_few(clips: Sequence[Call], parts: Sequence[Part]) -> list[Call]:
    """Enough of a shot's clips for a correction: about two of their latents in every window.

    Each runs under every prompt of the shot, so more prompts get fewer clips.
    """
    prompts = sum(clips[0].latents[0] in part.shot for part in parts)
    count = max(1, round(len(clips) / 5 / prompts))
    return [clips[(2 * n + 1) * len(clips) // (2 * count)] for n in range(count)]
