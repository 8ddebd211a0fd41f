"""From the nodes' settings to the plan of one run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from . import presets, skip_residual
from .calls import Call
from .clips import a_few, dilated, under_each_prompt
from .plan import Job, Plan
from .settings import (
    HALF,
    TRAINED,
    Clips,
    Fusion,
    GuidanceMode,
    Settings,
    Spacing,
    Weighting,
    Windows,
)
from .timeline import Part, shots
from .traits import Traits
from .windows import Geometry, overlapping


def window_latents(frames: int, model: Traits) -> int:
    if frames == TRAINED:
        if model.trained_frames is None:
            raise ValueError(_unknown_length(model))
        frames = model.trained_frames
    shortest = model.timebase.frames(model.timebase.remainder + max(2, model.timebase.grid))
    if frames < shortest:
        raise ValueError(
            f"window_frames is {frames}, and {model.name} needs at least {shortest}. "
            "Set it to 0 for the length that the model was trained on."
        )
    latents = model.timebase.latents(frames)
    return latents + -latents % model.window_multiple


def _unknown_length(model: Traits) -> str:
    if model.axis == 0:
        return (
            "This U-Net is not a video model, as far as Diff-VF can tell. If it has motion layers "
            "and takes frames in the batch, set window_frames to the length that they were "
            "trained on (16 for AnimateDiff)."
        )
    return (
        f"Diff-VF does not know how many frames {model.name} was trained on. Set window_frames "
        "to that length, on Long Video or on the Weighted Window Sampler."
    )


def require_overlap_below_window(windows: Windows, window_frames: int) -> None:
    if windows.overlap_frames >= window_frames:
        raise ValueError(
            f"overlap_frames is {windows.overlap_frames}, and it must be smaller than the window "
            f"of {window_frames} frames. Lower it, or set it to -1 for half of the window."
        )
    overlap = window_frames // 2 if windows.overlap_frames == HALF else windows.overlap_frames
    if overlap + windows.extra_overlap_frames >= window_frames:
        raise ValueError(
            f"extra_overlap_frames is {windows.extra_overlap_frames}, and with the overlap of "
            f"{overlap} it must be smaller than the window of {window_frames} frames. Lower it."
        )


def _geometry(windows: Windows, model: Traits, length: int) -> Geometry:
    timebase = model.timebase
    window = window_latents(windows.frames, model)
    require_overlap_below_window(windows, windows.frames or timebase.frames(window))
    overlap = int(windows.overlap_frames / timebase.frames_per_latent)
    if windows.overlap_frames == HALF:
        overlap = window - window // 2
    longest = length - (windows.loop and timebase.causal)
    if windows.loop and (timebase.grid > 1 or longest < 2):
        raise ValueError(
            f"{model.name} cannot loop {timebase.frames(length)} frames. Turn loop off."
        )
    if longest < window:
        window, overlap = longest, min(overlap, longest // 2)
    # Sound runs between latents as well, so windows that only touch would leave gaps in it.
    overlap = max(min(overlap, window - timebase.grid), model.audio is not None)
    return Geometry(
        length,
        window,
        overlap,
        causal=timebase.causal,
        lead_in=timebase.causal and windows.lead_in and window > 1,
        even=windows.spacing is Spacing.EVEN,
        weighted=windows.weighting is Weighting.CENTRED,
        loop=windows.loop,
        grid=timebase.grid,
    )


def resolve(
    settings: Settings, model: Traits, flow: bool, timed: bool
) -> tuple[Settings, list[str]]:
    """The settings that will apply, and a note on each that will not."""
    if settings.guidance and settings.guidance.strength == 0:
        settings = replace(settings, guidance=None)
    if long_video := settings.long_video:
        frames = settings.windows.frames if settings.windows else long_video.window_frames
        frames = model.timebase.frames(window_latents(frames, model))
        settings = presets.expand(settings, long_video, frames, flow, timed)
    notes = []
    if settings.fuse and not settings.dilation:
        notes.append("Local-Global Fuse does nothing without a Temporal Extended Sampler.")
    elif settings.dilation and not settings.fuse:
        notes.append("Temporal Extended Sampler does nothing without a Local-Global Fuse.")
    elif settings.dilation and not settings.windows:
        # The paper's ablation of its weighted windows: plain ones.
        settings = replace(settings, windows=Windows(weighting=Weighting.FLAT))
    if settings.dilation and settings.fuse and model.no_dilation:
        notes.append(f"{model.name} gets no dilated clips: {model.no_dilation}.")
    if notes:
        settings = replace(settings, dilation=None, fuse=None)
    return settings, notes


def make_plan(asked: Settings, job: Job) -> Plan:
    model, parts, kept, levels = job.model, job.parts, job.kept, job.levels
    settings, notes = resolve(asked, model, job.flow, timed=len(parts) > 1)
    if settings.guidance and settings.guidance.mode is GuidanceMode.LAYOUT:
        levels = skip_residual.respaced(levels, settings.guidance.strength)
        if len(levels) == 2 and levels[1] == 0:
            notes.append("Skip Residual Guidance does nothing in a single step at this denoise.")
    length, grid = job.length, model.timebase.grid
    if grid > 1 and len(shots(parts)) > 1:
        raise ValueError(f"{model.name} cannot cut between shots. Turn cut off on every span.")
    geometry = Geometry(length, length, 0, model.timebase.causal)
    if settings.windows:
        geometry = _geometry(settings.windows, model, length)
    windows = denser = overlapping(geometry, parts, kept)
    if settings.windows and settings.windows.extra_overlap_frames:
        extra = math.ceil(settings.windows.extra_overlap_frames / model.timebase.frames_per_latent)
        denser = overlapping(geometry, parts, kept, extra)
    clips = _clips(settings, geometry, parts, kept)
    if (
        clips
        and len(parts) > len(shots(parts))
        and settings.fuse
        and settings.fuse.mode is Fusion.BLEND
    ):
        notes.append(
            "Blending runs every dilated clip under every prompt. Fuse's correct mode costs less."
        )
    return Plan(job, settings, geometry, windows, denser, clips, levels, notes)


def _clips(
    settings: Settings, geometry: Geometry, parts: Sequence[Part], kept: Collection[int]
) -> list[Call]:
    if not (settings.dilation and settings.fuse and settings.fuse.strength):
        return []
    if geometry.loop and geometry.window == geometry.period:
        return []
    by_shot = [
        useful
        for clips in dilated(geometry, parts, settings.dilation.clips is Clips.PAPER)
        if (useful := [clip for clip in clips if any(i not in kept for i in clip.counted)])
    ]
    if settings.fuse.mode is Fusion.BLEND:
        return under_each_prompt([clip for clips in by_shot for clip in clips], parts)
    # Each of these is weighted on its own, since they are never mixed with one another.
    chosen = [clip for clips in by_shot for clip in a_few(clips, parts)]
    return [call for clip in chosen for call in under_each_prompt([clip], parts)]
