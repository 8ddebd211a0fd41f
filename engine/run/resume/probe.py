"""Telling whether the model still answers as it did, whatever its patches keep and wherever."""

import logging
import math

import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...models.layout import Layout, pack
from ...paper.calls import Call
from ...plan.geometry import window_latents
from ...plan.plan import Plan
from ..executors.interface import Request, Work
from ..executors.local import LocalExecutor
from ..other_patches import refuse_hidden_timelines

SAMPLES = 256  # of each branch's answer
LEAST_ROUNDING = 1e-5


class Probe:
    """A request, asked of the shortest clip that the model takes: two latents, on most."""

    def __init__(self, patcher: ModelPatcher, layout: Layout, plan: Plan) -> None:
        self.patcher, self.layout = patcher, layout
        self.executor = LocalExecutor(patcher.model, layout, plan.parts)
        self.is_possible = True

    def __call__(self, request: Request) -> Tensor | None:
        """Some of x0 − x. None for a video in one piece whose model or patches allow no cut."""
        try:
            return self._answer(request) if self.is_possible else None
        except Exception as error:
            logging.getLogger("Diff-VF").debug("Diff-VF: the model takes no probe: %s", error)
            self.is_possible = False
            return None

    def _answer(self, request: Request) -> Tensor:
        layout, timebase = self.layout, self.layout.family.timebase
        layout.require_windowable()
        refuse_hidden_timelines(self.patcher, request.options)
        shortest = timebase.frames(timebase.remainder + max(2, timebase.grid))
        length = min(window_latents(shortest, layout.family), layout.length)
        work = Work(layout.view(Call(tuple(range(length)), ())))
        streams = self.executor.streams(request.x, work)
        answer = self.executor.answer(request, request.prompts, work, streams)
        changes = torch.stack(
            [(pack(answer[n]) - pack(streams)).flatten() for n in request.branches]
        )
        stride = math.ceil(changes.shape[1] / SAMPLES) | 1  # odd, so as not to stay in one column
        return changes[:, ::stride].cpu().contiguous()

    @property
    def rounding(self) -> float:
        """By how much two answers of one model may differ, as under other memory settings."""
        return max(2 * torch.finfo(self.patcher.model.get_dtype_inference()).eps, LEAST_ROUNDING)


def agree(saved: Tensor, fresh: Tensor, tolerance: float) -> bool:
    return saved.shape == fresh.shape and bool((saved - fresh).norm() <= tolerance * fresh.norm())
