"""What the nodes ask for. Each node sets its own part; nothing here changes once made."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

TRAINED = 0  # window_frames: the length that the model was trained on
HALF = -1  # overlap_frames: half of the window


class Shuffle(StrEnum):
    SPREAD = "spread"
    PAPER = "paper"


class Weighting(StrEnum):
    CENTRED = "centred"
    FLAT = "flat"


class Spacing(StrEnum):
    STRIDE = "stride"
    EVEN = "even"


class Clips(StrEnum):
    SPREAD = "spread"
    PAPER = "paper"


class GuidanceMode(StrEnum):
    LAYOUT = "layout"
    PAPER = "paper"


class Preset(StrEnum):
    BALANCED = "balanced"
    FAST = "fast"
    PAPER = "paper"
    WINDOWS = "windows"


@dataclass(frozen=True)
class Noise:
    fresh: float = 0.2
    shuffle: Shuffle = Shuffle.SPREAD
    every_step: float = 1.0  # the share of that relation which later noise has too


@dataclass(frozen=True)
class Windows:
    frames: int = TRAINED
    overlap_frames: int = HALF
    loop: bool = False
    weighting: Weighting = Weighting.CENTRED
    spacing: Spacing = Spacing.STRIDE
    lead_in: bool = True
    skip_tolerance: float = 0.0  # the node's `reuse`; 0: no step skipping
    extra_overlap_frames: int = 0
    band_frames: int = 0  # 0: overlapping windows


@dataclass(frozen=True)
class Dilation:
    max_noise: float = 0.9
    min_noise: float = 0.0
    clips: Clips = Clips.SPREAD

    def __post_init__(self) -> None:
        if self.min_noise >= self.max_noise:
            raise ValueError(
                f"min_noise ({self.min_noise:g}) must be below max_noise ({self.max_noise:g}). "
                "To do without the global path, bypass the Temporal Extended Sampler."
            )

    def applies(self, level: float) -> bool:
        return self.min_noise <= level and (level < self.max_noise or self.max_noise >= 1)


@dataclass(frozen=True)
class Fuse:
    strength: float = 0.5
    decay: float = 6.0


@dataclass(frozen=True, eq=False)
class Guidance:
    source: Any  # a tensor, or ComfyUI's nested pair of video and audio
    strength: float = 1.0
    decay: float = 3.0
    mode: GuidanceMode = GuidanceMode.LAYOUT


@dataclass(frozen=True)
class LongVideo:
    preset: Preset = Preset.BALANCED
    window_frames: int = TRAINED
    loop: bool = False


@dataclass(frozen=True)
class Resume:
    audition_steps: int = 0
    max_gigabytes: float = 50.0


@dataclass(frozen=True)
class Workers:
    min_passes: int = 1


@dataclass(frozen=True)
class Settings:
    noise: Noise | None = None
    windows: Windows | None = None
    dilation: Dilation | None = None
    fuse: Fuse | None = None
    guidance: Guidance | None = None
    long_video: LongVideo | None = None
    resume: Resume | None = None
    workers: Workers | None = None
