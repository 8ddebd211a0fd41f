"""Answering the attention calls that a block makes while it runs on one piece."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..models.rows import Rows
from ..models.tokens import VIDEO
from .attention import BandedAttention
from .kernel import Kernel
from .routes import Piece, Router

AttentionFunction = Callable[..., Tensor]


class KeysTaken(Exception):
    """Ends a call of a block that was made only for its keys."""


@dataclass(frozen=True)
class Task:
    """What to do at one of a block's attentions."""

    banded: BandedAttention
    needed_later: Rows  # of its keys
    answers: bool = True  # or else its queries get zeros
    only_keys: bool = False


class Override:
    """ComfyUI does not say which attention is calling, so each is known by its turn and size."""

    def __init__(
        self,
        piece: Piece,
        tasks: Sequence[Task],
        router: Router,
        earlier: AttentionFunction | None,  # another node's override
        preferred: AttentionFunction | None,  # the checkpoint's kernel for self-attention
    ) -> None:
        self.piece, self.pending, self.router = piece, list(tasks), router
        self.earlier, self.preferred = earlier, None if earlier else preferred
        self.stream = VIDEO  # the one that last attended to itself, and so reads the text next

    @torch.compiler.disable
    def __call__(
        self,
        function: AttentionFunction,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        heads: int,
        **options: Any,
    ) -> Tensor:
        if self.earlier:
            function = partial(self.earlier, function)
        kernel = Kernel(function, heads, options)
        queries, keys, values = map(kernel.by_token, (q, k, v))
        if self._is_next_task(queries, keys):
            kernel = replace(kernel, function=self.preferred or function)
            return self._across_time(self.pending.pop(0), kernel, queries, keys, values)
        prompts = self.router.prompt_rows(self.piece)
        if len(prompts) > 1 and keys.shape[1] == sum(map(len, prompts.values())):
            return self._to_text(kernel, queries, keys, values)
        return function(q, k, v, heads, **options)

    def _is_next_task(self, queries: Tensor, keys: Tensor) -> bool:
        if not self.pending:
            return False
        attention = self.pending[0].banded.attention
        expected = (
            self.router.call_rows(self.piece, n) for n in (attention.queries, attention.keys)
        )
        return [queries.shape[1], keys.shape[1]] == list(map(len, expected))

    def _across_time(
        self, task: Task, kernel: Kernel, queries: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        banded, piece, stream = task.banded, self.piece, task.banded.attention.keys
        rows = self.router.call_rows(piece, stream)
        valid = self.router.rows(stream, self.router.cells_of(piece, stream))
        if task.only_keys:
            # Copies, since a model may make queries, keys and values in one tensor.
            banded.store.add(rows, valid, keys.clone(), values.clone())
            raise KeysTaken
        banded.store.add(rows, valid, keys, values)
        self.stream = banded.attention.queries
        if task.answers:
            answers = banded.answer(kernel, piece, queries)
        else:
            answers = queries.new_zeros(queries.shape).flatten(2)
        banded.store.keep_only(task.needed_later)
        return answers

    def _to_text(self, kernel: Kernel, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each latent reads its own prompt, or two of them during a crossfade."""
        answers, mask = queries.new_zeros(queries.shape), kernel.options.get("mask")
        prompts = self.router.prompt_rows(self.piece)
        every_text = Rows.union(prompts.values())
        for prompt, rows in prompts.items():
            text = every_text.locate(rows)
            tensors = text.take(keys, 1), text.take(values, 1)
            text_mask = None if mask is None else text.take(mask, -1)
            for share, readers in self.router.readers(self.piece, self.stream, prompt).items():
                answer = readers.split(kernel(readers.take(queries, 1), *tensors, text_mask), 1)
                for view, part in zip(readers.views(answers, 1), answer, strict=True):
                    view.add_(part, alpha=share)
        return answers.flatten(2)
