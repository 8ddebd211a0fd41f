"""The state of one run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ..method.calls import Call
from ..method.plan import Plan
from ..models.layout import Layout
from ..models.levels import noise_level
from .conds import CondCutter
from .denoiser import Denoiser
from .events import Listener
from .executor import LocalExecutor, Request
from .other_patches import OtherPatches
from .source_guidance import SourceGuidance
from .step_skipping import StepSkipper


class Run:
    """All that changes while sampling. It is ComfyUI's context handler, so it gets every step."""

    def __init__(self, plan: Plan, layout: Layout, patcher: Any, listener: Listener) -> None:
        self.plan, self.layout, self.listener = plan, layout, listener
        self.model = patcher.model
        self.model_sampling = patcher.get_model_object("model_sampling")
        self.denoiser: Denoiser | None = None
        self.guidance: SourceGuidance | None = None
        if plan.settings.guidance:
            self.guidance = SourceGuidance(plan, layout, self.model, self.model_sampling)

    def start(
        self,
        executor: Any,
        guider: Any,
        sigmas: Tensor,
        extra: Any,
        callback: Any,
        noise: Tensor,
        latent: Tensor,
        mask: Tensor | None,
        *args: Any,
    ) -> Tensor:
        """The SAMPLER_SAMPLE wrapper: the conds and the latent are now in the model's own form."""
        if self.plan.splits:
            self.denoiser = self._denoiser(list(guider.conds.values()), latent)
        if self.guidance:
            self.guidance.start(sigmas, noise, latent, mask)
        self.skipper = StepSkipper(self.plan, guider)
        self.listener.planned(self.plan, self.layout)
        return executor(guider, sigmas, extra, callback, noise, latent, mask, *args)

    def _denoiser(self, conds: Any, latent: Tensor) -> Denoiser:
        layout = self.layout
        cutter = CondCutter(self.model, layout, self.plan.parts)
        executor = LocalExecutor(layout, cutter, OtherPatches(self.model, layout))
        # Cut the video's end once for each prompt, so that a bad cond stops the run now.
        end = tuple(range(layout.length - self.plan.geometry.window, layout.length))
        for part in range(len(self.plan.parts)):
            executor.inputs(conds, latent, layout.view(Call(end, (), part)))
        if cutter.left_to_host and self.plan.clips:
            keys = ", ".join(sorted(cutter.left_to_host))
            note = f"{layout.family.name} gets no dilated clips: only it knows how to cut {keys}."
            self.plan = replace(self.plan, clips=[], notes=[*self.plan.notes, note])
        return Denoiser(self.plan, layout, executor, latent)

    def should_use_context(self, *request: Any) -> bool:
        return bool(self.denoiser or self.guidance)

    def execute(
        self, calc_cond_batch: Callable[..., list[Tensor]], *arguments: Any
    ) -> list[Tensor]:
        request = Request(calc_cond_batch, *arguments)
        step = self.plan.step(noise_level(self.model_sampling, float(request.sigma[0])))
        if self.guidance and not step.windows:
            return [self.guidance.source.clone() for _ in request.conds]
        if self.denoiser:
            predict = partial(self.denoiser, request, step, self.listener)
            outputs = self.skipper(request, step.level, predict)
        else:
            outputs = request(request.conds, request.x, request.sigma, request.options)
        return self.guidance.steer(outputs, step) if self.guidance else outputs
