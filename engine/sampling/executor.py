"""Running the model on a step's calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Protocol

import comfy.model_management
import comfy.utils
import torch
from torch import Tensor

from ..editing import spans
from ..method.bands import Band
from ..method.passes import Pass
from ..method.slices import take
from ..method.timeline import Part
from ..models.family import Cond
from ..models.layout import Layout
from ..models.view import View
from .attention.hook import Order, with_bands
from .conds import CondCutter, can_be_areas, confined
from .other_patches import Options, OtherPatches, calls_at_once
from .prompts import for_pass

Conds = list[list[Cond] | None]
Indexed = list[spans.Prompts | None]
Answer = list[list[Tensor]]  # for each cond list, the x0 of each stream


@dataclass(frozen=True)
class Request:
    """What ComfyUI asks of the model at one noise level: an x0 for each cond list."""

    calc_cond_batch: Callable[..., list[Tensor]]
    model: Any
    conds: Conds
    x: Tensor
    sigma: Tensor
    options: Options

    def __call__(self, conds: Conds, x: Tensor, sigma: Tensor, options: Options) -> list[Tensor]:
        comfy.model_management.throw_exception_if_processing_interrupted()
        return self.calc_cond_batch(self.model, conds, x, sigma, options)


@dataclass(frozen=True)
class Work:
    """One call of one step."""

    view: View
    band: Band | None = None
    progress: Callable[[float], None] = lambda done: None  # told the share of a pass that is done


class Executor(Protocol):
    """Where a step's calls run. The calls are independent of one another."""

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        """In the order of `works`."""


class LocalExecutor:
    """Runs calls in this process, on the devices that ComfyUI has loaded the model onto."""

    def __init__(self, model: Any, layout: Layout, parts: Sequence[Part]) -> None:
        self.layout, self.parts = layout, parts
        self.cutter, self.other_patches = CondCutter(model, layout), OtherPatches(model, layout)

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        family = self.layout.family
        side_by_side = family.batches and can_be_areas(request.conds, family.unbatched)
        prompts = indexed(request.conds)
        count = calls_at_once(request.options) if side_by_side else 1
        for _, group in groupby(works, key=lambda work: tuple(map(len, work.view.indices))):
            alike = list(group)
            for first in range(0, len(alike), count):
                yield from self._at_once(request, prompts, alike[first : first + count])

    def inputs(
        self, prompts: Indexed, x: Tensor, work: Work
    ) -> tuple[Conds, Tensor, list[torch.Size]]:
        """One call's conds and tensor, and the shapes of that tensor's streams."""
        streams = self.layout.unpack(x)
        cut = list(map(take, streams, work.view.indices, self.layout.axes))
        shapes = [stream.shape for stream in cut]
        packed = cut[0] if len(cut) == 1 else comfy.utils.pack_latents(cut)[0]
        chosen = [None if own is None else self._prompts(own, work) for own in prompts]
        return self.cutter.cut(chosen, work.view, streams[0], shapes), packed, shapes

    def _prompts(self, conds: spans.Prompts, work: Work) -> list[Cond]:
        call, kind = work.view.call, self.layout.family.tokens
        if not isinstance(call, Pass):
            return conds.for_part(self.parts[call.part])
        assert kind and work.band
        if not conds.conds:
            return []
        order_for = partial(Order, kind, work.view, work.band, work.progress)
        return for_pass(conds, call, self.parts, kind, order_for)

    def _at_once(
        self, request: Request, prompts: Indexed, works: Sequence[Work]
    ) -> Iterator[Answer]:
        inputs = (self.inputs(prompts, request.x, work) for work in works)
        conds, xs, shapes = zip(*inputs, strict=True)
        sigma = request.sigma[: len(xs[0])]  # one per batch item, or per frame; all are equal
        options = request.options
        if len(works) == 1:
            options = self.other_patches.options_for(options, works[0].view)
        if works[0].band:
            options = with_bands(options)
        if len(works) == 1:
            outputs = request(conds[0], xs[0], sigma, options)
        else:
            outputs = request(_as_areas(conds, xs[0].shape), torch.cat(xs, 2), sigma, options)
        for n, own_shapes in enumerate(shapes):
            own = [output.chunk(len(works), 2)[n] for output in outputs]
            yield [comfy.utils.unpack_latents(output, own_shapes) for output in own]


def indexed(conds: Conds) -> Indexed:
    return [None if entries is None else spans.Prompts(entries) for entries in conds]


def _as_areas(calls: Sequence[Conds], shape: torch.Size) -> Conds:
    """Side by side, each call is an area with conds of its own. ComfyUI deals those to its GPUs."""
    areas: Conds = [None if entries is None else [] for entries in calls[0]]
    for n, call in enumerate(calls):
        for joined, entries in zip(areas, call, strict=True):
            if joined is not None:
                joined += [confined(cond, shape, n * shape[2]) for cond in entries or ()]
    return areas
