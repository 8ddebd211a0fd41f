"""One pass through the network, with each block run on a piece of the video at a time."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import batched, count
from typing import Any

import comfy.model_management
from torch import Tensor

from ..models.rows import Rows
from ..models.tokens import VIDEO, Args, Cell, Contents, Tokens, Untimed
from .keys import KeyStore
from .override import AttentionTask, Kernel, KeysTaken, Override, Piece
from .routes import Route, Router, pieces

OVERRIDE = "optimized_attention_override"
Block = Callable[[Args], Args]


class AttentionBypassed(Exception):
    """Another patch runs the blocks or their attention in its own way, out of our reach."""


class PiecedBlocks:
    def __init__(
        self,
        kind: type[Tokens],
        contents: Contents,
        router: Router,
        piece_size: int,
        earlier: Kernel | None,
    ) -> None:
        self.kind, self.contents, self.router = kind, contents, router
        self.piece_size, self.earlier = piece_size, earlier
        self.started = False
        self.side_calls = count()

    def run(self, block: Block, args: Args, index: int, total: int) -> Args:
        """Runs block `index` of `total`. Each piece's result replaces its input."""
        if not self.started:
            self.tokens, self.started = self.kind(self.contents, args), True
            args = self.tokens.begin(args)
        streams = self.tokens.streams
        untimed = dict.fromkeys(c for cells in streams for c in cells if isinstance(c, Untimed))
        self.routes = self.router.routes(list(untimed), index, total)
        self.attentions = self.tokens.attentions(args)
        stores = [KeyStore(each.clock, self.router.band.causal) for each in self.attentions]
        every_piece = list(pieces(self.routes, self.piece_size))
        needs = [self.router.needs(piece) for piece in every_piece]
        for n, routes in enumerate(every_piece):
            comfy.model_management.throw_exception_if_processing_interrupted()
            own = [cell for route in routes for cell in route.queries if cell in streams[VIDEO]]
            self._fetch_keys(block, args, stores, needs[n].difference(own))
            last = n == len(every_piece) - 1
            tasks = self._tasks(stores, routes, set().union(*needs[n + 1 :]), last)
            result, rows = self._call(block, args, own, tasks)
            self.tokens.paste(args, result, rows, self._rows(own), last)
            del result
        return args

    def _tasks(
        self, stores: Sequence[KeyStore], routes: Sequence[Route], later: set[Cell], last: bool
    ) -> list[AttentionTask]:
        """A second stream goes with every piece, but has seen all of the video only in the last."""
        tasks = []
        for attention, store in zip(self.attentions, stores, strict=True):
            if attention.queries == VIDEO:
                needed_later = later if attention.keys == VIDEO else ()
                tasks.append(AttentionTask(attention, store, routes, needed_later))
            elif attention.keys == VIDEO and not last:
                tasks.append(AttentionTask(attention, store, [], self.tokens.streams[VIDEO]))
            else:
                tasks.append(AttentionTask(attention, store, self.routes, ()))
        return tasks

    def _fetch_keys(
        self, block: Block, args: Args, stores: Sequence[KeyStore], needed: Collection[Cell]
    ) -> None:
        """Keys from pieces still to come: the block is run on them as far as its attention."""
        if not self.attentions or self.attentions[0].keys != VIDEO:
            return
        video = self.tokens.streams[VIDEO]
        missing = [cell for cell in video if cell in needed and cell not in stores[0].held]
        task = AttentionTask(self.attentions[0], stores[0], None, video)
        for cells in batched(missing, self.piece_size, strict=False):
            with suppress(KeysTaken):
                self._call(block, args, cells, [task])

    def _rows(self, cells: Sequence[Cell]) -> Rows:
        return Rows.union(self.tokens.streams[VIDEO][cell] for cell in cells)

    def _call(
        self, block: Block, args: Args, cells: Sequence[Cell], tasks: Sequence[AttentionTask]
    ) -> tuple[Args, Rows]:
        rows = self._rows(cells) | self.tokens.filler
        piece, text = self._piece(cells, rows)
        override = Override(piece, tasks, self.router, self.earlier)
        options = {**args["transformer_options"], OVERRIDE: override}
        result = block({**self.tokens.cut(args, rows, text), "transformer_options": options})
        if override.pending:
            raise AttentionBypassed
        return result, rows

    def _piece(self, cells: Sequence[Cell], rows: Rows) -> tuple[Piece, Rows]:
        """Where everything lies in a call on `rows`, and the text that those rows read."""
        video, *others = self.tokens.streams
        places = [{cell: rows.locate(video[cell]) for cell in cells}, *others]
        lengths = [len(rows), *(sum(map(len, stream.values())) for stream in others)]
        prompts = self.router.prompts_of([cell for stream in places for cell in stream])
        every_prompt = self.contents.prompt_rows()
        text = Rows.union(every_prompt[prompt] for prompt in prompts)
        return Piece(places, lengths, {n: text.locate(every_prompt[n]) for n in prompts}), text

    def side_block(self, kernel: Kernel, *tensors: Tensor, **options: Any) -> Tensor:
        """The override for blocks that get the whole pass. Each attends to itself, then to text."""
        if not self.started:
            raise AttentionBypassed
        if next(self.side_calls) % 2 == 0:
            cells = list(self.tokens.streams[VIDEO])
            store = KeyStore(self.attentions[0].clock, self.router.band.causal)
            task = AttentionTask(self.attentions[0], store, self.routes, ())
            piece, _ = self._piece(cells, self._rows(cells))
            self.side_override = Override(piece, [task], self.router, self.earlier)
        return self.side_override(kernel, *tensors, **options)
