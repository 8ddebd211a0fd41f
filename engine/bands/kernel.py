"""The host's attention function, for tensors that are [batch, tokens, heads, channels]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..paper.slices import beside


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Tensor]
    heads: int
    options: dict[str, Any]

    def by_token(self, tensor: Tensor) -> Tensor:
        """From the layout in which the model has passed it."""
        if self.options.get("skip_reshape"):
            return tensor.transpose(1, 2)
        return tensor.unflatten(2, (self.heads, -1))

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """For any number of heads. The tensors are passed on as the views that they are."""
        heads, options = queries.shape[2], {**self.options, "mask": mask, "skip_reshape": True}
        by_head = (tensor.transpose(1, 2) for tensor in (queries, keys, values))
        return self.function(*by_head, heads, **options).unflatten(2, (heads, -1))


def of_heads(tensor: Tensor, heads: Sequence[int]) -> Tensor:
    """A view if `heads`, which are in order, lie side by side. Otherwise it is a copy."""
    first, count = heads[0], len(heads)
    if heads[-1] - first + 1 == count:
        return tensor.narrow(-2, first, count)
    return tensor.index_select(-2, beside(torch.tensor(heads), tensor))


def add_to_heads(tensor: Tensor, heads: Sequence[int], values: Tensor) -> None:
    tensor.index_add_(-2, beside(torch.tensor(heads), tensor), values)
