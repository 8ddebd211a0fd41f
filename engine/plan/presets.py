"""The presets of Long Video: values that the separate nodes can also reach.

Beside Long Video, a separate node takes the place of the preset's part, with all that it shows.
"""

from dataclasses import replace

from .bands import NARROW
from .plan import Job
from .settings import (
    Clips,
    Dilation,
    Fuse,
    LongVideo,
    Noise,
    Preset,
    Settings,
    Shuffle,
    Spacing,
    Windows,
)

WIDE_BAND = 0.8  # of the window
SOURCE_BAND = 0.6  # a wider one evens out a source's changes more than windows do
FAST_TOLERANCE = 0.5
REFERENCE_STRENGTH = 0.83


def _paper(flow: bool) -> Settings:
    """Section 4.1: HunyuanVideo's values for flow models, LaVie's for the others."""
    return Settings(
        Noise(0.2 if flow else 0.1, Shuffle.PAPER, every_step=0.0),
        Windows(lead_in=False),
        Dilation(max_noise=0.9 if flow else 1.0, clips=Clips.PAPER),
        Fuse(0.5 if flow else 0.4, 6.0),
    )


def _bands(band_frames: int) -> Settings:
    return Settings(
        windows=Windows(band_frames=band_frames),
        dilation=Dilation(max_noise=1.0),
        fuse=Fuse(REFERENCE_STRENGTH, 0.0),
    )


def _windows(window_frames: int) -> Settings:
    """As few windows as stay smooth."""
    windows = Windows(overlap_frames=window_frames // 4, spacing=Spacing.EVEN)
    return Settings(Noise(0.25, every_step=0.4), windows)


def wants_bands(settings: Settings) -> bool:
    if settings.windows:
        return settings.windows.band_frames > 0
    preset = settings.long_video and settings.long_video.preset
    return preset in (Preset.BALANCED, Preset.FAST)


def _values(
    preset: Preset, window_frames: int, job: Job, has_source: bool, banded: bool
) -> Settings:
    if preset is Preset.PAPER:
        return _paper(job.flow)
    frames = job.model.timebase.frames
    if not banded:
        values = _windows(window_frames)
    elif has_source:
        values = _bands(max(round(window_frames * SOURCE_BAND), frames(2)))
    elif preset is Preset.FAST:
        values = _bands(frames(NARROW))
    else:
        values = _bands(max(round(window_frames * WIDE_BAND), frames(NARROW)))
    # A source holds the video together. A reference would even out its real changes, and shared
    # noise would only repeat errors.
    return Settings(windows=values.windows) if has_source else values


def expand(
    settings: Settings, long_video: LongVideo, window_frames: int, job: Job, banded: bool
) -> Settings:
    """`settings` with the preset's part wherever no separate node has set one."""
    has_source = bool(settings.guidance) or job.redraws
    preset = _values(long_video.preset, window_frames, job, has_source, banded)
    assert preset.windows
    tolerance = FAST_TOLERANCE if long_video.preset is Preset.FAST else 0.0
    windows = settings.windows or replace(preset.windows, skip_tolerance=tolerance)
    dilation, fuse = settings.dilation or preset.dilation, settings.fuse or preset.fuse
    if dilation or fuse:  # either node brings in the global path, which needs both
        usual = _bands(window_frames) if banded else Settings(dilation=Dilation(), fuse=Fuse())
        dilation, fuse = dilation or usual.dilation, fuse or usual.fuse
    return replace(
        settings,
        noise=settings.noise or preset.noise,
        windows=replace(windows, frames=window_frames, loop=windows.loop or long_video.loop),
        dilation=dilation,
        fuse=fuse,
        long_video=None,
    )
