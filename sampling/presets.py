"""The presets of Long Video: values that the separate nodes can also reach."""

from dataclasses import replace

from .settings import (
    Clips,
    Dilation,
    Fuse,
    LongVideo,
    Noise,
    Preset,
    Settings,
    Shuffle,
    Windows,
)


def _paper(flow: bool) -> tuple[Noise, Windows, Dilation, Fuse]:
    """Section 4.1: HunyuanVideo's values for flow models, LaVie's for the others."""
    return (
        Noise(0.2 if flow else 0.1, Shuffle.PAPER, every_step=False),
        Windows(lead_in=False),
        Dilation(max_noise=0.9 if flow else 1.0, clips=Clips.PAPER),
        Fuse(0.5 if flow else 0.4, 6.0),
    )


def expand(settings: Settings, long_video: LongVideo, window_frames: int, flow: bool) -> Settings:
    """The preset's values for every part that no separate node has set."""
    if long_video.preset is Preset.PAPER:
        noise, windows, dilation, fuse = _paper(flow)
    else:
        noise, windows, dilation, fuse = Noise(), Windows(), Dilation(), Fuse()
    return Settings(
        settings.noise or noise,
        settings.windows or replace(windows, frames=window_frames, loop=long_video.loop),
        settings.dilation or dilation,
        settings.fuse or fuse,
        settings.guidance,
    )
