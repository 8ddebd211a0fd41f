"""Splitting a video into passes: calls of several windows' length, with attention in bands."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from ..paper.calls import Call, normalised
from ..paper.weighted_windows import Geometry
from .parts import Part, shares_by_latent, shots
from .windows import stretches

Mix = tuple[tuple[int, float], ...]  # the parts whose prompts a latent reads, and their shares


@dataclass(frozen=True)
class Pass(Call):
    """A run of consecutive latents, between anchors from elsewhere in its shot."""

    run: range = range(0)  # in slots, as are the rest
    ring: bool = False  # the run is a whole loop, so its end is next to its start
    shared: tuple[int, ...] = ()  # the anchors that every pass of the shot holds
    given: tuple[int, ...] = ()  # the latents that show a given frame
    mixes: tuple[Mix, ...] = ()
    cast: tuple[int, ...] = ()  # anchors from an earlier shot


@dataclass(frozen=True)
class Limits:
    """In latents."""

    longest: int
    margin: int  # context on each side of what a pass generates, and half of an overlap
    shared: int  # anchors that the passes of a shot have in common


@dataclass(frozen=True)
class Splitter:
    geometry: Geometry
    limits: Limits
    parts: Sequence[Part]
    kept: frozenset[int]
    given: Sequence[int]  # sorted
    prompts_share_a_pass: bool

    def passes(self) -> list[Call]:
        """Weights sum to 1 on every latent that is not kept. Only anchors cross a cut."""
        mixes = shares_by_latent(self.parts)
        found: list[Call] = []
        if self.prompts_share_a_pass:
            for shot in shots(self.parts):
                found += self._cover(shot, dict.fromkeys(shot, 1.0), mixes.__getitem__)
        else:
            for index, part in enumerate(self.parts):
                found += self._cover(part.shot, part.shares(), partial(_only, index))
        return normalised(found)

    def _cover(
        self, shot: range, shares: dict[int, float], mix_at: Callable[[int], dict[int, float]]
    ) -> list[Pass]:
        """The passes that generate the latents in `shares`."""
        free = sorted(shares.keys() - self.kept)
        last = self.geometry.length - 1
        if last in shares and last in self.kept and self._redoes_the_join():
            free.append(last)  # it is not generated, but the pass that holds it reaches across
        if not free:
            return []
        # Where there is a given frame, that is what the passes agree with.
        shared = [] if self._given_in(shot) or self._cast(shot) else self._shared(shot)
        wanted = stretches(free, 2 * self.limits.margin)
        splits = [self._runs(stretch, shot, shared) for stretch in wanted]
        if len(splits) == len(splits[0]) == 1 and len(shares) == len(shot):
            shared = []
        return [
            self._pass(run, shot, shared, shares, mix_at)
            for runs in splits
            for run in self._evened(runs, shot, shared)
        ]

    def _redoes_the_join(self) -> bool:
        opening = self.parts[0].shot[self.geometry.head : self.limits.margin + 1]
        return self.geometry.loop and not self.kept.issuperset(opening)

    def _evened(self, runs: Sequence[range], shot: range, shared: Sequence[int]) -> Iterator[range]:
        """Widened until their passes are equally long. On several GPUs, a short one only waits."""

        def size(run: range) -> int:
            return len(run) + sum(i not in run for i in self._anchors(run, shot, shared))

        longest, start, stop = max(map(size, runs)), runs[0].start, runs[-1].stop
        for run in runs:
            while size(run) < longest and run != range(start, stop):
                if run.start > start:
                    run = range(run.start - 1, run.stop)
                else:
                    run = range(start, run.stop + 1)
            yield run

    def _runs(self, wanted: range, shot: range, shared: Sequence[int]) -> list[range]:
        """Overlapping runs for passes of one length. On a loop they reach past the video's ends."""
        geometry, limits = self.geometry, self.limits
        start = max(wanted.start - limits.margin, shot.start)
        stop = min(wanted.stop + limits.margin, shot.stop)
        if self._is_ring(range(start, stop)):
            return [range(start, stop)]
        if geometry.loop and stop == geometry.length:
            stop += min(2 * limits.margin, self.parts[0].shot.stop - geometry.head)
        if stop - start + len(self._cast(shot)) <= limits.longest:
            return [range(start, stop)]
        overlap, longest = 2 * limits.margin, limits.longest - limits.shared
        # The first run can be longer by the anchors that it holds anyway.
        later = start + sum(latent >= start for latent in shared)
        count = max(math.ceil((stop - later - overlap) / (longest - overlap)), 2)
        size = math.ceil((stop - later - overlap) / count) + overlap
        starts = (later + (stop - later - size) * n // (count - 1) for n in range(1, count))
        return [range(start, later + size), *(range(first, first + size) for first in starts)]

    def _is_ring(self, run: range) -> bool:
        geometry = self.geometry
        return geometry.loop and run == range(geometry.length) and len(run) <= self.limits.longest

    def _pass(
        self,
        run: range,
        shot: range,
        shared: Sequence[int],
        shares: dict[int, float],
        mix_at: Callable[[int], dict[int, float]],
    ) -> Pass:
        geometry = self.geometry
        anchors = self._anchors(run, shot, shared)
        while (run.start - bisect_left(anchors, run.start)) % geometry.grid:
            run = range(run.start - 1, run.stop)  # how many frames a slot has depends on its index
        before = anchors[: bisect_left(anchors, run.start)]
        # After a cut a shot's first latent is its own lead-in, as it is in a window.
        after_a_cut = 0 < run.start == shot.start and not self._first_parts[shot].opened
        lead_in = [run.start] if geometry.lead_in and after_a_cut else []
        own = list(map(geometry.wrapped, run))
        after = [latent for latent in anchors if latent >= run.stop]
        latents = (*before, *lead_in, *own, *after)
        weights = [self._weight(time, run, shot, shares) for time in run]
        return Pass(
            latents,
            (0.0,) * len(before + lead_in) + tuple(weights) + (0.0,) * len(after),
            part=min(mix_at(own[0])),
            run=range(len(before), len(latents) - len(after)),
            ring=self._is_ring(run),
            shared=tuple(latents.index(latent) for latent in shared),
            given=tuple(slot for slot, latent in enumerate(latents) if self._is_given(latent)),
            mixes=tuple(tuple(mix_at(latent).items()) for latent in latents),
            cast=tuple(slot for slot, latent in enumerate(before) if latent < shot.start),
        )

    def _weight(self, time: int, run: range, shot: range, shares: dict[int, float]) -> float:
        latent, length = self.geometry.wrapped(time), self.geometry.length
        if latent in self.kept:
            return 0.0
        # Past a loop's join, a pass under the last prompt alone only has a say in one latent.
        past_the_join = time >= length if self.prompts_share_a_pass else time == length
        share = shares.get(latent, 1.0 if past_the_join else 0.0)
        return share * self._ramp(time, run, shot)

    def _is_given(self, latent: int) -> bool:
        position = bisect_left(self.given, latent)
        return position < len(self.given) and self.given[position] == latent

    def _anchors(self, run: range, shot: range, shared: Sequence[int]) -> list[int]:
        """`shared`, and the closest given frame on each side of `run` unless it ends in one."""
        given, found = self.given, []
        first, last = bisect_left(given, run.start), bisect_left(given, run.stop)
        if first > 0 and run.start not in self.kept:
            found.append(given[first - 1])
        if last < len(given) and run.stop - 1 not in self.kept:
            found.append(given[last])
        return sorted({*shared, *self._cast(shot), *(latent for latent in found if latent in shot)})

    def _cast(self, shot: range) -> Sequence[int]:
        """The latents of an earlier shot that show this one its subject."""
        earlier = self._first_parts[shot].cast
        if earlier is None or self._given_in(shot) or not self.limits.shared:
            return ()
        if self.geometry.grid > 1:  # a whole pattern, so that the shot's own keeps its place
            return earlier[: self.geometry.grid]
        return self._given_in(earlier)[-1:] or self._shared(earlier)

    def _given_in(self, shot: range) -> Sequence[int]:
        return self.given[bisect_left(self.given, shot.start) : bisect_left(self.given, shot.stop)]

    def _shared(self, shot: range) -> list[int]:
        """Apart from their neighbours, anchors agree with each other best if of one window."""
        return evenly_spaced(shot[: self.geometry.window], self.limits.shared)

    @cached_property
    def _first_parts(self) -> dict[range, Part]:
        return {part.shot: part for part in reversed(self.parts)}

    def _ramp(self, time: int, run: range, shot: range) -> float:
        """A latent counts for less toward a run's ends, where it has fewer neighbours."""
        if self.geometry.lead_in and time == run.start > shot.start:
            return 0.0
        return float(min(time - run.start + 1, run.stop - time))


def _only(part: int, latent: int) -> dict[int, float]:
    return {part: 1.0}


def evenly_spaced(latents: Sequence[int], count: int, phase: float = 0.0) -> list[int]:
    """One of `latents` from each of `count` equal stretches, `phase` of the way into it."""
    count = min(count, len(latents))
    return [latents[int((n + phase) * len(latents) / count)] for n in range(count)]
