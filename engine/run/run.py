"""The state of one run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ..bands.blocks import AttentionBypassed
from ..models.levels import noise_level
from ..paper.calls import Call
from ..plan.plan import Plan
from ..plan.planning import make_plan
from .clip_sampler import ClipSampler
from .denoiser import Denoiser
from .events import Listener
from .executors.interface import Request, Work, indexed
from .executors.local import LocalExecutor
from .executors.team import Team
from .memory import Memory
from .prepare import KEY
from .references import ReferenceMaker
from .resume.replay import Replay
from .source_guidance import SourceGuidance
from .staging import Staged
from .step_skipping import StepSkipper


class Run:
    """All that changes while sampling. It is ComfyUI's context handler, so it gets every step."""

    def __init__(self, plan: Plan, inputs: Staged, team: Team, listener: Listener) -> None:
        self.plan, self.team, self.listener = plan, team, listener
        patcher = team.patcher
        self.layout = layout = inputs.layout
        self.noised_clips = inputs.start.history.noised_clips
        self.model = patcher.model
        self.model_sampling = patcher.get_model_object("model_sampling")
        self.memory = Memory(plan, layout)
        self.needs = self.memory.needs(self.model, patcher.model_size(), inputs.conds)
        self.denoiser: Denoiser | None = None
        self.local: LocalExecutor | None = None
        self.replay: Replay | None = None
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
        self.guider, self.latent, self.mask = guider, latent, mask
        self.skipper = StepSkipper(self.plan, guider)
        self.memory.add_held_back(guider, noise, extra.get("seed"))
        with self.team.current, self._releasing():  # before ComfyUI cleans the model up
            self._follow_plan()
            if self.guidance:
                self.guidance.start(sigmas, noise, latent, mask)
            if self.plan.references:
                self._make_references(ClipSampler(guider, self.layout, extra, noise, mask))
            return executor(guider, sigmas, extra, callback, noise, latent, mask, *args)

    @contextmanager
    def _releasing(self) -> Iterator[None]:
        """The references hold options that hold this run, so their keys would wait for Python."""
        try:
            yield
        finally:
            self.denoiser = self.local = None

    def _follow_plan(self) -> None:
        if self.plan.splits:
            self.denoiser = self._denoiser(list(self.guider.conds.values()), self.latent)
        self.listener.planned(self.plan, self.needs)

    def _denoiser(self, conds: Any, latent: Tensor) -> Denoiser:
        layout = self.layout
        self.local = executor = LocalExecutor(self.model, layout, self.plan.parts)
        cutter = executor.cutter
        # Cut the video's end once for each prompt, so that a bad cond stops the run now.
        end = tuple(range(layout.length - self.plan.geometry.window, layout.length))
        prompts = indexed(conds)
        for part in range(len(self.plan.parts)):
            work = Work(layout.view(Call(end, (), part)))
            executor.conds(prompts, work, executor.streams(latent, work))
        keys = ", ".join(sorted(cutter.left_to_host))
        if keys and self.plan.band:
            self._give_up_bands(f"only the model knows how to cut {keys}")
        if keys and self.plan.clips:
            note = f"{layout.family.name} gets no dilated clips: only it knows how to cut {keys}."
            self.plan = replace(self.plan, clips=[], notes=[*self.plan.notes, note])
        return Denoiser(self.plan, layout, self.team.executor(executor), latent, self.mask)

    def _give_up_bands(self, obstacle: str) -> None:
        """For a reason that shows only once the model runs."""
        asked = self.team.patcher.model_options[KEY]
        self.plan = make_plan(asked, replace(self.plan.job, obstacle=obstacle))

    def _make_references(self, sampler: ClipSampler) -> None:
        assert self.denoiser and self.local
        latent = self.guidance.source if self.guidance else self.latent
        maker = ReferenceMaker(sampler, self.denoiser, self.local, latent)
        if not maker.fits(self.noised_clips):
            self.noised_clips = maker.make(self.listener, self.replay)
        if self.replay:
            self.replay.follow(self.noised_clips)
        self.denoiser.references = maker.references(self.noised_clips)

    def should_use_context(self, *request: Any) -> bool:
        return bool(self.denoiser or self.guidance or self.replay)

    def execute(
        self, calc_cond_batch: Callable[..., list[Tensor]], *arguments: Any
    ) -> list[Tensor]:
        request = Request(calc_cond_batch, *arguments)
        # Some samplers keep their state in float64. ComfyUI's models answer in float32.
        single = replace(request, x=request.x.float(), sigma=request.sigma.float())
        try:
            outputs = self._predict(single)
        except AttentionBypassed:
            outputs = None
        if outputs is None:  # outside the handler, whose traceback would hold the pass's tensors
            self._give_up_bands("another node runs the model's attention in its own way")
            self._follow_plan()
            outputs = self._predict(single)
        return [output.to(request.x.dtype) for output in outputs]

    def _predict(self, request: Request) -> list[Tensor]:
        step = self.plan.step(noise_level(self.model_sampling, float(request.sigma[0])))
        if self.guidance and not step.windows:
            return [self.guidance.source.clone() for _ in request.conds]
        predict = partial(request, request.conds, request.x, request.sigma, request.options)
        if self.denoiser:
            predict = partial(self.denoiser, request, step, partial(self.listener.progressed, step))
        if self.replay:
            predict = partial(self.replay, request, step, predict, self.listener.replayed)
        outputs = self.skipper(request, step.level, predict) if self.denoiser else predict()
        return self.guidance.steer(outputs, step) if self.guidance else outputs
