"""From the nodes' settings to the plan of one run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..paper import skip_residual
from ..paper.calls import Call
from ..paper.weighted_windows import Geometry
from . import presets
from .clips import dilated, under_each_prompt
from .geometry import LONGEST_PASS, band_of, geometry_of, limits_of, window_latents
from .parts import Part, shares_by_latent, shots
from .passes import Splitter
from .plan import Job, Plan
from .references import References
from .settings import TRAINED, Clips, GuidanceMode, Preset, Settings, Weighting, Windows
from .traits import Traits
from .windows import overlapping


def make_plan(asked: Settings, job: Job) -> Plan:
    model, notes = job.model, list(job.notes)
    settings = _resolved(asked, job, notes)
    levels = job.levels
    if settings.guidance and settings.guidance.mode is GuidanceMode.LAYOUT:
        levels = skip_residual.respaced(levels, settings.guidance.strength)
        if len(levels) == 2 and levels[1] == 0:
            notes.append("Skip Residual Guidance does nothing in a single step at this denoise.")
    geometry = Geometry(job.length, job.length, 0, model.timebase.causal)
    if settings.windows:
        geometry = geometry_of(settings.windows, model, job.length)
    plan = Plan(job, settings, geometry, [], [], [], levels, notes)
    if settings.windows and settings.windows.band_frames and plan.splits:
        return _in_bands(plan, settings.windows)
    return _in_windows(plan)


def window_of(asked: Settings, model: Traits, length: int, fps: float) -> int:
    """The most latents that the model sees together. It needs no plan."""
    if not (asked.long_video or asked.windows or (asked.dilation and asked.fuse)):
        return length
    return window_latents(_window_frames(asked, model, length, fps), model)


def _in_bands(plan: Plan, windows: Windows) -> Plan:
    job, geometry, settings = plan.job, plan.geometry, plan.settings
    limits = limits_of(geometry, job.model, settings.workers.min_passes if settings.workers else 1)
    together = job.prompts_share_a_pass
    passes = Splitter(geometry, limits, job.parts, job.kept, together, 0 in job.given).passes()
    if settings.fuse and settings.fuse.strength:
        has_source = settings.guidance or job.redraws
        finished = range(job.length) if has_source else job.kept
        references = References(geometry, job.model.timebase, job.parts, job.given, finished)
        passes = [replace(call, holds=references.holds(call.latents)) for call in passes]
    notes = list(plan.notes)
    if not together and len(job.parts) > len(shots(job.parts)):
        notes.append("The spans differ in more than their text, so each needs passes of its own.")
    return replace(
        plan,
        windows=passes,
        denser=passes,
        band=band_of(windows, geometry, job.model),
        references=list(dict.fromkeys(hold.clip for call in passes for hold in call.holds)),
        notes=notes,
    )


def _in_windows(plan: Plan) -> Plan:
    job, settings, geometry = plan.job, plan.settings, plan.geometry
    windows = denser = overlapping(geometry, job.parts, job.kept)
    if settings.windows and settings.windows.extra_overlap_frames:
        frames = settings.windows.extra_overlap_frames
        extra = math.ceil(frames / job.model.timebase.frames_per_latent)
        denser = overlapping(geometry, job.parts, job.kept, extra)
    clips, notes = _clips(settings, geometry, job.parts, job.kept), list(plan.notes)
    if any(part.cast for part in job.parts):
        notes.append("keep_cast needs attention bands, so each shot has a subject of its own.")
    if clips and len(job.parts) > len(shots(job.parts)):
        notes.append("Every dilated clip runs under every prompt. Attention bands cost far less.")
    return replace(plan, windows=windows, denser=denser, clips=clips, notes=notes)


def _resolved(settings: Settings, job: Job, notes: list[str]) -> Settings:
    """The settings that will apply. `notes` gets a line on each that will not."""
    if settings.guidance and settings.guidance.strength == 0:
        settings = replace(settings, guidance=None)
    model, long_video = job.model, settings.long_video
    frames = _window_frames(settings, model, job.length, job.fps)
    if settings.windows:
        settings = replace(settings, windows=replace(settings.windows, frames=frames))
    banded = presets.wants_bands(settings) and _bands_are_possible(settings, job, frames, notes)
    if long_video:
        frames = model.timebase.frames(window_latents(frames, model))
        settings = presets.expand(settings, long_video, frames, job, banded)
    if settings.windows and not banded:
        settings = replace(settings, windows=replace(settings.windows, band_frames=0))
    if reason := _why_no_global_path(settings, model, banded):
        notes.append(reason)
        return replace(settings, dilation=None, fuse=None)
    if settings.dilation and not settings.windows:
        # The paper's ablation of its weighted windows: plain ones.
        return replace(settings, windows=Windows(weighting=Weighting.FLAT))
    return settings


def _window_frames(settings: Settings, model: Traits, length: int, fps: float) -> int:
    """Unless a window is asked for, a video that the model can make whole is not split."""
    long_video, windows = settings.long_video, settings.windows
    if asked := (windows and windows.frames) or (long_video and long_video.window_frames):
        return asked
    frames = model.timebase.frames(length)
    literal = long_video is not None and long_video.preset is Preset.PAPER
    if not literal and (model.trained_frames or 0) < frames <= model.longest_seconds * fps + 1:
        return frames
    return TRAINED


def _bands_are_possible(settings: Settings, job: Job, frames: int, notes: list[str]) -> bool:
    model, obstacle = job.model, job.obstacle
    window = window_latents(frames, model)
    asked = settings.windows and settings.windows.band_frames
    if job.inpaints and not asked:
        obstacle = "in inpainting they follow the source's changes of light more closely"
    if not model.pass_windows:
        if not asked:
            return False  # for such a model the presets mean windows
        obstacle = f"Diff-VF does not know how {model.name} lays out its tokens"
    elif window > LONGEST_PASS // 2:
        obstacle = "the window is too long for them"
    if obstacle and job.length > window:
        notes.append(f"Overlapping windows take the place of attention bands: {obstacle}.")
    return not obstacle


def _why_no_global_path(settings: Settings, model: Traits, banded: bool) -> str | None:
    if settings.fuse and not settings.dilation:
        return "Local-Global Fuse does nothing without a Temporal Extended Sampler."
    if settings.dilation and not settings.fuse:
        return "Temporal Extended Sampler does nothing without a Local-Global Fuse."
    if settings.dilation and model.no_dilation and not banded:
        return f"{model.name} gets no dilated clips: {model.no_dilation}."
    return None


def _generates(call: Call, kept: Collection[int]) -> bool:
    return any(latent not in kept for latent in call.counted)


def _clips(
    settings: Settings, geometry: Geometry, parts: Sequence[Part], kept: Collection[int]
) -> list[Call]:
    if not (settings.dilation and settings.fuse and settings.fuse.strength):
        return []
    if geometry.loop and geometry.window == geometry.period:
        return []
    by_shot = dilated(geometry, parts, settings.dilation.clips is Clips.PAPER)
    useful = [clip for clips in by_shot for clip in clips if _generates(clip, kept)]
    return under_each_prompt(useful, shares_by_latent(parts))
