"""Putting other layers in the place of a network's own, for part of one pass."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module


@contextmanager
def standing_in(root: Module, stand_ins: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """`stand_ins` are by their paths in `root`. The layers that they replace are not changed."""
    with ExitStack() as restore:
        for path, stand_in in stand_ins.items():
            parent, _, name = path.rpartition(".")
            layers: dict[str, Any] = root.get_submodule(parent)._modules
            restore.callback(layers.update, {name: layers[name]})
            layers[name] = stand_in
        yield


def embedding_in_pieces(latents: int, dtype: torch.dtype, embed: Module, video: Tensor) -> Tensor:
    """Wan embeds its patches in float32, which for a whole pass takes more than any block does."""
    first = embed(video[:, :, :latents])
    batch, channels, _, *size = first.shape
    tokens = first.new_empty((batch, video.shape[2], *size, channels), dtype=dtype).movedim(-1, 1)
    tokens[:, :, :latents] = first
    del first
    for start in range(latents, video.shape[2], latents):
        tokens[:, :, start : start + latents] = embed(video[:, :, start : start + latents])
    return tokens
