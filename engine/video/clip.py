"""A file that leads a new video: its pictures at that video's rate, and its sound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat

from comfy_api.latest import Input
from torch import Tensor

from .encoding import at_another_rate
from .file import VideoFile, opened
from .progress import with_progress
from .timing import Timing

CLIP = "diffvf_control"  # in a LATENT, which samplers copy to their output


@dataclass(frozen=True, eq=False)
class Clip:
    file: VideoFile
    timing: Timing
    length: int  # in the file's frames

    @classmethod
    def of(cls, video: Input.Video) -> Clip:
        file = opened(video)
        timestamps = file.checked_timestamps()
        return cls(file, file.timing(timestamps, 0), len(timestamps))

    @property
    def seconds(self) -> float:
        return float(self.timing.start_of(self.length))

    def frames_at(self, fps: float) -> int:
        return math.ceil(self.timing.start_of(self.length) * Timing.constant(fps).rate)

    def images(self, fps: float, count: int) -> Iterator[Tensor]:
        """Upright, with square pixels. The last is held if the file has fewer than `count`."""
        file, rate = self.file, Timing.constant(fps).rate
        picture = file.picture.scaled(float(file.picture.aspect), 1)
        frames = at_another_rate(file, lambda frame: self.timing.start_of(frame) * rate)
        converted = picture.converter(picture.rgb_format, file.turns).over(frames)
        return with_progress(islice(_held(map(picture.as_image, converted)), count), count)


def _held(images: Iterator[Tensor]) -> Iterator[Tensor]:
    for image in images:
        yield image
    yield from repeat(image)
