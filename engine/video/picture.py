"""A video's size and colours, and converting its frames to RGB and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
import numpy
import torch
from torch import Tensor

from . import hdr
from .filters import Filters

# FFmpeg's numbers.
RGB, BT709, UNTAGGED, BT601, SRGB = 0, 1, 2, 6, 13
LIMITED, FULL = 1, 2
MATRICES = {BT709: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020", 10: "bt2020"}
SCALING = "flags=lanczos+accurate_rnd+full_chroma_int+full_chroma_inp"
TRANSPOSE = "transpose=cclock_flip"
LONGEST_SIDE = 8192


@dataclass(frozen=True)
class Picture:
    """Upright. The defaults are those of a new video."""

    width: int
    height: int
    aspect: Fraction = Fraction(1)  # of one pixel
    deep: bool = False  # more than 8 bits
    matrix: int = BT709
    range: int = LIMITED
    primaries: int = BT709
    transfer: int = SRGB
    matrix_tag: int = BT709
    mastering: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if max(self.width, self.height) > LONGEST_SIDE:
            raise ValueError(
                f"The picture would be {self.width}×{self.height}, and the limit is "
                f"{LONGEST_SIDE} a side. Set a smaller short_side on Encode Long Video."
            )

    @classmethod
    def of(cls, frame: Any, stream: Any) -> Picture:
        width, height, codec = frame.width, frame.height, stream.codec_context
        aspect = Fraction(stream.sample_aspect_ratio or 1)
        if TRANSPOSE in turns_of(frame):
            width, height, aspect = height, width, 1 / aspect
        deep = max(component.bits for component in frame.format.components) > 8
        if frame.format.is_rgb or frame.format.has_palette or frame.colorspace == RGB:
            return cls(width, height, aspect, deep)
        matrix, full = int(frame.colorspace), frame.color_range == FULL
        tags = int(codec.color_primaries), int(codec.color_trc), matrix, hdr.mastering_of(frame)
        return cls(width, height, aspect, deep, matrix, FULL if full else LIMITED, *tags)

    def with_short_side(self, pixels: int) -> Picture:
        """0 leaves it as it is."""
        scale = pixels / min(self.width, self.height) or 1
        return self.scaled(scale, scale)

    def scaled(self, across: float, down: float) -> Picture:
        """A new side is even, as most players need. They guess an untagged matrix by the size."""
        if across == down == 1:
            return self
        sides = self.width * across, self.height * down
        width, height = (2 * max(round(side / 2), 1) for side in sides)
        scaled = replace(self, width=width, height=height)
        if self.matrix_tag == UNTAGGED and scaled._guessed_matrix != self._guessed_matrix:
            return replace(scaled, matrix_tag=self._guessed_matrix)
        return scaled

    @property
    def _guessed_matrix(self) -> int:
        return BT709 if self.width >= 1280 or self.height > 576 else BT601

    @property
    def pixel_format(self) -> str:
        """H.264 cannot halve the colour of an odd side."""
        chroma = "444" if self.width % 2 or self.height % 2 else "420"
        return f"yuv{chroma}p10le" if self.deep else f"yuv{chroma}p"

    @property
    def rgb_format(self) -> str:
        return "rgb48le" if self.deep else "rgb24"

    def converter(self, to: str, turns: Sequence[str] = ()) -> Filters:
        """To this size and the pixel format `to`. As in ComfyUI, an untagged matrix is BT.601."""
        sideways = TRANSPOSE in turns
        width, height = (self.height, self.width) if sideways else (self.width, self.height)
        colours = ""
        if to == self.pixel_format:
            matrix = MATRICES.get(self.matrix, "bt601")
            colours = f":out_color_matrix={matrix}:out_range={self.range}"
        return Filters([f"scale={width}:{height}:{SCALING}{colours}", f"format={to}", *turns])

    def as_frame(self, image: Tensor) -> Any:
        """From [H, W, 3], 0 to 1, on any device."""
        most, kind = (65535, torch.uint16) if self.deep else (255, torch.uint8)
        image = image.clamp(0, 1)
        if self.transfer == hdr.PQ:
            image = hdr.from_standard(image)
        values = image.mul_(most).round_().to(kind).contiguous().cpu()
        return av.VideoFrame.from_ndarray(values.numpy(), self.rgb_format)

    def as_image(self, frame: av.VideoFrame) -> Tensor:
        """The inverse of `as_frame`."""
        values: Any = frame.to_ndarray()
        image = torch.from_numpy(values.astype(numpy.float32)).div_(numpy.iinfo(values.dtype).max)
        return hdr.to_standard(image) if self.transfer == hdr.PQ else image


def turns_of(frame: Any) -> tuple[str, ...]:
    """The filters that do what the frame's display matrix asks of a player."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ()
    (a, b, _), (c, d, _), _ = numpy.frombuffer(matrix, numpy.int32).reshape(3, 3)
    sideways = abs(b) > abs(a)
    across, down = (c, b) if sideways else (a, d)
    wanted = {TRANSPOSE: sideways, "hflip": across < 0, "vflip": down < 0}
    return tuple(name for name, needed in wanted.items() if needed)
