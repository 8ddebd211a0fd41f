"""The global path inside attention: short clips that show the video its subject.

A reference clip is sampled before the video, and is no part of it. It lies where the video has a
given frame, so that it gets that picture as any other call would.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..paper.calls import Call
from ..paper.weighted_windows import Geometry
from .parts import Part, shares_by_latent
from .timebase import Timebase
from .windows import stretches

CLIP_SHARE = 0.4  # of a window; a whole one would cost as much as the bands save
FEWEST_LATENTS = 9  # with fewer, no latent is far from the others


@dataclass(frozen=True)
class Hold:
    """How one reference clip acts on the slots of one pass."""

    clip: Call
    weights: tuple[float, ...]
    reprompted: tuple[float, ...]  # each slot's share of prompts other than the clip's


@dataclass(frozen=True)
class _Place:
    time: int  # the latent at which this clip alone counts
    clip: Call


class References:
    """The clips of a video, and which of them holds each latent."""

    def __init__(
        self,
        geometry: Geometry,
        timebase: Timebase,
        parts: Sequence[Part],
        given: Collection[int],
        finished: Collection[int],
    ) -> None:
        """`finished` latents are in a clip as they are, and need no sampling."""
        self.geometry, self.parts, self.finished = geometry, parts, finished
        self.given, self.prompts = sorted(given), shares_by_latent(parts)
        wanted = max(round(CLIP_SHARE * geometry.window), FEWEST_LATENTS)
        self.clip_length = min(timebase.latents(timebase.frames(wanted)), geometry.window)
        self.places: dict[range, list[_Place]] = {}
        casts = {part.cast for part in parts}
        openings = [next(group) for _, group in groupby(parts, lambda part: part.shot)]
        borrowed = {p.shot: p.cast for p in openings if p.cast and not self._given_in(p.shot)}
        # A short shot's clip runs on into those that keep its cast, or no head would look far.
        self.room = {part.shot: part.shot.stop for part in openings}
        for shot, cast in borrowed.items():
            if self.room[cast] == shot.start:
                self.room[cast] = shot.stop
        for shot in self.room:
            if shot in borrowed:
                self.places[shot] = self.places[borrowed[shot]][-1:]
            elif len(shot) > geometry.window or shot in casts:
                self.places[shot] = self._places_in(shot)

    def holds(self, latents: Sequence[int]) -> tuple[Hold, ...]:
        weights: defaultdict[Call, list[float]] = defaultdict(lambda: [0.0] * len(latents))
        for slot, latent in enumerate(latents):
            for clip, weight in self._clips_at(latent):
                weights[clip][slot] += weight
        return tuple(
            Hold(clip, tuple(row), tuple(self._reprompted(latent, clip) for latent in latents))
            for clip, row in weights.items()
            if any(row)
        )

    def _clips_at(self, latent: int) -> list[tuple[Call, float]]:
        """Between two given frames, one's clip fades into the other's."""
        shot = self._part_at(latent).shot
        places = self.places.get(shot, [])
        if len(places) > 1 and self.geometry.loop and len(shot) == self.geometry.length:
            first, last, period = places[0], places[-1], self.geometry.period
            places = [
                _Place(last.time - period, last.clip),
                *places,
                _Place(first.time + period, first.clip),
            ]
        after = bisect_right(places, latent, key=lambda place: place.time)
        if not 0 < after < len(places):
            return [(place.clip, 1.0) for place in (places[-1:] if after else places[:1])]
        earlier, later = places[after - 1 : after + 1]
        share = (latent - earlier.time) / (later.time - earlier.time)
        return [(earlier.clip, 1 - share), (later.clip, share)]

    def _reprompted(self, latent: int, clip: Call) -> float:
        shares = self.prompts[latent]
        return 1 - shares.get(clip.part, 0.0) / sum(shares.values())

    def _places_in(self, shot: range) -> list[_Place]:
        """At most one a window, which bounds their cost."""
        places: list[_Place] = []
        for time, stop in self._given_edges(shot):
            if not places or time - places[-1].time >= self.geometry.window:
                places.append(_Place(time, self._clip(time, stop, shot)))
        return places or [_Place(shot.start, self._clip(shot.start, shot.start, shot))]

    def _given_edges(self, shot: range) -> Iterator[tuple[int, int]]:
        """Each given latent beside a new one, and the end of a clip that has many given ones."""
        given = self._given_in(shot)
        for stretch in stretches(given, 1) if given else ():
            if stretch.start > shot.start:
                yield stretch.start, min(stretch.start + self.clip_length, stretch.stop)
            if stretch.stop < shot.stop:
                yield stretch[-1], stretch.stop

    def _clip(self, time: int, stop: int, shot: range) -> Call:
        grid = self.geometry.grid
        start = max(math.ceil((stop - self.clip_length) / grid) * grid, shot.start)
        latents = range(start, min(start + self.clip_length, self.room[shot]))
        weights = tuple(float(latent not in self.finished) for latent in latents)
        return Call(tuple(latents), weights, self._part_index(time))

    def _given_in(self, shot: range) -> list[int]:
        start, stop = (bisect_right(self.given, edge - 1) for edge in (shot.start, shot.stop))
        return self.given[start:stop]

    def _part_index(self, latent: int) -> int:
        return bisect_right(self.parts, latent, key=lambda part: part.latents.start) - 1

    def _part_at(self, latent: int) -> Part:
        return self.parts[self._part_index(latent)]
