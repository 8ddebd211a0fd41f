"""A digest of anything that can change a video, which is the same after a restart.

What cannot be looked into counts by its address. Such a run starts afresh, which is safe.
"""

import dis
import hashlib
import os
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..portable import PACKAGE, bytes_of

PLAIN = (type(None), bool, int, float, str, bytes, range, torch.dtype, Enum)
SAMPLE_BYTES = 1 << 16  # at each end of a large weight, and in its middle
LARGE_BYTES = 16 * SAMPLE_BYTES  # sampling a smaller weight would save next to nothing


def fingerprint(*values: Any) -> str:
    digest = _Digest()
    digest.add(values)
    return digest.hash.hexdigest()


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.seen: dict[int, tuple[int, Any]] = {}  # each is held, so that no id is used again

    def add(self, value: Any) -> None:
        if isinstance(value, UUID | torch.device):  # new in every run, or of no consequence
            return
        self._write(type(value).__qualname__)
        if isinstance(value, PLAIN):
            self._write(repr(value))
        elif isinstance(value, Tensor):
            self._tensor(value)
        elif isinstance(value, tuple):
            self._each(value)
        elif id(value) in self.seen:
            self._write(str(self.seen[id(value)][0]))
        else:
            self.seen[id(value)] = len(self.seen), value
            self._each(tuple(self._parts(value)))

    def _write(self, text: str) -> None:
        self.hash.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _each(self, values: tuple[Any, ...]) -> None:
        self._write(str(len(values)))
        for value in values:
            self.add(value)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, list):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(map(fingerprint, value))
        elif isinstance(value, ModelPatcher):
            self._weights(value)
            yield from (value.patches, value.object_patches, value.weight_wrapper_patches)
            yield from (value.wrappers, value.callbacks, value.injections, value.attachments)
            yield from (value.additional_models, value.get_model_object("model_sampling"))
        elif isinstance(value, torch.nn.Module) and hasattr(value, "_orig_mod"):  # compiled
            yield value._orig_mod
        elif isinstance(value, torch.nn.Module):
            yield value.state_dict()
            yield {name: own for name, own in vars(value).items() if isinstance(own, PLAIN)}
        else:
            yield from _insides(value)

    def _weights(self, patcher: Any) -> None:
        """As they were loaded, whatever LoRA is merged into them now.

        Large ones are only sampled if the name, size and time of their file stand for the rest.
        """
        network = getattr(patcher.model, "diffusion_model", patcher.model)
        for layer in (patcher.model, *network.modules()):
            self.seen.setdefault(id(layer), (len(self.seen), layer))
        path = patcher.cached_patcher_init and patcher.cached_patcher_init[1][0]
        if from_file := isinstance(path, str):
            status = os.stat(path)
            self.add((os.path.basename(path), status.st_size, status.st_mtime_ns))
            self.add([own for own in patcher.cached_patcher_init[1] if isinstance(own, dict)])
        for name, weight in patcher.model.named_parameters():
            original = patcher.backup[name].weight if name in patcher.backup else weight
            self._write(name)
            self._tensor(original, sampled=from_file)

    def _tensor(self, tensor: Tensor, sampled: bool = False) -> None:
        if hasattr(tensor, "__tensor_flatten__"):  # quantised
            for name in tensor.__tensor_flatten__()[0]:
                self._tensor(getattr(tensor, name), sampled)
            return
        self._write(f"{tuple(tensor.shape)}{tensor.dtype}")
        if not tensor.numel():
            return
        data = bytes_of(tensor)
        pieces = [data]
        if sampled and len(data) > LARGE_BYTES:
            starts = (0, len(data) // 2, len(data) - SAMPLE_BYTES)
            pieces = [data[start : start + SAMPLE_BYTES] for start in starts]
        for piece in pieces:
            self.hash.update(piece.cpu().numpy().data)


def _insides(value: Any) -> Iterator[Any]:
    if isinstance(value, type | ModuleType):
        yield value.__name__
    elif isinstance(value, FunctionType):
        yield from (value.__qualname__, value.__defaults__, value.__kwdefaults__, vars(value))
        yield from _closed_over(value)
        if not value.__module__.startswith(("comfy", PACKAGE)):
            yield value.__code__  # two lambdas differ in nothing else
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, torch.Generator):
        yield value.initial_seed()
    elif hasattr(value, "__dict__"):
        yield vars(value)
    else:
        yield getattr(value, "__qualname__", None) or repr(value)


def _closed_over(function: FunctionType) -> Iterator[Any]:
    """Not the variables that it assigns to. Those are what an earlier run has left."""
    instructions = dis.get_instructions(function)
    assigned = {own.argval for own in instructions if own.opname == "STORE_DEREF"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name not in assigned:
            yield _contents(cell)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that was never set
        return None
