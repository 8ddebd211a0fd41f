"""The presets of Long Video: values that the separate nodes can also reach."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

from .plan import Job
from .settings import (
    Clips,
    Dilation,
    Fuse,
    Fusion,
    LongVideo,
    Noise,
    Preset,
    Settings,
    Shuffle,
    Spacing,
    Windows,
)

NARROW_BAND = 0.6  # of the window
FAST_TOLERANCE = 0.5
# Inputs that mean something only for overlapping windows and dilated clips.
ABOUT_WINDOWS = {"overlap_frames", "extra_overlap_frames", "weighting", "spacing", "clips", "mode"}


class Values(NamedTuple):
    noise: Noise
    windows: Windows
    dilation: Dilation
    fuse: Fuse


def _paper(flow: bool) -> Values:
    """Section 4.1: HunyuanVideo's values for flow models, LaVie's for the others."""
    return Values(
        Noise(0.2 if flow else 0.1, Shuffle.PAPER, every_step=0.0),
        Windows(lead_in=False),
        Dilation(max_noise=0.9 if flow else 1.0, clips=Clips.PAPER),
        Fuse(0.5 if flow else 0.4, 6.0),
    )


def _bands(band_frames: int) -> Values:
    return Values(
        Noise(0.4, every_step=0.0),
        Windows(band_frames=band_frames),
        Dilation(max_noise=1.0),
        Fuse(0.67, 0.0),
    )


def _windows(window_frames: int) -> Values:
    """As few windows as stay smooth. The last two values wait for a node that asks for clips."""
    return Values(
        Noise(0.25, every_step=0.4),
        Windows(overlap_frames=window_frames // 4, spacing=Spacing.EVEN),
        Dilation(max_noise=1.0, min_noise=0.6),
        Fuse(0.8, 10.0, Fusion.CORRECT),
    )


def changes(part: Any) -> dict[str, Any]:
    """The inputs of a separate node that its user has moved from their defaults."""
    named = ((field, getattr(part, field.name)) for field in (fields(part) if part else ()))
    return {field.name: value for field, value in named if value != field.default}


def wants_bands(settings: Settings) -> bool:
    if settings.windows and settings.windows.band_frames:
        return True
    asked = {*changes(settings.windows), *changes(settings.dilation), *changes(settings.fuse)}
    preset = settings.long_video and settings.long_video.preset
    return preset in (Preset.BALANCED, Preset.FAST) and not asked & ABOUT_WINDOWS


def _merged[NodeSettings: (Noise, Windows, Dilation, Fuse)](
    preset: NodeSettings, own: NodeSettings | None
) -> NodeSettings:
    return replace(preset, **changes(own))


def expand(
    settings: Settings, long_video: LongVideo, window_frames: int, job: Job, banded: bool
) -> Settings:
    """The preset's values, but for those that a separate node changes."""
    fast = long_video.preset is Preset.FAST
    has_source = bool(settings.guidance) or job.redraws
    band_frames = window_frames
    if fast or has_source:  # a wide band evens out a source's changes more than windows do
        band_frames = max(round(window_frames * NARROW_BAND), job.model.timebase.frames(2))
    if long_video.preset is Preset.PAPER:
        values, has_global_path = _paper(job.flow), True
    elif banded:
        values, has_global_path = _bands(band_frames), True
    else:
        values, has_global_path = _windows(window_frames), bool(settings.dilation or settings.fuse)
    if has_source and long_video.preset is not Preset.PAPER:
        # The source holds the video together. Anchors would even out its real changes, and shared
        # noise would only repeat errors.
        alone = Noise(1.0, every_step=0.0) if settings.noise is None else Noise()
        values = values._replace(noise=alone)
        if banded:
            values = values._replace(fuse=replace(values.fuse, strength=0.0))
    windows = replace(values.windows, frames=window_frames, loop=long_video.loop)
    if fast:
        windows = replace(windows, skip_tolerance=FAST_TOLERANCE)
    return replace(
        settings,
        noise=_merged(values.noise, settings.noise),
        windows=_merged(windows, settings.windows),
        dilation=_merged(values.dilation, settings.dilation) if has_global_path else None,
        fuse=_merged(values.fuse, settings.fuse) if has_global_path else None,
        long_video=None,
    )


def overruled(asked: Settings, applied: Settings) -> Iterator[str]:
    """A default that was typed cannot be told from one that was left, so the plan says so."""
    for label, name, own, final in (
        ("Hybrid Noise Init's fresh_noise", "fresh", asked.noise, applied.noise),
        ("Local-Global Fuse's strength", "strength", asked.fuse, applied.fuse),
    ):
        if own and (shown := getattr(own, name)) != (value := getattr(final, name)):
            yield (
                f"{label} is at its default, so the preset's {value:g} applies. "
                f"For about {shown:g}, type {shown - 0.01:g}."
            )
