"""Counting a piece of code's FLOPs, its tensors' memory, and the steps that it runs."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, override
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


class Flops(NamedTuple):
    total: int
    attention: int


class _Counter(TorchDispatchMode):
    """Matrix products, convolutions and attention, which is all but a trace of the arithmetic."""

    def __init__(self) -> None:
        super().__init__()
        self.products = self.attention = 0

    @override
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket is aten.scaled_dot_product_attention:
            queries, keys = args[:2]
            self.attention += 4 * queries.numel() * keys.shape[-2]
            return queries  # its values change no later operation, and would take most of the time
        result = op(*args, **(kwargs or {}))
        if op.overloadpacket in (aten.linear, aten.conv3d):
            self.products += 2 * result.numel() * args[1][0].numel()
        return result


def flops(work: Callable[[], Any]) -> Flops:
    """Nodes run in inference mode, where these operations arrive whole."""
    with _Counter() as counter:
        work()
    if not (counter.products and counter.attention):
        raise RuntimeError("The network ran none of the operations that are counted.")
    return Flops(counter.products + counter.attention, counter.attention)


class _Tally(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.live: set[int] = set()
        self.bytes = self.peak = 0

    @override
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


def peak_in_network(model: Any, work: Callable[[], Any]) -> int:
    """The same for the largest pass through `model`'s network alone: its activations."""
    network, peaks = model.model.diffusion_model, [0]
    forward = network.forward

    def metered(*args: Any, **kwargs: Any) -> Any:
        with _Tally() as tally:
            result = forward(*args, **kwargs)
        peaks.append(tally.peak)
        return result

    with patch.object(network, "forward", metered):
        work()
    return max(peaks)


@contextmanager
def noise_levels(model: Any, shortest: int = 1) -> Iterator[set[float]]:
    """Collects the timesteps at which `model`'s network runs on at least `shortest` latents."""
    levels: set[float] = set()

    def note(network: Any, args: tuple[Tensor, ...]) -> None:
        if args[0].shape[2] >= shortest:
            levels.add(float(args[1].max()))

    with model.model.diffusion_model.register_forward_pre_hook(note):
        yield levels


def processor_seconds(work: Callable[[], Any]) -> float:
    """Other programs on the machine change this far less than they do the time that passes."""
    started = time.process_time()
    work()
    return time.process_time() - started
