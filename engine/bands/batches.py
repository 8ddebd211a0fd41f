"""Attending along many routes in one call. Bands that slide evenly are views of one tensor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import sub

from torch import Tensor

from ..models.rope import Rope
from ..models.rows import Rows
from .kernel import Kernel
from .keys import joined
from .routes import Route


@dataclass(frozen=True)
class Batch:
    """Routes that are `first`, moved on by the same `strides` each time."""

    first: Route
    strides: Sequence[int]  # of each span of the queries, and then of the keys
    origins: Sequence[int]

    def attend(
        self,
        kernel: Kernel,
        rope: Rope,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        answers: Tensor,
    ) -> None:
        """Adds to `answers`. All four are [tokens, heads, channels]."""
        route, count = self.first, len(self.origins)
        spans = len(route.queries.spans)
        query_strides, key_strides = self.strides[:spans], self.strides[spans:]
        asking = joined(_sliding(queries, route.queries, query_strides, count), 1)
        band_keys = _sliding(keys, route.keys, key_strides, count)
        band_values = _sliding(values, route.keys, key_strides, count)
        if route.untimed_queries:
            asking = rope.delayed(asking, self.origins)
        if route.untimed:
            untimed_keys, untimed_values = (
                route.untimed.take(tensor, 0).expand(count, -1, -1, -1) for tensor in (keys, values)
            )
            band_keys.append(rope.delayed(untimed_keys, self.origins))
            band_values.append(untimed_values)
        answer = kernel(asking, joined(band_keys, 1), joined(band_values, 1))
        targets = _sliding(answers, route.queries, query_strides, count)
        for target, part in zip(targets, route.queries.split(answer, 1), strict=True):
            target.add_(part, alpha=route.share)


@dataclass(frozen=True)
class Lookup:
    """All that one piece does at one attention, for the heads of one width of band."""

    keys: Rows  # in their stream
    batches: Sequence[Batch]


def lookup(routes: Sequence[Route], queries: Rows, most_keys: int) -> Lookup:
    """`queries` are the piece's rows. Some kernels copy views, so a batch has `most_keys`."""
    keys = Rows.union(rows for route in routes for rows in (route.keys, route.untimed))
    located = [
        replace(
            route,
            queries=queries.locate(route.queries),
            keys=keys.locate(route.keys),
            untimed=keys.locate(route.untimed),
        )
        for route in routes
    ]
    return Lookup(keys, list(_batches(located, most_keys)))


def _batches(routes: Sequence[Route], most_keys: int) -> Iterator[Batch]:
    start = 0
    while start < len(routes):
        first, stop = routes[start], start + 1
        last = min(start + most_keys // max(len(first.keys) + len(first.untimed), 1), len(routes))
        strides = _strides(first, routes[stop]) if stop < last else None
        while strides and stop < last and _strides(routes[stop - 1], routes[stop]) == strides:
            stop += 1
        origins = [route.origin for route in routes[start:stop]]
        yield Batch(first, strides or [0] * len(_spans(first)), origins)
        start = stop


def _spans(route: Route) -> tuple[range, ...]:
    return route.queries.spans + route.keys.spans


def _strides(route: Route, following: Route) -> list[int] | None:
    """How far each span moves on, if the routes differ in nothing else."""

    def shape(each: Route) -> tuple[object, ...]:
        sizes = (list(map(len, rows.spans)) for rows in (each.queries, each.keys))
        return *sizes, each.untimed, each.share, each.untimed_queries

    if shape(route) != shape(following):
        return None
    starts = ([span.start for span in _spans(each)] for each in (following, route))
    strides = list(map(sub, *starts, strict=True))
    return strides if min(strides) >= 0 else None


def _sliding(tensor: Tensor, rows: Rows, strides: Sequence[int], count: int) -> list[Tensor]:
    """For each span of `rows`, a view [count, tokens, heads, channels] of `tensor`."""
    row = tensor.stride(0)
    return [
        tensor.as_strided(
            (count, len(span), *tensor.shape[1:]),
            (stride * row, *tensor.stride()),
            int(tensor.storage_offset()) + span.start * row,
        )
        for span, stride in zip(rows.spans, strides, strict=True)
    ]
