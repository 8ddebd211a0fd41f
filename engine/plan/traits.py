"""What planning needs to know about a model."""

from dataclasses import KW_ONLY, dataclass

from .timebase import Timebase


@dataclass(frozen=True)
class Audio:
    """The second stream of a model that makes sound too."""

    axis: int
    per_second: float
    sets_the_rate: bool = False  # the model takes any frame rate, so the lengths tell which

    def latents(self, frames: int, fps: float) -> float:
        """The sound that goes with so many video frames."""
        return frames * self.per_second / fps


@dataclass(frozen=True)
class Traits:
    name: str
    trained_frames: int | None  # None: unknown, so the user must give window_frames
    fps: float
    timebase: Timebase
    _: KW_ONLY
    axis: int = 2  # of time in the latent; 0 where frames are batch items
    audio: Audio | None = None
    window_multiple: int = 1
    no_dilation: str | None = None  # why dilated clips would be wrong
    pass_windows: float = 0  # the longest pass that attends in bands; 0 if there can be none
    longest_seconds: float = 0  # if it was also trained on clips longer than `trained_frames`
