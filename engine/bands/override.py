"""Answering the attention calls that a block makes while it runs on one piece."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..models.rows import Rows
from ..models.tokens import VIDEO, Attention, Cell, Cells, Untimed
from .keys import KeyStore
from .routes import Route, Router

Kernel = Callable[..., Tensor]


class KeysTaken(Exception):
    """Ends a call of a block that was made only for its keys."""


@dataclass(frozen=True)
class AttentionTask:
    """What to do at one of a block's attentions."""

    attention: Attention
    store: KeyStore
    routes: Sequence[Route] | None  # None: take the keys and stop
    needed_later: Collection[Cell]


@dataclass(frozen=True)
class Piece:
    """The tokens that one call of a block holds."""

    places: Sequence[Cells]  # in each stream
    lengths: Sequence[int]  # of each stream
    prompts: dict[int, Rows]  # in the text of cross-attention


class Override:
    """ComfyUI does not say which attention is calling, so each is known by its turn and size."""

    def __init__(
        self, piece: Piece, tasks: Sequence[AttentionTask], router: Router, earlier: Kernel | None
    ) -> None:
        self.piece, self.pending, self.router, self.earlier = piece, list(tasks), router, earlier
        self.stream = VIDEO  # the one that last attended to itself, and so reads the text next

    @torch.compiler.disable
    def __call__(
        self, kernel: Kernel, q: Tensor, k: Tensor, v: Tensor, heads: int, **options: Any
    ) -> Tensor:
        if self.earlier:
            kernel = partial(self.earlier, kernel)
        host = _Host(kernel, heads, options)
        queries, keys, values = map(host.by_token, (q, k, v))
        if self._is_next_task(queries, keys):
            return self._across_time(self.pending.pop(0), host, queries, keys, values)
        prompts = self.piece.prompts
        if len(prompts) > 1 and keys.shape[1] == sum(map(len, prompts.values())):
            return self._to_text(host, queries, keys, values)
        return kernel(q, k, v, heads, **options)

    def _is_next_task(self, queries: Tensor, keys: Tensor) -> bool:
        if not self.pending:
            return False
        attention, lengths = self.pending[0].attention, self.piece.lengths
        expected = lengths[attention.queries], lengths[attention.keys]
        return (queries.shape[1], keys.shape[1]) == expected

    def _across_time(
        self, task: AttentionTask, host: _Host, queries: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        task.store.add(self.piece.places[task.attention.keys], keys, values)
        if task.routes is None:
            task.store.keep_only(task.needed_later)
            raise KeysTaken
        self.stream = task.attention.queries
        answers = queries.new_zeros(queries.shape).flatten(2)
        places = self.piece.places[self.stream]
        for route in task.routes:
            if not (cells := [cell for cell in route.queries if cell in places]):
                continue
            prompts = self.router.prompts_of(cells)
            # Where the text is not among the keys, every prompt would give the same answer.
            for prompt in prompts if Untimed(prompts[0]) in task.store.held else [None]:
                gathered = task.store.gather(route.origin, route.under(prompt))
                self._add(answers, queries, cells, prompt, partial(host.attend, gathered))
                del gathered
        task.store.keep_only(task.needed_later)
        return answers

    def _to_text(self, host: _Host, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each latent reads its own prompt, or two of them during a crossfade."""
        answers = queries.new_zeros(queries.shape).flatten(2)
        cells, mask = list(self.piece.places[self.stream]), host.options.get("mask")
        for prompt, rows in self.piece.prompts.items():
            text = rows.take(keys, 1), rows.take(values, 1)
            own_mask = None if mask is None else rows.take(mask, -1)
            self._add(answers, queries, cells, prompt, partial(host.attend, text, mask=own_mask))
        return answers

    def _add(
        self,
        answers: Tensor,
        queries: Tensor,
        cells: Sequence[Cell],
        prompt: int | None,
        attend: Callable[[Tensor], Tensor],
    ) -> None:
        """Adds what `attend` answers to each cell that reads `prompt`, by its share of it."""
        places, by_share = self.piece.places[self.stream], dict[float, Rows]()
        for cell in cells:
            if share := 1.0 if prompt is None else self.router.shares_of(cell).get(prompt):
                by_share[share] = by_share.get(share, Rows()) | places[cell]
        if not by_share:
            return
        asking = Rows.union(by_share.values())
        answer = attend(asking.take(queries, 1))
        for share, rows in by_share.items():
            own = rows.split(asking.locate(rows).take(answer, 1), 1)
            for view, values in zip(rows.views(answers, 1), own, strict=True):
                view.add_(values, alpha=share)


@dataclass(frozen=True)
class _Host:
    """The host's attention function, for tensors that are [B, tokens, heads, channels]."""

    kernel: Kernel
    heads: int
    options: dict[str, Any]

    def by_token(self, tensor: Tensor) -> Tensor:
        if self.options.get("skip_reshape"):
            return tensor.transpose(1, 2)
        return tensor.unflatten(2, (self.heads, -1))

    def _as_given(self, tensor: Tensor) -> Tensor:
        return tensor.transpose(1, 2) if self.options.get("skip_reshape") else tensor.flatten(2)

    def attend(
        self, keys_and_values: tuple[Tensor, Tensor], queries: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        tensors = map(self._as_given, (queries, *keys_and_values))
        return self.kernel(*tensors, self.heads, **{**self.options, "mask": mask})
