"""Tensors that carry a note from one node to a later sampler.

A sampler hands its latent's mask on with its result, and a model patch sees only tensors. So what a
later sampler must know, such as what a mask was made to keep, has to travel on the tensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ..method.timecodes import Time

# What ComfyUI and its nodes do to a mask or a latent on its way to the sampler.
RESHAPING = {
    *("__getitem__", "cat", "clone", "contiguous", "cpu", "expand", "float", "interpolate"),
    *("narrow", "pad", "repeat", "reshape", "to", "view"),
}


@dataclass(frozen=True, eq=False)
class Kept:
    """Each sequence has one item for each stream."""

    samples: Sequence[Tensor]  # as the node put them out
    own_masks: Sequence[Tensor]  # what the latent had before, such as an inpainting mask
    free: Sequence[Sequence[bool]]
    ranges: Sequence[tuple[Time, Time]]
    old_lengths: Sequence[int]  # before any extension
    fps: float
    fps_was_given: bool


@dataclass(frozen=True)
class Unfinished:
    """What a sampler that goes on from leftover noise cannot see about its job."""

    redraws: bool = False
    ranges_served: bool = False


Note = TypeVar("Note", Kept, Unfinished)


class Marked(Tensor):
    note: Kept | Unfinished  # on the mask of Extend or Redo, or on a latent with leftover noise
    # Set on the copy that ComfyUI prepares for one sampler, which a wrapper may run in legs.
    served: bool | None = None

    @classmethod
    def of(cls, tensor: Tensor, note: Kept | Unfinished) -> "Marked":
        marked = tensor.as_subclass(cls)
        marked.note = note
        return marked

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Arithmetic gives plain tensors, so that the mark never spreads into a model."""
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and getattr(func, "__name__", "") in RESHAPING:
            marked = next((own for own in tree_leaves(args) if isinstance(own, cls)), None)
            return result if marked is None else cls.of(result, marked.note)
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone()


def note_on(tensor: Tensor, kind: type[Note]) -> Note | None:
    return tensor.note if isinstance(tensor, Marked) and isinstance(tensor.note, kind) else None
