"""What a family's encoder gets and returns."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import comfy.utils
import torch
from comfy.sd import VAE
from comfy_api.latest import io
from torch import Tensor

from ...paper.slices import lengthened
from ..family import CAUSAL_4, Cond
from ..keyframes import GREY, GREY_LATENTS
from ..vaes.stream import Stream, gathered, within_memory
from ..vaes.table import stream_for

Frames = Callable[[], Iterator[Tensor]]  # each [H, W, 3]; every call starts from the first
Size = tuple[int, int]  # height and width, in pixels


@dataclass(frozen=True, eq=False)
class Options:
    """Named as the node's inputs. The defaults ask nothing of a model."""

    reference_image: Tensor | None = None
    reference_mask: Tensor | None = None
    replacement: bool = False
    strength: float = 1.0


@dataclass(frozen=True, eq=False)
class ControlInputs:
    vae: VAE
    options: Options
    latents: int
    size: Size
    video: Frames  # as many as the latent has, at the file's size
    mask_video: Frames | None = None
    face_video: Frames | None = None
    background_video: Frames | None = None

    @property
    def frames(self) -> int:
        return CAUSAL_4.frames(self.latents)

    def encoded(self, frames: Frames, size: Size, latents: int) -> Tensor:
        def job(stream: Stream) -> Tensor:
            with closing(stream.encode(frames(), size)) as pieces:
                return gathered(pieces, latents)

        return within_memory(job, stream_for(self.vae))

    def encoded_video(self, video: Frames, size: Size, method: str) -> Tensor:
        return self.encoded(lambda: resized(video(), size, method), size, self.latents)

    def encoded_grey(self) -> Tensor:
        """Only one clip's length of it goes through the VAE."""
        latents, grey = min(self.latents, GREY_LATENTS), torch.full((*self.size, 3), GREY)
        clip = self.encoded(lambda: repeat(grey, CAUSAL_4.frames(latents)), self.size, latents)
        return lengthened(clip, self.latents, 2)

    def from_stock(self, node: type[io.ComfyNode], frames: int, /, **inputs: Any) -> Cond:
        """What a stock node adds to a prompt. It is never given more than a few pictures."""
        prompt: list[Any] = [[None, {}]]
        height, width = self.size
        shape = {"width": width, "height": height, "length": frames, "batch_size": 1}
        output = node.execute(positive=prompt, negative=prompt, vae=self.vae, **shape, **inputs)
        return output.result[0][0][1]


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Cond  # to set on every cond
    reference: Tensor | None = None  # a latent that is sampled in front of the video
    negative: Cond = field(default_factory=dict)  # what the negative prompts get instead


def resized(frames: Iterator[Tensor], size: Size, method: str) -> Iterator[Tensor]:
    """Cropped around the centre to the shape of `size`."""
    height, width = size
    for frame in frames:
        planes = frame.movedim(-1, 0)[None]
        yield comfy.utils.common_upscale(planes, width, height, method, "center")[0].movedim(0, -1)
