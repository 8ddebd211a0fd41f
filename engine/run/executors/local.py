"""Running calls in this thread, one after another."""

from collections.abc import Iterator, Sequence
from typing import Any

import comfy.utils
import torch
from torch import Tensor

from ...bands.hook import with_bands
from ...bands.order import PassOrder
from ...models.family import Cond
from ...models.layout import Layout, pack
from ...paper.slices import take
from ...plan.parts import Part
from ...plan.passes import Pass
from ...timeline import spans
from ..conds import CondCutter
from ..kept import with_noise_shares
from ..other_patches import OtherPatches
from ..prompts import for_pass
from .interface import Answer, Conds, Indexed, Request, Work
from .pieces import PieceSizes
from .readings import Readings


class LocalExecutor:
    def __init__(self, model: Any, layout: Layout, parts: Sequence[Part]) -> None:
        self.layout, self.parts = layout, parts
        self.cutter, self.other_patches = CondCutter(model, layout), OtherPatches(model, layout)
        self.readings, self.pieces = Readings(self.other_patches), PieceSizes()

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        for work in works:
            yield self.answer(request, request.prompts, work, self.streams(request.x, work))

    def streams(self, x: Tensor, work: Work) -> list[Tensor]:
        """A call's own part of the sampler's state."""
        return list(
            map(take, self.layout.unpack(x), work.view.indices, self.layout.axes, strict=False)
        )

    def conds(
        self,
        prompts: Indexed,
        work: Work,
        streams: Sequence[Tensor],
        order: PassOrder | None = None,
    ) -> Conds:
        chosen = [None if each is None else self._prompts(each, work, order) for each in prompts]
        whole = streams[0].new_zeros(()).expand(self.layout.shapes[0])  # only its shape is read
        return self.cutter.cut(chosen, work.view, whole, _shapes(streams))

    def answer(
        self, request: Request, prompts: Indexed, work: Work, streams: Sequence[Tensor]
    ) -> Answer:
        x = pack(streams)
        sigma = request.sigma[: len(x)]  # one per batch item, or per frame; all are equal
        options = self.other_patches.options_for(request.options, work.view)
        if work.noise_shares:
            options = with_noise_shares(options, work.noise_shares)
        order = self._order(request, work, x)

        def ask(order: PassOrder | None) -> Answer:
            conds = self.conds(prompts, work, streams, order)
            outputs = request(conds, x, sigma, with_bands(options) if order else options)
            return [comfy.utils.unpack_latents(output, _shapes(streams)) for output in outputs]

        return self.pieces.within_memory(ask, order) if order else ask(None)

    def branch(
        self, request: Request, branch: int, work: Work, streams: Sequence[Tensor]
    ) -> list[Tensor]:
        """The answer for one branch alone."""
        prompts = [own if n == branch else None for n, own in enumerate(request.prompts)]
        return self.answer(request, prompts, work, streams)[branch]

    def _order(self, request: Request, work: Work, x: Tensor) -> PassOrder | None:
        call, kind, band = work.view.call, self.layout.family.tokens, work.band
        if not (isinstance(call, Pass) and kind and band):
            return None
        readings = [self.readings.of(each, request, kind, band) for each in work.references]
        references = list(zip(call.holds, readings, strict=True))
        piece = self.pieces.size(request.model, x, len(call.latents), band.window)
        return PassOrder(
            kind, work.view, band, references=references, piece=piece, progress=work.progress
        )

    def _prompts(self, conds: spans.Prompts, work: Work, order: PassOrder | None) -> list[Cond]:
        call = work.view.call
        if not (isinstance(call, Pass) and order and conds.conds):
            return conds.for_part(self.parts[call.part])
        return for_pass(conds, call, self.parts, order)


def _shapes(streams: Sequence[Tensor]) -> list[torch.Size]:
    return [stream.shape for stream in streams]
