"""From what a sampler was given to its plan. It needs no weights, so the preview uses it too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from comfy.samplers import Sampler
from torch import Tensor

from ..models.family import Cond, Family, NamedConds, all_conds
from ..models.keyframes import require_pictures_taken, way_of
from ..models.layout import Layout
from ..models.levels import is_flow, noise_level
from ..models.table import family_of, with_its_sound
from ..plan.errors import InputError
from ..plan.parts import Part
from ..plan.plan import Job, Plan
from ..plan.planning import make_plan, window_of
from ..plan.settings import GuidanceMode, Settings
from ..timeline import dialogue, spans
from ..timeline.control import control_of
from ..timeline.hand_over import Start
from ..timeline.keep import resampling_note
from ..timeline.keyframes import Placed, placed
from ..timeline.sharing import inheriting, require_pictures_seen
from ..timeline.short_inputs import require_long_enough, short_sound
from . import samplers, schedule, source
from .other_patches import obstacle_to_bands

KEY = "diffvf"  # of the Settings in a model's options, and of our wrappers
LISTENER = "diffvf_listener"


def levels_of(patcher: Any, sigmas: Sequence[float]) -> list[float]:
    schedule.require_finite(sigmas)
    model_sampling = patcher.get_model_object("model_sampling")
    return [noise_level(model_sampling, sigma) for sigma in sigmas[schedule.unpadded(sigmas)]]


def layout_of(patcher: Any, shapes: Sequence[Any], conds: Sequence[Cond]) -> Layout:
    family = with_its_sound(family_of(patcher.model), patcher.model, shapes)
    layout = Layout.of(family, shapes, conds)
    if control_of(conds):  # the latent has no reference until the control is encoded
        layout = replace(layout, references=0)
    settings: Settings = patcher.model_options[KEY]
    loops = any(own and own.loop for own in (settings.long_video, settings.windows))
    return layout.looped() if loops else layout


def rate_of(conds: Sequence[Cond], start: Start, layout: Layout) -> float:
    return spans.typed_fps(conds) or start.fps or layout.fps


def _keyframes(conds: Sequence[Cond], start: Start, layout: Layout) -> list[Placed]:
    fps = rate_of(conds, start, layout)
    found = placed(conds, layout.family, layout.length, fps, start.history.padding)
    free = layout.free(start.mask) if found else []
    for own in found:
        if not free[own.latent]:
            raise InputError(
                f"The keyframe at {own.keyframe.seconds:g} s lies in a part of the video that is "
                "kept, or that already has a picture. Move it, or remove it.",
                own.keyframe.origin,
            )
    return found


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    conds: NamedConds  # with all that is on the timeline worked in, but for the keyframes
    keyframes: Sequence[Placed]


def prepare(
    patcher: Any,
    layout: Layout,
    conds: NamedConds,
    sigmas: Sequence[float],
    start: Start,
    sampler: Sampler | None = None,
) -> Prepared:
    settings: Settings = patcher.model_options[KEY]
    family, fps = layout.family, rate_of(all_conds(conds), start, layout)
    keyframes = _keyframes(all_conds(conds), start, layout)
    # A model that sees the whole video at once needs no help to say a line only once.
    if family.audio and window_of(settings, family, layout.length, fps) < layout.length:
        conds = {name: dialogue.said_once(each, layout.frames, fps) for name, each in conds.items()}
    conds = {name: inheriting(each, family) for name, each in conds.items()}
    job = _job(patcher, layout, conds, sigmas, start, keyframes)
    plan = make_plan(settings, replace(job, later_stages=samplers.later_stages(sampler)))
    if sampler and (guidance := plan.settings.guidance) and guidance.mode is GuidanceMode.PAPER:
        samplers.require_state_kept(sampler)
    if keyframes:
        require_pictures_taken(layout.family.name, patcher.model)
    if plan.splits:
        layout.require_windowable()
        schedule.require_progress(plan.job.levels)
        require_long_enough(all_conds(conds), layout, fps)
    return Prepared(plan, conds, keyframes)


def _job(
    patcher: Any,
    layout: Layout,
    conds: NamedConds,
    sigmas: Sequence[float],
    start: Start,
    keyframes: Sequence[Placed],
) -> Job:
    settings: Settings = patcher.model_options[KEY]
    guidance, family, mask = settings.guidance, layout.family, start.mask
    # A mask function, as in Differential Diffusion, may free latents that the mask keeps.
    free = layout.free(None if "denoise_mask_function" in patcher.model_options else mask)
    every_cond = spans.distinct_but_for_text(all_conds(conds), family)
    fps = rate_of(all_conds(conds), start, layout)
    shown = tuple(own.latent for own in keyframes)
    model_sampling = patcher.get_model_object("model_sampling")
    remaining = schedule.remaining(model_sampling, sigmas[schedule.unpadded(sigmas)])
    return Job(
        family,
        is_flow(model_sampling),
        _parts(conds, layout, fps, keyframes, start.history.padding),
        levels_of(patcher, sigmas),
        fps,
        kept=frozenset(latent for latent in range(layout.length) if not free[latent]),
        redraws=start.redraws,
        inpaints=start.inpaints,
        has_latent_timesteps=all(map(family.takes_latent_timesteps, every_cond)),
        source_is_enough=not guidance or source.is_enough(guidance.source, layout, mask),
        given=frozenset(layout.given(every_cond, mask).union(shown)),
        prompts_share_a_pass=all(spans.differ_only_in_text(own, family) for own in conds.values()),
        keyframes=tuple(placed.frame for placed in keyframes),
        padding=start.history.padding,
        saved_as=start.history.saved_as,
        recut=bool(keyframes) and way_of(family.name).recut,
        notes=(*short_sound(every_cond, layout, start, fps), *resampling_note(start.history, fps)),
        remaining_levels=[noise_level(model_sampling, sigma) for sigma in remaining],
        continues=start.continues,
        obstacle=_obstacle(patcher, family, every_cond, mask),
    )


def _parts(
    conds: NamedConds, layout: Layout, fps: float, keyframes: Sequence[Placed], padding: int
) -> list[Part]:
    parts = spans.parts(conds, layout.family.timebase, layout.length, fps, padding)
    for own in conds.values():
        require_pictures_seen(own, parts, layout, fps)
    if not (keyframes and way_of(layout.family.name).restarts):
        return parts
    opening = {own.latent for own in keyframes if own.opens}
    return [replace(part, opened=part.shot.start in opening) for part in parts]


def _obstacle(
    patcher: Any, family: Family, conds: Sequence[Cond], mask: Tensor | None
) -> str | None:
    """Why attention cannot be in bands, as far as can be told before sampling."""
    for cond in conds:
        if "area" in cond:
            return "a prompt has an area, which ComfyUI crops out of each call"
        if (group := cond.get("hooks")) and any(
            len(h.hook_keyframe.keyframes) > 1 for h in group.hooks
        ):
            return "a hook has keyframes, which a reference clip would use up"
        if reason := family.obstacle(cond, mask):
            return reason
    return obstacle_to_bands(patcher, family)
