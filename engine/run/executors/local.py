"""Running calls in this thread, one after another."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import comfy.utils
import torch
from torch import Tensor

from ...bands.hook import Order, with_bands
from ...models.family import Cond
from ...models.layout import Layout, pack
from ...paper.slices import take
from ...plan.parts import Part
from ...plan.passes import Pass
from ...timeline import spans
from ..conds import CondCutter
from ..other_patches import OtherPatches
from ..prompts import for_pass
from .interface import Answer, Conds, Indexed, Request, Work


class LocalExecutor:
    def __init__(self, model: Any, layout: Layout, parts: Sequence[Part]) -> None:
        self.layout, self.parts = layout, parts
        self.cutter, self.other_patches = CondCutter(model, layout), OtherPatches(model, layout)

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        for work in works:
            yield self.answer(request, request.prompts, work, self.streams(request.x, work))

    def streams(self, x: Tensor, work: Work) -> list[Tensor]:
        """A call's own part of the sampler's state."""
        return list(
            map(take, self.layout.unpack(x), work.view.indices, self.layout.axes, strict=False)
        )

    def conds(self, prompts: Indexed, work: Work, streams: Sequence[Tensor]) -> Conds:
        chosen = [None if own is None else self._prompts(own, work) for own in prompts]
        whole = streams[0].new_zeros(()).expand(self.layout.shapes[0])  # only its shape is read
        return self.cutter.cut(chosen, work.view, whole, _shapes(streams))

    def answer(
        self, request: Request, prompts: Indexed, work: Work, streams: Sequence[Tensor]
    ) -> Answer:
        x = pack(streams)
        sigma = request.sigma[: len(x)]  # one per batch item, or per frame; all are equal
        options = self.other_patches.options_for(request.options, work.view)
        if work.band:
            options = with_bands(options)
        outputs = request(self.conds(prompts, work, streams), x, sigma, options)
        return [comfy.utils.unpack_latents(output, _shapes(streams)) for output in outputs]

    def branch(
        self, request: Request, branch: int, work: Work, streams: Sequence[Tensor]
    ) -> list[Tensor]:
        """The answer for one branch alone."""
        prompts = [own if n == branch else None for n, own in enumerate(request.prompts)]
        return self.answer(request, prompts, work, streams)[branch]

    def _prompts(self, conds: spans.Prompts, work: Work) -> list[Cond]:
        call, kind = work.view.call, self.layout.family.tokens
        if not isinstance(call, Pass):
            return conds.for_part(self.parts[call.part])
        assert kind and work.band
        if not conds.conds:
            return []
        order_for = partial(Order, kind, work.view, work.band, work.progress)
        return for_pass(conds, call, self.parts, kind, order_for)


def _shapes(streams: Sequence[Tensor]) -> list[torch.Size]:
    return [stream.shape for stream in streams]
