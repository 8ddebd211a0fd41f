"""One pass through the network, with each block run on a piece of the video at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress

import comfy.model_management
import comfy.model_prefetch
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from ..models.rows import Rows
from ..models.tokens import VIDEO, Args, Contents, Untimed
from ..paper.slices import runs
from .attention import BandedAttention, Lookups
from .order import PassOrder
from .override import AttentionFunction, KeysTaken, Override, Task
from .routes import Piece, Router
from .weights import holding_weights

OVERRIDE = "optimized_attention_override"
FEWEST_TOKENS = 1024  # in a piece; with fewer, starting each operation takes longer than running it
Block = Callable[[Args], Args]
# Newer ComfyUIs record a block's allocations, and hand the same memory to the next block.
outliving_a_block = getattr(comfy.model_prefetch, "pause_malloc_graph", nullcontext)


class AttentionBypassed(Exception):
    """Another patch runs the blocks or their attention in its own way, out of our reach."""


class PiecedBlocks:
    def __init__(
        self, order: PassOrder, contents: Contents, earlier: AttentionFunction | None
    ) -> None:
        self.order, self.contents, self.earlier = order, contents, earlier
        self.started = False

    def run(
        self, block: Block, args: Args, layers: Module, index: int | None, depth: float
    ) -> Args:
        """Each piece's result replaces its input. A side block has no `index`."""
        if not self.started:
            if index is None:  # another patch has run the blocks before it
                raise AttentionBypassed
            with outliving_a_block():
                args = self._start(args)
        self.preferred = _preferred_attention(layers, self.order.kind.attention_name)
        banded = [
            BandedAttention(attention, self.order, self.lookups, index, depth)
            for attention in self.tokens.attentions(args)
        ]
        with holding_weights(layers, self.like) if len(self.pieces) > 1 else nullcontext():
            self._run_pieces(block, args, banded)
        return args

    def _run_pieces(self, block: Block, args: Args, banded: Sequence[BandedAttention]) -> None:
        for n, piece in enumerate(self.pieces):
            comfy.model_management.throw_exception_if_processing_interrupted()
            if banded and banded[0].attention.keys == VIDEO:
                self._fetch_keys(block, args, banded[0], piece)
            later = self.pieces[n + 1 :]
            result = self._call(block, args, piece, [self._task(each, later) for each in banded])
            rows, wanted = self.router.call_rows(piece, VIDEO), self.router.rows(VIDEO, piece.cells)
            self.tokens.paste(args, result, rows, wanted, last=not later)
            del result

    def _start(self, args: Args) -> Args:
        order, self.started = self.order, True
        self.tokens = order.kind(self.contents, args)
        self.router = Router(
            self.tokens, order.band.window, order.shares, self.contents.prompt_rows()
        )
        self.like = tree_leaves(args["img"])[0].new_empty(0)
        self.lookups = Lookups(self.router)
        self.pieces = self.router.pieces(
            max(order.piece, FEWEST_TOKENS // self.tokens.pictures.step)
        )
        return self.tokens.begin(args)

    def _task(self, banded: BandedAttention, later: Sequence[Piece]) -> Task:
        """A second stream goes with every piece, but has seen all of the video only in the last."""
        if banded.attention.is_among_pictures:
            return Task(banded, Rows.union(map(banded.needs, later)))
        if banded.attention.keys == VIDEO and later:
            return Task(banded, Rows.union(self.tokens.streams[VIDEO].values()), answers=False)
        return Task(banded, Rows())

    def _fetch_keys(self, block: Block, args: Args, banded: BandedAttention, piece: Piece) -> None:
        """Keys from pieces still to come: the block is run on them as far as its attention."""
        missing = banded.needs(piece) - banded.store.held - self.router.rows(VIDEO, piece.cells)
        for ahead in self._pieces_holding(missing):
            with suppress(KeysTaken):
                self._call(block, args, ahead, [Task(banded, Rows(), only_keys=True)])

    def _pieces_holding(self, rows: Rows) -> Iterator[Piece]:
        if not rows:
            return
        cells = [cell for cell, place in self.tokens.streams[VIDEO].items() if place & rows]
        untimed = tuple(cell for cell in cells if isinstance(cell, Untimed))
        slots, size = (
            sorted(cell for cell in cells if isinstance(cell, int)),
            len(self.pieces[0].slots),
        )
        for _, first, length in runs(slots) or [(0, 0, 0)]:
            for start in range(first, first + max(length, 1), size):
                yield Piece(range(start, min(start + size, first + length)), untimed)
                untimed = ()

    def _call(self, block: Block, args: Args, piece: Piece, tasks: Sequence[Task]) -> Args:
        override = Override(piece, tasks, self.router, self.earlier, self.preferred)
        text = Rows.union(self.router.prompt_rows(piece).values())
        piece_args = self.tokens.cut(args, self.router.call_rows(piece, VIDEO), text)
        options = {**args["transformer_options"], OVERRIDE: override}
        result = block({**piece_args, "transformer_options": options})
        if override.pending:
            raise AttentionBypassed
        return result


def _preferred_attention(block: Module, name: str) -> AttentionFunction | None:
    """The kernel that a checkpoint asks for. ComfyUI passes over it once there is an override."""
    choice = getattr(getattr(block, name, None), "comfy_attention", None)
    return choice and choice.function
