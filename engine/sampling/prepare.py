"""From what a sampler was given to its plan. It needs no weights, so the preview uses it too."""

from collections.abc import Sequence
from typing import Any

from comfy.model_base import BaseModel
from torch import Tensor

from ..editing import spans
from ..editing.hand_over import Start
from ..method.plan import Job, Plan
from ..method.planning import make_plan
from ..method.settings import Settings
from ..models.family import IMAGE_KEYS, Cond, Family
from ..models.layout import Layout
from ..models.levels import is_flow, noise_level
from . import schedule, source
from .other_patches import obstacle_to_bands

KEY = "diffvf"  # of the Settings in a model's options, and of our wrappers


def levels_of(patcher: Any, sigmas: Sequence[float]) -> list[float]:
    schedule.require_finite(sigmas)
    model_sampling = patcher.get_model_object("model_sampling")
    return [noise_level(model_sampling, sigma) for sigma in sigmas[schedule.unpadded(sigmas)]]


def prepare(
    patcher: Any,
    layout: Layout,
    conds: dict[str, list[Cond]],
    sigmas: Sequence[float],
    start: Start,
    obstacle: str | None = None,
) -> Plan:
    mask = start.mask
    settings: Settings = patcher.model_options[KEY]
    # A mask function, as in Differential Diffusion, may free latents that the mask keeps.
    free = layout.free(None if "denoise_mask_function" in patcher.model_options else mask)
    guidance, family = settings.guidance, layout.family
    every_cond = [cond for entries in conds.values() for cond in entries]
    fps = spans.typed_fps(every_cond) or start.fps or layout.fps
    job = Job(
        family,
        is_flow(patcher.get_model_object("model_sampling")),
        spans.parts(conds, family.timebase, layout.length, fps),
        levels_of(patcher, sigmas),
        fps,
        kept=frozenset(latent for latent in range(layout.length) if not free[latent]),
        redraws=start.redraws,
        inpaints=start.inpaints,
        has_image=any(IMAGE_KEYS & cond.keys() for cond in every_cond),
        kept_look_noisy=type(patcher.model).scale_latent_inpaint is BaseModel.scale_latent_inpaint,
        source_is_enough=not guidance or source.is_enough(guidance.source, layout, mask),
        given=frozenset(layout.given(every_cond, mask)),
        prompts_share_a_pass=all(spans.differ_only_in_text(own, family) for own in conds.values()),
        obstacle=obstacle or _obstacle(patcher, family, every_cond, mask),
    )
    plan = make_plan(settings, job)
    if plan.splits:
        schedule.require_progress(job.levels)
    return plan


def _obstacle(
    patcher: Any, family: Family, conds: Sequence[Cond], mask: Tensor | None
) -> str | None:
    """Why attention cannot be in bands, as far as can be told before sampling."""
    for cond in conds:
        if "area" in cond:
            return "a prompt has an area, which ComfyUI crops out of each call"
        if reason := family.obstacle(cond, mask):
            return reason
    return obstacle_to_bands(patcher, family)
