"""Cutting a stream into pieces, and joining pieces that overlap."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import torch
from torch import Tensor

from ...paper.slices import along


def chunks(items: Iterable[Tensor], size: int, axis: int, first: int = 0) -> Iterator[Tensor]:
    """`items` stacked `size` at a time, after a chunk of `first` if that is given."""
    remaining = iter(items)
    count = first or size
    while chunk := list(islice(remaining, count)):
        yield torch.stack(chunk, axis)
        count = size


def flagging_last(pieces: Iterable[Tensor]) -> Iterator[tuple[Tensor, bool]]:
    for piece, following in pairwise(chain(pieces, [None])):
        assert piece is not None
        yield piece, following is None


def unbound(pieces: Iterable[Tensor], axis: int) -> Iterator[Tensor]:
    return (item for piece in pieces for item in piece.unbind(axis))


@dataclass(frozen=True)
class Overlap:
    """Windows of `size`, `stride` apart. Each replaces the last after a lead-in and a crossfade."""

    size: int
    stride: int
    lead_in: int
    fade: int

    def windows(self, items: Iterable[Tensor], axis: int) -> Iterator[Tensor]:
        remaining = iter(items)
        window = list(islice(remaining, self.size))
        yield torch.stack(window, axis)
        while new := list(islice(remaining, self.stride)):
            window = window[self.stride :] + new
            yield torch.stack(window, axis)

    def slices(self, tensor: Tensor, axis: int) -> Iterator[Tensor]:
        """The same windows, of a tensor that is there whole."""
        length = tensor.shape[axis]
        for start in range(0, max(length - self.size, 0) + self.stride, self.stride):
            yield tensor.narrow(axis, start, min(self.size, length - start))

    def joined(self, windows: Iterable[Tensor], axis: int) -> Iterator[Tensor]:
        """The pieces, end to end, of what `windows` cover. They are changed in place."""
        handover, tail = self.stride + self.lead_in, None
        for window in windows:
            piece, rest = window.tensor_split([handover], axis)
            if tail is not None:
                piece = piece.narrow(axis, self.lead_in, piece.shape[axis] - self.lead_in)
                self._fade_in(piece, tail, axis)
            tail = rest.clone()
            yield piece
            del window, piece, rest  # before the next is made
        if tail is not None and tail.shape[axis]:
            yield tail

    def _fade_in(self, piece: Tensor, earlier: Tensor, axis: int) -> None:
        shares = [1 - (n + 1) / (self.fade + 1) for n in range(self.fade)]
        fading = piece.narrow(axis, 0, self.fade)
        fading.lerp_(earlier.narrow(axis, 0, self.fade), along(shares, piece, axis))
