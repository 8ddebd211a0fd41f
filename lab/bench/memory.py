"""The peak memory of the tensors that a piece of code makes, on any device."""

import weakref
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class _Tally(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.live: set[int] = set()
        self.bytes = self.peak = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            storage = result.untyped_storage()
            given = {arg.untyped_storage().data_ptr() for arg in args if isinstance(arg, Tensor)}
            if (address := storage.data_ptr()) not in self.live | given:
                self.live.add(address)
                self.bytes += storage.nbytes()
                self.peak = max(self.peak, self.bytes)
                weakref.finalize(storage, self._free, address, storage.nbytes())
        return result

    def _free(self, address: int, size: int) -> None:
        self.live.discard(address)
        self.bytes -= size


def peak_bytes(work: Callable[[], Any]) -> int:
    """Slows `work` down several times, so time it in another run."""
    with _Tally() as tally:
        work()
    return tally.peak
