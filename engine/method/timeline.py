"""Prompts over time: the spans that users give, and the parts that they cut the video into."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .timebase import Timebase


@dataclass(frozen=True)
class Span:
    """When a prompt applies, in seconds."""

    start: float
    end: float  # math.inf: until the video ends
    fps: float
    fade: float = 0.0  # the length of the crossfade at each end
    cut: bool = False  # a new shot begins at `start`

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError(
                f"A prompt span ends at {self.end:g} s, which is not after its start at "
                f"{self.start:g} s. Raise end_seconds, or set it to 0 for the end of the video."
            )

    def latents(self, timebase: Timebase, length: int) -> range:
        frames = timebase.frames(length)
        start, stop = (min(time * self.fps, frames) for time in (self.start, self.end))
        return range(timebase.nearest_boundary(start), timebase.nearest_boundary(stop))


@dataclass(frozen=True)
class Part:
    """A stretch of latents throughout which the same spans apply."""

    latents: range
    shot: range  # the latents between the cuts on either side
    spans: frozenset[Span] = frozenset()
    fade_in: float = 0.0  # in latents, centred on the edge
    fade_out: float = 0.0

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


def split(spans: Collection[Span], timebase: Timebase, length: int) -> list[Part]:
    """The video cut at every span's edges. With no spans, it is one part."""
    ranges = {span: span.latents(timebase, length) for span in spans}
    fades = dict.fromkeys((0, length), 0.0)
    for span, latents in ranges.items():
        if not latents:
            raise ValueError(_unused(span, timebase, length))
        for edge in (latents.start, latents.stop):
            fade = span.fade * span.fps / timebase.frames_per_latent
            fades[edge] = max(fades.get(edge, 0.0), fade)
    cuts = sorted({0, length} | {latents.start for span, latents in ranges.items() if span.cut})
    fades |= dict.fromkeys(cuts, 0.0)
    return [
        Part(
            range(start, stop),
            next(range(a, b) for a, b in pairwise(cuts) if start < b),
            frozenset(span for span, latents in ranges.items() if start in latents),
            fades[start],
            fades[stop],
        )
        for start, stop in pairwise(sorted(fades))
    ]


def _unused(span: Span, timebase: Timebase, length: int) -> str:
    duration, latent = timebase.frames(length) / span.fps, timebase.frames_per_latent / span.fps
    if span.start > duration - latent:
        return (
            f"A prompt starts at {span.start:g} s, but the video ends at {duration:.2f} s "
            f"({timebase.frames(length)} frames at {span.fps:g} fps). Make the video longer, "
            "move the prompt, or check fps."
        )
    return (
        f"The prompt from {span.start:g} s to {span.end:g} s is shorter than one latent "
        f"({latent:.2f} s), so it would be lost. Make it longer."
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
