"""What each latent of a pass attends to: a band of neighbours, and anchors from further off.

The band is the paper's local path and the anchors are its global path, both inside attention.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from .passes import Pass, evenly_spaced

EARLY_BLOCKS = 0.4  # this share of the blocks decides motion, which anchors would slow down
EARLY_ANCHORS = 0.34  # so those blocks get this share of the anchors
GIVEN_FROM = 0.5  # in the blocks before, a given frame would hold the subject to its pose
AHEAD = 1 / 3  # of a band's neighbours; a centred band leaves the direction of motion in doubt
REPEATS = 2  # an anchor is this many of the keys, which weighs it without a mask


@dataclass(frozen=True)
class Band:
    """In latents."""

    window: int  # no key is further from a query than the ends of a window are from each other
    keys: int  # for each query, anchors included
    anchors: int
    group: int  # neighbouring queries that share their keys
    piece: int  # how many go through a block at once; it changes memory, and not the result
    causal: bool

    def with_anchors(self, share: float) -> Self:
        """A group keeps at least one neighbour on each side, or its motion would jump."""
        most = max(self.keys - self.group - 2, 0)
        return replace(self, anchors=min(round(share * self.keys), most))


@dataclass(frozen=True)
class Key:
    """A slot, and how far after a group's first query it appears to be."""

    slot: int
    distance: int


@dataclass(frozen=True)
class Group:
    queries: range  # slots
    band: Sequence[Key]
    anchors: Sequence[Key]
    place: int  # where the first query would be in a native clip, for text and references

    @property
    def keys(self) -> list[Key]:
        return [*self.band, *self.anchors]


def groups(call: Pass, band: Band, block: int, blocks: int) -> list[Group]:
    """Every slot of `call` is a query of one group."""
    depth = (block + 0.5) / blocks
    count = round(band.anchors * EARLY_ANCHORS) if depth < EARLY_BLOCKS else band.anchors
    with_given = depth > GIVEN_FROM or block == blocks - 1
    pattern = _Pattern(call, band, count, with_given)
    run = pattern.run
    edges = [*run[:: band.group], run.stop]
    found = [pattern.inside(range(start, stop)) for start, stop in pairwise(edges)]
    return found + [pattern.outside(slot) for slot in range(len(call.latents)) if slot not in run]


def opening(slots: Sequence[int], band: Band) -> list[Key]:
    """What text and references attend to: the first of their `slots`, as a native clip."""
    return [Key(slot, place) for place, slot in enumerate(slots[: band.window])]


def _lone(given: set[int]) -> set[int]:
    """A stretch of given latents may be a control video, which does not show the subject."""
    return {latent for latent in given if given.isdisjoint((latent - 1, latent + 1))}


class _Pattern:
    """The groups of one block."""

    def __init__(self, call: Pass, band: Band, anchors: int, with_given: bool) -> None:
        self.call, self.band = call, band
        # A causal latent 0 is outside a loop's ring. It shows the same moment as the last one.
        self.run = call.run[1:] if call.ring and band.causal else call.run
        self.whole = len(call.latents) <= band.window and not (call.ring or call.cast)
        self.anchors = 0 if self.whole else anchors
        self.distinct = math.ceil(anchors / REPEATS)
        self.given = call.given if with_given else ()
        self.keyframes = _lone({call.latents[slot] for slot in call.given}) - {0}
        pool = call.shared or (with_given and call.cast) or call.run
        self.spread = [
            *evenly_spaced(self.given, self.distinct // 2),
            *(slot for slot in evenly_spaced(pool, self.distinct) if slot not in call.given),
        ]

    def inside(self, queries: range) -> Group:
        first = queries.start
        if self.whole:
            everything = [Key(slot, slot - first) for slot in range(len(self.call.latents))]
            return Group(queries, everything, [], first)
        count = 0 if self._holds_a_keyframe(queries) else self.anchors
        band = self._neighbours(queries, self.band.keys - count)
        near = {key.slot for key in band}
        far = [slot for slot in self._candidates(queries) if slot not in near][: self.distinct]
        anchors = [Key(slot, self._in_reach(slot - first, len(queries))) for slot in far]
        anchors = (anchors * REPEATS)[:count]
        return Group(queries, band, anchors, min(first, self.band.window - len(queries)))

    def outside(self, slot: int) -> Group:
        """An anchor that is apart from the run has only the other anchors for company."""
        if self.whole:
            return self.inside(range(slot, slot + 1))
        if self.call.ring:
            start = [Key(other, other) for other in range(min(self.band.keys, self.run.stop))]
            return Group(range(slot, slot + 1), start, [], 0)
        apart = set(self.spread).difference(self.run)
        company = apart.union(self.call.shared, self.call.cast) - {slot}
        others = sorted(company)[: self.band.keys - 1]
        anchors = [Key(other, self._in_reach(other - slot, 1)) for other in others]
        place = min(slot, self.band.window - 1)
        return Group(range(slot, slot + 1), [Key(slot, 0)], anchors, place)

    def _holds_a_keyframe(self, queries: range) -> bool:
        """Anchors would pull it towards other pictures."""
        return any(self.call.latents[slot] in self.keyframes for slot in queries)

    def _neighbours(self, queries: range, keys: int) -> list[Key]:
        """A band keeps its width at the ends of a run, and goes on round a ring."""
        run, first = self.run, queries.start
        width = min(max(keys, len(queries)), len(run))
        spare = width - len(queries)
        start = first - (spare - math.ceil(spare * AHEAD))
        if not self.call.ring:
            start = min(max(start, run.start), run.stop - width)
        times = range(start, start + width)
        return [Key(run[(time - run.start) % len(run)], time - first) for time in times]

    def _candidates(self, queries: range) -> list[int]:
        """The given frames on either side come first, since nothing knows the subject better."""
        given = self.given
        after = bisect_left(given, queries.start)
        return list(dict.fromkeys([*given[max(after - 1, 0) : after + 1], *self.spread]))

    def _in_reach(self, distance: int, queries: int) -> int:
        """An anchor further off than the model was trained on is moved to the edge of its reach."""
        if self.call.ring:
            half = len(self.run) // 2
            distance = (distance + half) % len(self.run) - half
        return min(max(distance, queries - self.band.window), self.band.window - 1)
