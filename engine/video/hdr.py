"""HDR10 as the ordinary picture that a model was trained on, and back.

FFmpeg's tone mapping cannot be undone, and new frames must match the kept ones beside them.
"""

import av
import numpy
import torch
from torch import Tensor

PQ = 16  # FFmpeg's number for SMPTE ST 2084, whose constants these are:
M1, M2, C1, C2, C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
FULL_SCALE, PEAK = 100, 10  # in units of 100 nits. PEAK becomes white.
GAMMA = 2.2
TO_BT709 = torch.tensor(  # from BT.2020, in linear light
    [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]
)
TO_BT2020 = TO_BT709.inverse()


def to_standard(image: Tensor) -> Tensor:
    """[H, W, 3], through Reinhard's curve."""
    root = image ** (1 / M2)
    light = FULL_SCALE * ((root - C1).clamp(min=0) / (C2 - C3 * root)) ** (1 / M1)
    light = (light @ TO_BT709.T).clamp(0, PEAK)
    return (light / (1 + light) * (1 + PEAK) / PEAK) ** (1 / GAMMA)


def from_standard(image: Tensor) -> Tensor:
    mapped = image**GAMMA * PEAK / (1 + PEAK)
    power = (mapped / (1 - mapped) @ TO_BT2020.T.to(image) / FULL_SCALE) ** M1
    return ((C1 + C2 * power) / (1 + C3 * power)) ** M2


def mastering_of(frame: av.VideoFrame) -> tuple[str, ...]:
    """The frame's mastering display and light levels, as x264's parameters."""
    found = []
    if (display := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        *fractions, flags = numpy.frombuffer(bytes(display), numpy.int32).reshape(-1, 2)
        if flags.all():  # it has both colours and luminances
            units = zip(fractions, [50_000] * 8 + [10_000] * 2, strict=True)
            values = [round(above / below * unit) for (above, below), unit in units]
            text = "mastering-display=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})"
            found.append(text.format(*values))
    if (levels := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        found.append("cll={},{}".format(*numpy.frombuffer(bytes(levels), numpy.uint32)))
    return tuple(found)
