"""The presets of Long Video: values that the separate nodes can also reach."""

from dataclasses import replace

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


def _paper(flow: bool) -> tuple[Noise, Windows, Dilation, Fuse]:
    """Section 4.1: HunyuanVideo's values for flow models, LaVie's for the others."""
    return (
        Noise(0.2 if flow else 0.1, Shuffle.PAPER, every_step=0.0),
        Windows(lead_in=False),
        Dilation(max_noise=0.9 if flow else 1.0, clips=Clips.PAPER),
        Fuse(0.5 if flow else 0.4, 6.0),
    )


def _balanced(window_frames: int, timed: bool) -> tuple[Noise, Windows, Dilation, Fuse]:
    """Few windows, held together by a correction instead of by overlap."""
    noise, dilation = Noise(0.25, every_step=0.4), Dilation(max_noise=1.0, min_noise=0.6)
    windows = Windows(overlap_frames=window_frames // 4, spacing=Spacing.EVEN)
    if timed:
        # Each prompt brings windows and a clip of its own, so there are fewer calls to spare. And
        # the prompts vary the motion, so the noise need not.
        noise, dilation = replace(noise, fresh=0.1), Dilation(max_noise=0.96, min_noise=0.55)
    else:
        windows = replace(windows, extra_overlap_frames=window_frames // 10)
    return noise, windows, dilation, Fuse(0.8, 10.0, Fusion.CORRECT)


def expand(
    settings: Settings, long_video: LongVideo, window_frames: int, flow: bool, timed: bool
) -> Settings:
    """The preset's values for every part that no separate node has set."""
    if long_video.preset is Preset.PAPER:
        noise, windows, dilation, fuse = _paper(flow)
    else:
        noise, windows, dilation, fuse = _balanced(window_frames, timed)
        if settings.guidance:
            # The source holds the video together, and shared noise would only repeat its errors.
            noise = replace(noise, fresh=1.0, every_step=0.0)
        if long_video.preset is Preset.FAST:
            windows = replace(windows, reuse=0.5)
    windows = settings.windows or replace(windows, frames=window_frames)
    return Settings(
        settings.noise or noise,
        replace(windows, loop=windows.loop or long_video.loop),
        settings.dilation or dilation,
        settings.fuse or fuse,
        settings.guidance,
    )
