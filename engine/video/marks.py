"""Tensors that carry a note from one node to a later one.

A sampler hands its latent's mask on with its result, and a model patch sees only tensors. So what a
later sampler must know, such as what a mask was made to keep, has to travel on the tensors.
"""

from typing import Any, override

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

# What ComfyUI and its nodes do to a mask or a latent on its way to the sampler.
RESHAPING = {
    *("__getitem__", "cat", "clone", "contiguous", "cpu", "expand", "float", "interpolate"),
    *("movedim", "narrow", "pad", "repeat", "reshape", "to", "view"),
}


class Marked(Tensor):
    note: object
    # Set on the copy that ComfyUI prepares for one sampler, which a wrapper may run in legs.
    served: bool | None = None

    @classmethod
    def of(cls, tensor: Tensor, note: object) -> Marked:
        marked = tensor.as_subclass(cls)
        marked.note = note
        return marked

    @classmethod
    @override
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Arithmetic gives plain tensors, so that the mark never spreads into a model."""
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and getattr(func, "__name__", "") in RESHAPING:
            marked = next((own for own in tree_leaves(args) if isinstance(own, cls)), None)
            return result if marked is None else cls.of(result, marked.note)
        return result

    @override
    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone()

    @override
    def __reduce_ex__(self, protocol: Any) -> Any:
        """A latent that another pack saves must load without this one."""
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


def note_on[Note](tensor: Tensor, kind: type[Note]) -> Note | None:
    return tensor.note if isinstance(tensor, Marked) and isinstance(tensor.note, kind) else None
