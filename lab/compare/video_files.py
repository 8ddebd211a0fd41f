"""Reading and writing videos, one frame at a time."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

TILE_PIXELS = 640  # the longer side of each video in the side-by-side one
LABEL_PIXELS = 32
COLUMNS = 2


def _fit(width: int, height: int, longer_side: int) -> tuple[int, int]:
    """Even sides, as H.264 needs."""
    scale = longer_side / max(width, height) / 2
    return 2 * max(1, round(width * scale)), 2 * max(1, round(height * scale))


def read(path: Path, at_most: int) -> Iterator[np.ndarray]:
    """RGB frames, reduced until neither side is longer than `at_most`."""
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            longer_side = min(at_most, max(frame.width, frame.height))
            width, height = _fit(frame.width, frame.height, longer_side)
            yield frame.reformat(width, height, "rgb24", interpolation="AREA").to_ndarray()


def side_by_side(videos: Mapping[str, Path | None], path: Path) -> None:
    """A grid of videos, each under its label. A missing one leaves its tile black."""
    with av.open(str(next(filter(None, videos.values())))) as container:
        first = container.streams.video[0]
        fps, (width, height) = first.average_rate, _fit(first.width, first.height, TILE_PIXELS)
    pitch, rows = height + LABEL_PIXELS, -(-len(videos) // COLUMNS)
    corners = [(n % COLUMNS * width, n // COLUMNS * pitch) for n in range(len(videos))]
    canvas = Image.new("RGB", (COLUMNS * width, rows * pitch))
    for label, (x, y) in zip(videos, corners, strict=True):
        ImageDraw.Draw(canvas).text((x + 8, y + LABEL_PIXELS / 2), label, anchor="lm", font_size=20)

    sources = [read(video, TILE_PIXELS) if video else iter(()) for video in videos.values()]
    with av.open(str(path), "w") as output:
        stream = output.add_stream("h264", fps, {"crf": "18", "preset": "veryfast"})
        stream.width, stream.height = canvas.size
        for frames in zip_longest(*sources):
            for frame, (x, y) in zip(frames, corners, strict=True):
                if frame is not None:
                    tile = Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR)
                    canvas.paste(tile, (x, y + LABEL_PIXELS))
            output.mux(stream.encode(av.VideoFrame.from_image(canvas)))
        output.mux(stream.encode())
