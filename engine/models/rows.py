"""A set of tokens in a sequence. It stays Python ranges, so no index is sent to the device."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from operator import attrgetter

import torch
from torch import Tensor

_START = attrgetter("start")


@dataclass(frozen=True)
class Rows:
    spans: tuple[range, ...] = ()  # in order, none empty, and no two touching

    @classmethod
    def between(cls, start: int, stop: int) -> Rows:
        return cls((range(start, stop),) if stop > start else ())

    @classmethod
    def union(cls, sets: Iterable[Rows]) -> Rows:
        merged: list[range] = []
        for span in sorted((span for rows in sets for span in rows.spans), key=_START):
            if merged and span.start <= merged[-1].stop:
                merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
            else:
                merged.append(span)
        return cls(tuple(merged))

    def __or__(self, other: Rows) -> Rows:
        return Rows.union((self, other))

    def __and__(self, other: Rows) -> Rows:
        pairs = product(self.spans, other.spans)
        shared = (range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
        return Rows(tuple(filter(None, shared)))

    def __sub__(self, other: Rows) -> Rows:
        if not (self.spans and other.spans):
            return self
        starts = (0, *(span.stop for span in other.spans))
        stops = (*(span.start for span in other.spans), self.spans[-1].stop)
        return self & Rows(tuple(map(range, starts, stops, strict=True)))

    def __len__(self) -> int:
        return self._offsets[-1]

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate(map(len, self.spans), initial=0))

    def within(self, start: int, stop: int | None = None) -> Rows:
        """The rows from `start` to `stop`, counted from `start`."""
        cut = (
            range(max(span.start, start) - start, min(span.stop, stop or span.stop) - start)
            for span in self.spans
        )
        return Rows(tuple(filter(None, cut)) if stop != 0 else ())

    def locate(self, part: Rows) -> Rows:
        """Where `part` lies in a tensor that holds only these rows."""
        found = []
        for span in part.spans:
            n = bisect_right(self.spans, span.start, key=_START) - 1
            first = self._offsets[n] + span.start - self.spans[n].start
            found.append(Rows.between(first, first + len(span)))
        return Rows.union(found)

    def views(self, tensor: Tensor, axis: int) -> list[Tensor]:
        return [tensor.narrow(axis, span.start, len(span)) for span in self.spans]

    def take(self, tensor: Tensor, axis: int) -> Tensor:
        """The result may share memory with `tensor`."""
        views = self.views(tensor, axis)
        return views[0] if len(views) == 1 else torch.cat(views, axis)

    def copy(self, tensor: Tensor, axis: int) -> Tensor:
        return torch.cat(self.views(tensor, axis), axis)

    def split(self, values: Tensor, axis: int) -> tuple[Tensor, ...]:
        """`values`, which has one entry for each of these rows, span by span."""
        return values.split([len(span) for span in self.spans], axis)

    def put(self, target: Tensor, places: Rows, source: Tensor, axis: int) -> None:
        """Sets these rows of `target` to the `places` of `source`."""
        if self:
            values = self.split(places.take(source, axis), axis)
            for view, own in zip(self.views(target, axis), values, strict=True):
                view.copy_(own)
