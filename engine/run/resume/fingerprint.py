"""A digest of data, which is the same after a restart. Code is not looked into: see probe.py."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from enum import Enum

from comfy.conds import CONDRegular
from comfy.controlnet import ControlBase
from comfy.nested_tensor import NestedTensor
from torch import Tensor

from ..portable import PACKAGE, bytes_of

PLAIN = (type(None), bool, int, float, str, range, Enum)


def fingerprint(*values: object) -> str:
    """Saved files hold digests of tensors, text, tuples and lists, so those must not change."""
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: object) -> Iterator[bytes | memoryview]:
    kind = type(value)
    yield _text(kind.__qualname__)
    if isinstance(value, PLAIN):
        yield _text(repr(value))
    elif isinstance(value, Tensor):
        yield _text(f"{tuple(value.shape)}{value.dtype}")
        yield bytes_of(value).cpu().numpy().data
    elif isinstance(value, tuple | list):
        yield _text(str(len(value)))
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, Mapping):
        yield from _pieces(list(value.items()))
    elif is_dataclass(value) and kind.__module__.startswith(PACKAGE):
        yield from _pieces([getattr(value, name) for name in value.__dataclass_fields__])
    elif isinstance(value, NestedTensor):
        yield from _pieces(value.unbind())
    elif isinstance(value, CONDRegular):
        yield from _pieces(value.cond)
    elif isinstance(value, ControlBase):
        yield from _pieces((value.cond_hint_original, value.previous_controlnet))


def _text(text: str) -> bytes:
    return f"{len(text)}:{text}".encode(errors="backslashreplace")
