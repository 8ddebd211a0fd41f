"""Fusing overlapping windows into one prediction (Eq. 5)."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..models.layout import Layout
from ..models.view import View
from ..paper.calls import Call, shares
from ..paper.slices import add_at, along, runs


class LocalPath:
    """One set of windows, with their weights on every stream, ready on the device."""

    def __init__(self, views: Mapping[Call, View], layout: Layout, known: Tensor) -> None:
        """`known` is the sampler's input latent, which stands wherever no window counts."""
        self.views, self.layout, self.known = views, layout, known
        self.weights: dict[Call, list[Tensor]] = {call: [] for call in views}
        self.uncovered = [self._weigh(stream) for stream in range(len(layout.axes))]

    def _weigh(self, stream: int) -> list[tuple[int, int, int]]:
        """Sets each window's weights on one stream, and returns the runs that none counts for."""
        like, axis = self.layout.unpack(self.known)[stream], self.layout.axes[stream]
        indices = [view.indices[stream] for view in self.views.values()]
        raw = [self.layout.weights(call, view)[stream] for call, view in self.views.items()]
        uncovered = set(range(like.shape[axis]))
        for call, own, row in zip(self.views, indices, shares(indices, raw), strict=True):
            self.weights[call].append(along(row, like, axis))
            uncovered -= {index for index, weight in zip(own, row, strict=True) if weight}
        return runs(sorted(uncovered))

    def blank(self) -> Tensor:
        """The sum before any window is added. It is float32, whatever the model computes in."""
        total = self.known.new_zeros(self.known.shape, dtype=torch.float32)
        sums, inputs = self.layout.unpack(total), self.layout.unpack(self.known)
        streams = zip(sums, inputs, self.uncovered, self.layout.axes, strict=True)
        for stream, known, gaps, axis in streams:
            for _, first, length in gaps:
                stream.narrow(axis, first, length).copy_(known.narrow(axis, first, length))
        return total

    def add(self, total: Tensor, call: Call, prediction: Sequence[Tensor]) -> None:
        streams, indices = self.layout.unpack(total), self.views[call].indices
        weights, axes = self.weights[call], self.layout.axes
        for stream in zip(streams, prediction, weights, indices, axes, strict=False):
            add_at(*stream)
