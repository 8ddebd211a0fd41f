"""What a latent from Encode Long Video carries about its file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..plan.timebase import Timebase
from .file import VideoFile
from .picture import Picture
from .timing import Timing

KEY = "diffvf_source"  # in a LATENT, which samplers copy to their output
ROUNDING = 0.01  # a sampler with no Diff-VF node returns a kept latent within this


@dataclass(frozen=True, eq=False)
class Source:
    file: VideoFile
    picture: Picture  # as scaled, without the VAE's padding
    timing: Timing
    timebase: Timebase
    latents: Tensor  # as encoded, [1, C, T, H, W]
    file_length: int  # in frames, as are the rest
    length: int  # with any extension
    kept: tuple[range, ...] | None = None  # None: there was no Extend or Redo

    @property
    def padding(self) -> int:
        return self.timebase.rounded_up(self.length) - self.length

    def fits(self, latents: int) -> bool:
        """Whether a video of that length still lines up with the file."""
        return latents == self.timebase.covering(self.length)

    def keeping(self, ranges: Sequence[range], length: int) -> Source:
        """What an earlier job made again is no longer the file's."""
        earlier = (range(self.file_length),) if self.kept is None else self.kept
        shared = (
            range(max(old.start, new.start), min(old.stop, new.stop))
            for old in earlier
            for new in ranges
        )
        return replace(self, kept=tuple(filter(None, shared)), length=length)

    def untouched(self, video: Tensor) -> list[range]:
        """The kept frames that no later pass, such as an enhancing one, has changed."""
        if video.shape[3:] != self.latents.shape[3:]:
            return []

        pairs = zip(video.unbind(2), self.latents.unbind(2), strict=False)
        same = [torch.allclose(now.to(before), before, atol=ROUNDING) for now, before in pairs]

        def is_unchanged(frames: range) -> bool:
            """A latent at either end may hold new frames as well."""
            first, last = (self.timebase.latent_at(frame) for frame in (frames[0], frames[-1]))
            inner = self.timebase.within(frames)
            return any(same[first : last + 1]) and all(same[inner.start : inner.stop])

        return list(filter(is_unchanged, self.kept or ()))


def source_of(latent: dict[str, Any], latents: int) -> Source | None:
    source = latent.get(KEY)
    return source if source and source.fits(latents) else None
