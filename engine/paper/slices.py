"""Reading and writing a tensor at a list of times.

Indices stay Python ints and become views, so no index tensor is sent to the device per call.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def runs(indices: Sequence[int]) -> list[tuple[int, int, int]]:
    """(position in `indices`, first index, length) of each consecutive run."""
    edges = [p for p in range(len(indices)) if p == 0 or indices[p] != indices[p - 1] + 1]
    ends = [*edges[1:], len(indices)]
    return [(p, indices[p], end - p) for p, end in zip(edges, ends, strict=False)]


def take(tensor: Tensor, indices: Sequence[int], axis: int) -> Tensor:
    """`tensor` at `indices`. The result may share memory with it."""
    pieces = [tensor.narrow(axis, first, length) for _, first, length in runs(indices)]
    return pieces[0] if len(pieces) == 1 else torch.cat(pieces, axis)


def lengthened(tensor: Tensor, length: int, axis: int) -> Tensor:
    """A copy of exactly `length`, in which the last entry repeats."""
    indices = torch.arange(length).clamp(max=tensor.shape[axis] - 1)
    return tensor.index_select(axis, indices.to(tensor.device))


def beside(small: Tensor, like: Tensor) -> Tensor:
    """On the device of `like`. Only CUDA can be trusted to copy it without waiting."""
    return small.to(like.device, non_blocking=like.is_cuda)


def along(values: Sequence[float], like: Tensor, axis: int) -> Tensor:
    """One value per time, shaped to broadcast against `like`."""
    shape = (-1,) + (1,) * (like.ndim - axis - 1)
    return beside(torch.tensor(values, dtype=like.dtype).view(shape), like)


def add_at(
    total: Tensor, values: Tensor, weights: Tensor, indices: Sequence[int], axis: int
) -> None:
    """The numerator of Eq. 5 and the scatter of Eq. 7: total[indices] += weights · values."""
    for position, first, length in runs(indices):
        total.narrow(axis, first, length).addcmul_(
            values.narrow(axis, position, length), weights.narrow(0, position, length)
        )


def evenly_spaced(indices: Sequence[int], count: int) -> list[int]:
    """The middle one of each of `count` equal stretches of `indices`."""
    count = min(count, len(indices))
    return [indices[(2 * n + 1) * len(indices) // (2 * count)] for n in range(count)]
