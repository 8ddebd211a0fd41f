"""Pickling for a process that has its own copy of the model, its own device and its own paths."""

import io
import pickle
import sys
from typing import Any, override

import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..portable import PACKAGE, bytes_of

CPU = torch.device("cpu")


class Packer:
    """The model of `patcher` and its layers go by name, and any other model is refused.

    Make it while the model is idle: a pass puts stand-ins in the place of layers.
    """

    def __init__(self, patcher: Any = None) -> None:
        self.model = patcher.model if patcher else None
        self.layers = dict(patcher.model.named_modules()) if patcher else {}  # held, for their ids
        self.names = {id(layer): name for name, layer in self.layers.items()}

    def __call__(self, value: Any) -> bytes:
        from ray import cloudpickle

        class Pickler(cloudpickle.Pickler):
            persistent_id = self._name_of

            @override
            def reducer_override(self, own: Any) -> Any:
                if isinstance(own, Tensor) and not hasattr(own, "__tensor_flatten__"):
                    return _reduced(own)
                return super().reducer_override(own)

        Pickler(file := io.BytesIO(), protocol=5).dump(value)
        return file.getvalue()

    def _name_of(self, own: Any) -> tuple[str, ...] | None:
        if isinstance(own, ModelPatcher):
            if own.model is not self.model:
                raise pickle.PicklingError("it holds a model of its own")
            return ("patcher",)
        if isinstance(own, torch.device) and own != CPU:
            return ("device",)
        return ("layer", self.names[id(own)]) if id(own) in self.names else None


packed = Packer()


def unpacked(parcel: bytes, patcher: Any = None) -> Any:
    class Unpacker(pickle.Unpickler):
        @override
        def persistent_load(self, key: tuple[str, ...]) -> Any:
            if key[0] == "layer":
                return patcher.model.get_submodule(key[1])
            return patcher if key[0] == "patcher" else patcher.load_device

    return Unpacker(io.BytesIO(parcel)).load()


def answer_to(name: str) -> None:
    """Lets this process find our modules under the name that the pack has in another."""
    for own, module in list(sys.modules.items()):
        if own == PACKAGE or own.startswith(f"{PACKAGE}."):
            sys.modules.setdefault(name + own.removeprefix(PACKAGE), module)


def _reduced(tensor: Tensor) -> tuple[Any, ...]:
    """Torch's own way would send all of a view's storage, and name a device of this machine."""
    data = bytes_of(tensor).cpu().numpy()
    kind = torch.nn.Parameter if isinstance(tensor, torch.nn.Parameter) else None
    return _rebuilt, (data, tensor.dtype, tuple(tensor.shape), tensor.device, kind)


def _rebuilt(data: Any, dtype: torch.dtype, shape: Any, device: torch.device, kind: Any) -> Tensor:
    flat = torch.from_numpy(data).view(dtype) if len(data) else torch.empty(0, dtype=dtype)
    tensor = flat.view(shape).to(device)
    return kind(tensor, requires_grad=False) if kind else tensor
