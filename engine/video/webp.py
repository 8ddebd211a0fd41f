"""Animated WebP, of which FFmpeg reads only some kinds, and none before PyAV 19."""

import io
from contextlib import suppress
from fractions import Fraction

import av
import numpy
from PIL import Image, ImageSequence

TICK = Fraction(1, 1000)
USUAL_TICKS = 100  # browsers show a frame of no duration for this long


def as_movie(location: str | io.BytesIO) -> io.BytesIO | None:
    """The same frames and times without loss, or None if Pillow finds no WebP there."""
    with suppress(OSError), Image.open(location, formats=["WEBP"]) as animation:
        with av.open(movie := io.BytesIO(), "w", format="mov") as container:
            stream = container.add_stream("png", time_base=TICK)
            (stream.width, stream.height), stream.pix_fmt = animation.size, "rgba"
            time = 0
            for image in ImageSequence.Iterator(animation):
                frame = av.VideoFrame.from_ndarray(numpy.array(image.convert("RGBA")), "rgba")
                frame.pts, frame.time_base = time, TICK
                (packet,) = stream.encode(frame)
                packet.duration = image.info.get("duration") or USUAL_TICKS
                time += packet.duration
                container.mux(packet)
        return movie
    return None
