"""What a latent from Encode Long Video carries about its file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from ..plan.timebase import Timebase
from .file import VideoFile
from .picture import Picture
from .timing import Timing

KEY = "diffvf_source"  # in a LATENT, which samplers copy to their output
ROUNDING = 0.01  # a sampler with no Diff-VF node returns a kept latent within this
SPEED_SLACK = 0.1  # a change of speed that nobody sees, as between 24 and 25 fps


@dataclass(frozen=True, eq=False)
class Source:
    file: VideoFile
    picture: Picture  # as scaled, without the VAE's padding
    timing: Timing
    timebase: Timebase
    latents: Tensor  # as encoded, or as Extend or Redo last got them; [1, C, T, H, W]
    file_length: int  # in frames, as are the rest
    length: int  # with any extension
    encode: Callable[[Source], tuple[Source, Any]]  # again; with the samples for a LATENT
    model_rate: Fraction | None = None  # that of the latent, if the file was resampled
    # The rest is None until Extend or Redo.
    kept: tuple[range, ...] | None = None  # the frames that every job has kept
    intact: tuple[range, ...] | None = None  # less those that a pass between jobs has changed
    held: Sequence[int] | None = None  # the latents that the last job has kept

    @property
    def rate(self) -> Fraction:
        """Of the latent."""
        return self.model_rate or self.timing.rate

    def at(self, fps: float) -> tuple[Source, Any]:
        """Encoded at that rate; with the samples for a LATENT."""
        return self.encode(replace(self, model_rate=Timing.constant(fps).rate))

    def position(self, frame: int) -> Fraction | int:
        """Where one of the file's frames lies among the latent's."""
        return self.timing.start_of(frame) * self.model_rate if self.model_rate else frame

    @property
    def sampled_length(self) -> int:
        """In the latent's frames. Blending needs one past the end."""
        return math.ceil(self.position(self.length)) + bool(self.model_rate)

    @property
    def padding(self) -> int:
        return self.timebase.rounded_up(self.sampled_length) - math.ceil(self.position(self.length))

    def fits(self, latents: int) -> bool:
        """Whether a video of that length still lines up with the file."""
        return latents == self.timebase.covering(self.sampled_length)

    def keeping(self, ranges: Sequence[range], length: int, video: Tensor) -> Source:
        """What an earlier job made again is no longer the file's."""
        intact = self.unchanged(self._within(self.intact, ranges), video)
        kept, latents = self._within(self.kept, ranges), video if intact else self.latents
        return replace(self, length=length, kept=kept, intact=intact, latents=latents)

    def _within(
        self, earlier: Sequence[range] | None, ranges: Sequence[range]
    ) -> tuple[range, ...]:
        shared = (
            range(max(old.start, new.start), min(old.stop, new.stop))
            for old in ([range(self.file_length)] if earlier is None else earlier)
            for new in ranges
        )
        return tuple(filter(None, shared))

    def unchanged(self, ranges: Sequence[range], video: Tensor) -> tuple[range, ...]:
        """Those that no later pass, such as an enhancing one, has changed."""
        if video.shape[3:] != self.latents.shape[3:]:
            return ()
        pairs = zip(video.unbind(2), self.latents.unbind(2), strict=False)
        same = [torch.allclose(now.to(before), before, atol=ROUNDING) for now, before in pairs]
        held = range(len(same)) if self.held is None else self.held

        def is_unchanged(frames: range) -> bool:
            """Frames that fill no latent of their own go by all that were kept."""
            ends = (math.floor(self.position(frames[n])) for n in (0, -1))
            first, last = map(self.timebase.latent_at, ends)
            return all(same[n] for n in [n for n in held if first <= n <= last] or held)

        return tuple(filter(is_unchanged, ranges))


def same_speed(rate: float | Fraction, other: float) -> bool:
    return math.isclose(rate, other, rel_tol=SPEED_SLACK)


def source_of(latent: dict[str, Any], latents: int) -> Source | None:
    source = latent.get(KEY)
    return source if source and source.fits(latents) else None
