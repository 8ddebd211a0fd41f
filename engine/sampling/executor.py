"""Running the model on a list of calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import comfy.model_management
import comfy.utils
import torch
from torch import Tensor

from ..method.slices import take
from ..models.family import Cond
from ..models.layout import Layout
from ..models.view import View
from .conds import CondCutter, can_share_a_pass, confined
from .other_patches import Options, OtherPatches, calls_per_pass

Conds = list[list[Cond] | None]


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


class Executor(Protocol):
    """Where a step's calls run. The calls are independent of one another."""

    def predictions(self, request: Request, views: Sequence[View]) -> Iterator[list[list[Tensor]]]:
        """For each view in order: for each cond list, the x0 of each stream."""


class LocalExecutor:
    """Runs calls in this process, on the devices that ComfyUI has loaded the model onto."""

    def __init__(self, layout: Layout, cutter: CondCutter, other_patches: OtherPatches) -> None:
        self.layout, self.cutter, self.other_patches = layout, cutter, other_patches

    def predictions(self, request: Request, views: Sequence[View]) -> Iterator[list[list[Tensor]]]:
        family = self.layout.family
        shareable = family.batches and can_share_a_pass(request.conds, family.unbatched)
        per_slot = request.x.numel() // self.layout.shapes[0][family.axis]
        call_size = per_slot * max((len(view.slots) for view in views), default=0)
        size = calls_per_pass(request.options, call_size) if shareable else 1
        for _, alike in groupby(views, key=lambda view: len(view.slots)):
            pending = list(alike)
            for first in range(0, len(pending), size):
                yield from self._one_pass(request, pending[first : first + size])

    def inputs(self, conds: Conds, x: Tensor, view: View) -> tuple[Conds, Tensor, list[torch.Size]]:
        """One call's conds and tensor, and the shapes of that tensor's streams."""
        streams = self.layout.unpack(x)
        cut = list(map(take, streams, view.indices, self.layout.axes))
        shapes = [stream.shape for stream in cut]
        packed = cut[0] if len(cut) == 1 else comfy.utils.pack_latents(cut)[0]
        return self.cutter.cut(conds, view, streams[0], shapes), packed, shapes

    def _one_pass(self, request: Request, views: Sequence[View]) -> Iterator[list[list[Tensor]]]:
        conds, xs, shapes = zip(
            *(self.inputs(request.conds, request.x, v) for v in views), strict=True
        )
        sigma = request.sigma[: len(xs[0])]  # one per batch item, or per frame; all are equal
        if len(views) == 1:
            options = self.other_patches.options_for(request.options, views[0])
            outputs = request(conds[0], xs[0], sigma, options)
        else:
            # Side by side, each call is an area with conds of its own. ComfyUI then batches the
            # areas as far as memory allows, and spreads them over its GPUs.
            shape = xs[0].shape
            areas: Conds = [
                whole
                and [confined(c, shape, n * shape[2]) for n, own in enumerate(cut) for c in own]
                for whole, cut in zip(request.conds, zip(*conds, strict=True), strict=True)
            ]
            outputs = request(areas, torch.cat(xs, 2), sigma, request.options)
        for n, own_shapes in enumerate(shapes):
            own = [output.chunk(len(views), 2)[n] for output in outputs]
            yield [comfy.utils.unpack_latents(output, own_shapes) for output in own]
