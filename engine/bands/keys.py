"""The keys and values of one attention, kept from piece to piece."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..models.rows import Rows
from .kernel import of_heads


@dataclass(frozen=True, eq=False)
class _Chunk:
    rows: Rows  # all that the tensors hold
    valid: Rows
    keys: Tensor  # [batch, tokens, heads, channels]
    values: Tensor


class KeyStore:
    def __init__(self) -> None:
        self.chunks: list[_Chunk] = []

    @property
    def held(self) -> Rows:
        return Rows.union(chunk.valid for chunk in self.chunks)

    def add(self, rows: Rows, valid: Rows, keys: Tensor, values: Tensor) -> None:
        """The tensors hold `rows`. Any that are not `valid` were only there to fill the call."""
        self.keep_only(self.held - valid)
        self.chunks.append(_Chunk(rows, valid, keys, values))

    def keep_only(self, wanted: Rows) -> None:
        """A part of a chunk is copied, since a view would keep all of it alive."""
        chunks, self.chunks = self.chunks, []
        for chunk in chunks:
            if (kept := chunk.valid & wanted) == chunk.valid:
                self.chunks.append(chunk)
            elif kept:
                copy = chunk.rows.locate(kept).copy
                self.chunks.append(_Chunk(kept, kept, copy(chunk.keys, 1), copy(chunk.values, 1)))

    def gather(self, rows: Rows, item: int, heads: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The keys and values of one item of the batch, as [rows, heads, channels]."""
        found = [(span, chunk) for chunk in self.chunks for span in (chunk.valid & rows).spans]
        keys, values = [], []
        for span, chunk in sorted(found, key=lambda pair: pair[0].start):
            place = chunk.rows.locate(Rows((span,)))
            keys.append(of_heads(place.take(chunk.keys[item], 0), heads))
            values.append(of_heads(place.take(chunk.values[item], 0), heads))
        return joined(keys, 0), joined(values, 0)


def joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), axis)
