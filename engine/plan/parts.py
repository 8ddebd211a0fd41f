"""Prompts over time: the spans that users give, and the parts that they cut the video into."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from .errors import NOWHERE, InputError, Origin
from .timebase import Timebase
from .timecodes import Time


@dataclass(frozen=True)
class Span:
    """When a prompt applies."""

    start: Time
    end: Time
    fps: float = 0.0  # 0: the video's own
    fade: float = 0.0  # the seconds of the crossfade at each end
    cut: bool = False  # a new shot begins at `start`
    keeps_cast: bool = False  # that shot attends to the subject of the one before
    origin: Origin = field(default=NOWHERE, compare=False)

    def __post_init__(self) -> None:
        if self.fps or not (self.start.frames or self.end.frames):
            self.frames(self.fps or 1, total=1)

    def frames(self, fps: float, total: int) -> tuple[float, float]:
        """Where it starts and ends, in a video of `total` frames."""
        rate = self.fps or fps
        start, end = self.start.at(rate, total), self.end.at(rate, total)
        if end <= start:
            raise InputError(
                f"A prompt span ends at {end:g} s, which is not after its start at {start:g} s. "
                "Raise end_seconds, or set it to 0 for the end of the video. On a timeline that "
                "mixes frames and seconds, put the lines in order, or set fps.",
                self.origin,
            )
        return start * rate, end * rate


@dataclass(frozen=True)
class Part:
    """A stretch of latents throughout which the same spans apply."""

    latents: range
    shot: range  # the latents between the cuts on either side
    spans: frozenset[Span] = frozenset()
    fade_in: float = 0.0  # in latents, centred on the edge
    fade_out: float = 0.0
    cast: range | None = None  # the earlier shot whose subject this one keeps
    opened: bool = False  # the shot's first latent is a single frame, as a clip's is

    def shares(self) -> dict[int, float]:
        """This part's weight at each latent that it reaches."""
        start, stop = self.latents.start, self.latents.stop
        first = max(self.shot.start, start - math.ceil(self.fade_in / 2))
        last = min(self.shot.stop, stop + math.ceil(self.fade_out / 2))
        weights = {
            i: min(_ramp(i + 0.5 - start, self.fade_in), _ramp(stop - i - 0.5, self.fade_out))
            for i in range(first, last)
        }
        return {i: weight for i, weight in weights.items() if weight > 0}


def _ramp(inside: float, fade: float) -> float:
    return min(1.0, 0.5 + inside / max(fade, 1.0))


def split(
    spans: Collection[Span], timebase: Timebase, length: int, fps: float = 1.0, padding: int = 0
) -> list[Part]:
    """The video cut at every span's edges. With no spans, it is one part."""
    ranges = _latents(spans, timebase, length, fps, padding)
    fades = dict.fromkeys((0, length), 0.0)
    opening: defaultdict[int, list[Span]] = defaultdict(list)
    for span, latents in ranges.items():
        opening[latents.start].append(span)
        for edge in (latents.start, latents.stop):
            fade = span.fade * (span.fps or fps) / timebase.frames_per_latent
            fades[edge] = max(fades.get(edge, 0.0), fade)
    cuts = sorted({0, length} | {latents.start for span, latents in ranges.items() if span.cut})
    fades |= dict.fromkeys(cuts, 0.0)
    casts = _casts(cuts, {ranges[span].start for span in spans if span.cut and span.keeps_cast})
    parts, running = [], frozenset[Span]()
    for start, stop in pairwise(sorted(fades)):
        running = frozenset(span for span in (*running, *opening[start]) if start in ranges[span])
        next_cut = bisect_right(cuts, start)
        shot = range(cuts[next_cut - 1], cuts[next_cut])
        edges = fades[start], fades[stop]
        parts.append(Part(range(start, stop), shot, running, *edges, casts.get(shot)))
    return parts


def _casts(cuts: Sequence[int], keeping: Collection[int]) -> dict[range, range]:
    """For each shot whose start is in `keeping`, the shot in which its cast first appeared."""
    casts: dict[range, range] = {}
    for earlier, shot in pairwise(range(*edges) for edges in pairwise(cuts)):
        if shot.start in keeping:
            casts[shot] = casts.get(earlier, earlier)
    return casts


def cut_latent(frame: float, timebase: Timebase, length: int) -> int:
    """Where a shot can begin: only at the start of the VAE's pattern."""
    grid, nearest = timebase.grid, timebase.nearest_boundary(frame)
    return min(round(nearest / grid), (length - 1) // grid) * grid


def _latents(
    spans: Collection[Span], timebase: Timebase, length: int, fps: float, padding: int
) -> dict[Span, range]:
    total = timebase.frames(length)
    frames = {span: span.frames(fps, total) for span in spans}
    starts = {start for start, _ in frames.values() if start < total}
    cuts = {frames[span][0] for span in spans if span.cut} & starts

    def edge(frame: float) -> int:
        """A prompt that starts within the last latent gets that latent."""
        if frame in cuts:
            return cut_latent(frame, timebase, length)
        nearest = timebase.nearest_boundary(min(frame, total))
        return min(nearest, length - 1) if frame in starts else nearest

    ranges = {span: range(*map(edge, edges)) for span, edges in frames.items()}
    if unused := [span for span, latents in ranges.items() if not latents]:
        span = min(unused, key=frames.__getitem__)
        message = _unused(*frames[span], span.fps or fps, timebase, total - padding)
        raise InputError(message, span.origin)
    return ranges


def _unused(start: float, end: float, fps: float, timebase: Timebase, total: int) -> str:
    if start >= total:
        return (
            f"A prompt starts at {start / fps:g} s, but the video ends at {total / fps:.2f} s "
            f"({total} frames at {fps:g} fps). Make the video longer, move the prompt, or "
            "check fps."
        )
    return (
        f"The prompt from {start / fps:g} s to {end / fps:g} s is shorter than one latent "
        f"({timebase.frames_per_latent / fps:.2f} s), so it would be lost. Make it longer."
    )


def shots(parts: Sequence[Part]) -> list[range]:
    return list(dict.fromkeys(part.shot for part in parts))


def shares_by_latent(parts: Sequence[Part]) -> list[dict[int, float]]:
    """For each latent, the index of every part that reaches it, and that part's weight."""
    found: list[dict[int, float]] = [{} for _ in range(parts[-1].latents.stop)]
    for index, part in enumerate(parts):
        for latent, share in part.shares().items():
            found[latent][index] = share
    return found
