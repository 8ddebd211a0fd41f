"""What each latent of a pass attends to: a band of neighbours, and anchors from further off.

The band is the paper's local path and the anchors are its global path, both inside attention.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from .passes import Pass, spread

EARLY_BLOCKS = 0.4  # this share of the blocks decides motion, which anchors would slow down
EARLY_ANCHORS = 0.34  # so those blocks get this share of the anchors
AHEAD = 0.34  # of a band's neighbours; a centred band leaves the direction of motion in doubt
GOLDEN_RATIO = 0.618034  # steps of this size spread the anchors evenly over any number of blocks


@dataclass(frozen=True)
class Band:
    """In latents."""

    window: int  # no key is further from a query than the ends of a window are from each other
    keys: int  # for each query, anchors included
    anchors: int
    group: int  # neighbouring queries that share their keys
    piece: int  # how many go through a block at once; it changes memory, and not the result
    causal: bool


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
    early = block + 0.5 < EARLY_BLOCKS * blocks
    count = round(band.anchors * EARLY_ANCHORS) if early else band.anchors
    if call.given and band.anchors:
        count = max(count, 1)
    pattern = _Pattern(call, band, count, phase=block * GOLDEN_RATIO % 1)
    run = pattern.run
    edges = [*run[:: band.group], run.stop]
    found = [pattern.inside(range(start, stop)) for start, stop in pairwise(edges)]
    return found + [pattern.outside(slot) for slot in range(len(call.latents)) if slot not in run]


def opening(slots: Sequence[int], band: Band) -> list[Key]:
    """What text and references attend to: the first of their `slots`, as a native clip."""
    return [Key(slot, place) for place, slot in enumerate(slots[: band.window])]


class _Pattern:
    """The groups of one block."""

    def __init__(self, call: Pass, band: Band, anchors: int, phase: float) -> None:
        self.call, self.band = call, band
        # A causal latent 0 is outside a loop's ring. It shows the same moment as the last one.
        self.run = call.run[int(band.causal) :] if call.ring else call.run
        self.whole = len(call.latents) <= band.window and not call.ring
        self.anchors = 0 if self.whole else anchors
        self.spread = [*call.shared, *spread(self.run, anchors - len(call.shared), phase)]
        self.given = spread(call.given, max(anchors // 2, 1), phase)

    def inside(self, queries: range) -> Group:
        first = queries.start
        if self.whole:
            everything = [Key(slot, slot - first) for slot in range(len(self.call.latents))]
            return Group(queries, everything, [], first)
        band = self._neighbours(queries)
        near = {key.slot for key in band}
        far = [slot for slot in self._candidates(queries) if slot not in near][: self.anchors]
        anchors = [Key(slot, self._in_reach(slot - first, len(queries))) for slot in far]
        return Group(queries, band, anchors, min(first, self.band.window - len(queries)))

    def outside(self, slot: int) -> Group:
        """An anchor that is apart from the run has only the other anchors for company."""
        if self.whole:
            return self.inside(range(slot, slot + 1))
        if self.call.ring:
            start = [Key(other, other) for other in range(min(self.band.keys, self.run.stop))]
            return Group(range(slot, slot + 1), start, [], 0)
        others = sorted({*self.call.shared, *self.given} - {slot})[: self.band.keys - 1]
        anchors = [Key(other, self._in_reach(other - slot, 1)) for other in others]
        return Group(
            range(slot, slot + 1), [Key(slot, 0)], anchors, min(slot, self.band.window - 1)
        )

    def _neighbours(self, queries: range) -> list[Key]:
        """A band keeps its width at the ends of a run, and goes on round a ring."""
        run, first = self.run, queries.start
        width = min(max(self.band.keys - self.anchors, len(queries)), len(run))
        spare = width - len(queries)
        start = first - (spare - round(spare * AHEAD))
        if not self.call.ring:
            start = min(max(start, run.start), run.stop - width)
        times = range(start, start + width)
        return [Key(run[(time - run.start) % len(run)], time - first) for time in times]

    def _candidates(self, queries: range) -> list[int]:
        """The given frames on either side come first, since nothing knows the subject better."""
        given = self.call.given
        after = bisect_left(given, queries.start)
        return list(
            dict.fromkeys([*given[max(after - 1, 0) : after + 1], *self.given, *self.spread])
        )

    def _in_reach(self, distance: int, queries: int) -> int:
        """An anchor further off than the model was trained on is moved to the edge of its reach."""
        if self.call.ring:
            half = len(self.run) // 2
            distance = (distance + half) % len(self.run) - half
        return min(max(distance, queries - self.band.window), self.band.window - 1)
