"""Attention across time in one block of one pass: the bands, and then the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ..models.rows import Rows
from ..models.tokens import VIDEO, Attention
from ..plan.references import Hold
from . import heads, reference
from .batches import Lookup, lookup
from .kernel import Kernel, add_to_heads, of_heads
from .keys import KeyStore
from .order import PassOrder
from .reference import BlockKeys
from .routes import Piece, Router

MOST_BATCHED_KEYS = 16_384  # tokens; a call with more than this keeps any device busy by itself


@dataclass(frozen=True)
class Lookups:
    """A pass's index plan. Each entry is made when a block first needs it."""

    router: Router
    made: dict[tuple[Piece, int, int, int], Lookup] = field(default_factory=dict)

    def get(self, piece: Piece, attention: Attention, width: int) -> Lookup:
        key = piece, attention.queries, attention.keys, width
        if key not in self.made:
            router, stream = self.router, attention.queries
            routes = router.routes(attention, router.cells_of(piece, stream), width)
            self.made[key] = lookup(routes, router.call_rows(piece, stream), MOST_BATCHED_KEYS)
        return self.made[key]


class BandedAttention:
    """One of a block's attentions, answered piece by piece."""

    def __init__(
        self,
        attention: Attention,
        order: PassOrder,
        lookups: Lookups,
        block: int | None,
        depth: float,
    ) -> None:
        """`block` is None for a side block, which no reference clip has been read for."""
        self.attention, self.order, self.lookups = attention, order, lookups
        self.block, self.depth = block if attention.is_among_pictures else None, depth
        self.router, self.store = lookups.router, KeyStore()
        self.references = [
            [(hold, keys) for keys in reading[self.block]]
            for hold, reading in order.references
            if self.block in reading
        ]

    def needs(self, piece: Piece) -> Rows:
        """The keys that `piece` attends to."""
        items = range(len(self.references[0]) if self.references else 1)
        widest = max(width for item in items for width in self._heads_by_width(item, 1))
        return self.lookups.get(piece, self.attention, widest).keys

    def answer(self, kernel: Kernel, piece: Piece, queries: Tensor) -> Tensor:
        """For `queries` [batch, tokens, heads, channels], whose keys are in the store."""
        answers = queries.new_zeros(queries.shape)
        for item, (asking, answered) in enumerate(zip(queries, answers, strict=True)):
            for width, chosen in self._heads_by_width(item, kernel.heads).items():
                add_to_heads(
                    answered, chosen, self._in_band(kernel, piece, item, asking, width, chosen)
                )
            if references := self._references_of(item):
                self._fuse(kernel, piece, asking, answered, references)
        if self.order.reading is not None and self.block is not None:
            self.order.reading[self.block] = [
                self._read(piece, *each) for each in enumerate(queries)
            ]
        return answers.flatten(2)

    def _references_of(self, item: int) -> list[tuple[Hold, BlockKeys]]:
        """A batch may hold the videos twice, under the positive and the negative prompt."""
        return [items[item % len(items)] for items in self.references]

    def _heads_by_width(self, item: int, count: int) -> dict[int, list[int]]:
        band = self.order.band
        if references := self._references_of(item):
            return heads.by_width(band, [keys.heads for _, keys in references])
        is_native = len(self.router.shares) <= band.window or not self.attention.is_among_pictures
        return {band.window if is_native else band.wide: list(range(count))}

    def _in_band(
        self,
        kernel: Kernel,
        piece: Piece,
        item: int,
        queries: Tensor,
        width: int,
        chosen: list[int],
    ) -> Tensor:
        found = self.lookups.get(piece, self.attention, width)
        queries, rope = of_heads(queries, chosen), self.attention.rope.of_heads(chosen)
        keys, values = self.store.gather(found.keys, item, chosen)
        answers = queries.new_zeros(queries.shape)
        for batch in found.batches:
            batch.attend(kernel, rope, queries, keys, values, answers)
        return answers

    def _fuse(
        self,
        kernel: Kernel,
        piece: Piece,
        queries: Tensor,
        answers: Tensor,
        references: Sequence[tuple[Hold, BlockKeys]],
    ) -> None:
        if fusion := self.order.band.fusion:
            answers, queries = (self._pictures(piece, tensor) for tensor in (answers, queries))
            rope = self.attention.rope
            reference.fuse(kernel, answers, queries, piece.slots, rope, fusion, references)

    def _read(self, piece: Piece, item: int, queries: Tensor) -> BlockKeys:
        """A reference clip is one piece."""
        held, every_head = self.store.held, range(queries.shape[1])
        (rows,) = held.locate(self.router.tokens.picture_rows(piece.slots)).spans
        return reference.read(
            self._pictures(piece, queries).flatten(0, 1),
            *self.store.gather(held, item, every_head),
            pictures=rows[:: self.router.tokens.pictures.step],
            rope=self.attention.rope,
            window=self.order.band.window,
            depth=self.depth,
        )

    def _pictures(self, piece: Piece, tokens: Tensor) -> Tensor:
        """A view [slots, tokens, heads, channels] of a piece's `tokens`."""
        rows = self.router.call_rows(piece, VIDEO).locate(
            self.router.tokens.picture_rows(piece.slots)
        )
        return rows.take(tokens, 0).unflatten(0, (len(piece.slots), -1))
