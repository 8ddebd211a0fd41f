"""One sampling run: the hooks that ComfyUI calls, in the order that it calls them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from comfy.model_base import BaseModel
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from ..core.noise import Recipe
from ..core.plan import Call
from . import samplers, spans
from .conds import CondCutter
from .evaluate import Evaluator, Request
from .families import IMAGE_KEYS, family_of
from .guidance import Guide
from .layout import Layout
from .levels import is_flow, noise_level, sigma_at
from .neighbours import Neighbours, refuse_context_windows, refuse_hidden_timelines
from .plan import Context
from .planning import make_plan, window_latents
from .predictor import Predictor
from .report import Report
from .reuse import Reuser
from .settings import TRAINED

KEY = "diffvf"


def sample(
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    mask: Tensor | None,
    *args: Any,
    latent_shapes: Sequence[torch.Size],
    **kwargs: Any,
) -> Tensor:
    """The OUTER_SAMPLE wrapper. It installs the other hooks in options that last for one run."""
    guider = executor.class_obj
    options = guider.model_options
    refuse_context_windows(options)
    proceed = partial(executor, latent_shapes=latent_shapes, **kwargs)
    if len(sigmas) < 2:  # no steps, as after a split at the very end
        return proceed(noise, latent, sampler, sigmas, mask, *args)
    run = Run(guider, latent_shapes, sigmas, mask)
    settings = run.plan.settings
    if settings.noise and run.layout.length > run.noise_window:
        noise = run.hybrid(noise, settings.noise.fresh)
        if settings.noise.every_step:
            fresh = 1 - (1 - settings.noise.fresh) * settings.noise.every_step
            sampler = samplers.with_step_noise(sampler, partial(run.hybrid, fresh=fresh))
    if run.plan.splits:
        run.layout.require_windowable()
        refuse_hidden_timelines(guider.model_patcher, options)
        add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, KEY, run.prepare, options, True)
    if run.guide:
        sampler, sigmas = run.guide.sampler(sampler), run.respaced(sigmas)
    add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, KEY, run.start, options, True)
    options["context_handler"] = run
    if mask is None or not run.plan.splits or "denoise_mask_function" in options:
        return proceed(noise, latent, sampler, sigmas, mask, *args)
    # What a mask keeps goes from sampler to sampler clean, and returns bit for bit. ComfyUI would
    # hand it on noisy, and the next sampler would keep that. So a later sampler noises it afresh.
    kept = mask == 0
    if not noise.any():
        drawn = torch.randn(noise.shape, generator=torch.Generator().manual_seed(0))
        noise = drawn.to(noise) * kept.to(noise.device)
    result = proceed(noise, latent, sampler, sigmas, mask, *args)
    return torch.where(kept.to(result.device), latent.to(result), result)


class Run:
    """All the state of one run. It is also ComfyUI's context handler."""

    def __init__(
        self, guider: Any, shapes: Sequence[torch.Size], sigmas: Tensor, mask: Tensor | None
    ) -> None:
        patcher, options = guider.model_patcher, guider.model_options
        self.model = patcher.model
        self.model_sampling = patcher.get_model_object("model_sampling")
        family = family_of(self.model)
        conds = [cond for entries in guider.conds.values() for cond in entries]
        self.layout = layout = Layout.of(family, shapes, conds)
        # A mask function, as in Differential Diffusion, may free latents that the mask keeps.
        free = layout.free(None if "denoise_mask_function" in options else mask)
        kept = {latent for latent in range(layout.length) if not free[latent]}
        parts = spans.parts(guider.conds, family.timebase, layout.length)
        levels = [noise_level(self.model_sampling, sigma) for sigma in sigmas.tolist()]
        flow = is_flow(self.model_sampling)
        self.plan = make_plan(options[KEY], family, flow, parts, levels, kept)
        guidance = self.plan.settings.guidance
        self.guide = guidance and Guide(guidance, layout, self.model, self.model_sampling)
        context = Context(
            has_image=any(IMAGE_KEYS & cond.keys() for cond in conds),
            kept_look_noisy=type(self.model).scale_latent_inpaint is BaseModel.scale_latent_inpaint,
            source_is_enough=not self.guide or self.guide.is_enough(mask),
        )
        self.plan = replace(self.plan, context=context)
        self.predictor: Predictor | None = None

    @cached_property
    def noise_window(self) -> int:
        if self.plan.settings.windows:
            return self.plan.geometry.window
        return window_latents(TRAINED, self.layout.family)

    @cached_property
    def recipe(self) -> Recipe:
        return self.plan.noise_recipe(self.noise_window)

    def hybrid(self, noise: Tensor, fresh: float) -> Tensor:
        shaped = noise.clone(memory_format=torch.contiguous_format)
        self.recipe.mix(self.layout.video(noise), fresh, self.layout.video(shaped))
        return shaped

    def respaced(self, sigmas: Tensor) -> Tensor:
        """The schedule, with the steps that guidance has put into the plan."""
        sampling = self.model_sampling
        given = {noise_level(sampling, sigma): sigma for sigma in sigmas.tolist()}
        if all(level in given for level in self.plan.levels):
            return sigmas
        return sigmas.new_tensor(
            [given.get(t) or sigma_at(sampling, t) * (t > 0) for t in self.plan.levels]
        )

    def prepare(
        self, executor: Any, model: Any, shape: Any, conds: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """The PREPARE_SAMPLING wrapper: memory is reserved for the largest call, not the video."""
        layout = self.layout
        views = [layout.view(call) for call in self.plan.every_call]
        call_shapes = [list(own) for own in layout.shapes]
        for n, (own, axis) in enumerate(zip(call_shapes, layout.axes, strict=True)):
            own[axis] = max((len(view.indices[n]) for view in views), default=1)
        if len(call_shapes) > 1:
            call_shapes[0] = [shape[0], 1, sum(math.prod(own[1:]) for own in call_shapes)]
        spare = layout.length - self.plan.geometry.window
        short = {
            name: [_shortened(cond, spare) for cond in entries] for name, entries in conds.items()
        }
        real_model, _, *rest = executor(model, call_shapes[0], short, *args, **kwargs)
        return real_model, conds, *rest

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
        layout = self.layout
        if self.plan.splits:
            cutter = CondCutter(self.model, layout, self.plan.parts)
            evaluator = Evaluator(layout, cutter, Neighbours(self.model, layout))
            # Cut the video's end once for each prompt, so that a bad cond stops the run now.
            end = tuple(range(layout.length - self.plan.geometry.window, layout.length))
            for part in range(len(self.plan.parts)):
                evaluator.inputs(
                    list(guider.conds.values()), noise, layout.view(Call(end, (), part))
                )
            if cutter.left_to_host and self.plan.clips:
                keys = ", ".join(sorted(cutter.left_to_host))
                note = (
                    f"{layout.family.name} gets no dilated clips: only it knows how to cut {keys}."
                )
                self.plan = replace(self.plan, clips=[], notes=[*self.plan.notes, note])
            self.predictor = Predictor(self.plan, layout, evaluator, latent)
        if self.guide:
            self.guide.start(self.plan, sigmas, noise, latent, mask)
        self.reuser = Reuser(self.plan, guider)
        self.report = Report(self.plan, layout)
        self.report.announce()
        return executor(guider, sigmas, extra, callback, noise, latent, mask, *args)

    def should_use_context(self, *request: Any) -> bool:
        return bool(self.predictor or self.guide)

    def execute(
        self, calc_cond_batch: Callable[..., list[Tensor]], *arguments: Any
    ) -> list[Tensor]:
        request = Request(calc_cond_batch, *arguments)
        level = noise_level(self.model_sampling, float(request.sigma[0]))
        if self.guide and self.plan.skips(level):
            return [self.guide.source.clone() for _ in request.conds]
        if self.predictor:
            outputs = self.reuser(
                request, level, partial(self.predictor, request, level, self.report.finished)
            )
        else:
            outputs = request(request.conds, request.x, request.sigma, request.options)
        return self.guide.steer(outputs, level) if self.guide else outputs


def _shortened(cond: dict[str, Any], spare: int) -> dict[str, Any]:
    """SCAIL-2's reference masks are the one cond whose length enters ComfyUI's estimate."""
    masks = cond.get("ref_mask_28ch")
    return cond if masks is None else {**cond, "ref_mask_28ch": masks[:, : masks.shape[1] - spare]}
