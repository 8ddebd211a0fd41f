"""FFmpeg's filters, as a function of a frame."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import av
import av.filter


class Filters:
    """A chain such as `["hflip", "format=rgb24"]`. It is set up for the first frame it gets."""

    def __init__(self, chain: Sequence[str]) -> None:
        self.chain = chain
        self.graph: Any = None

    def __call__(self, frame: Any) -> Iterator[Any]:
        """What comes out after `frame` has gone in. None ends the stream."""
        if self.graph is None:
            self.graph = self._configured(frame)
        self.graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield self.graph.pull()

    def over(self, frames: Iterable[Any]) -> Iterator[Any]:
        """A whole stream, which may be empty."""
        for frame in frames:
            yield from self(frame) if self.chain else [frame]
        if self.graph:
            yield from self(None)

    def _configured(self, frame: Any) -> Any:
        graph = av.filter.Graph()
        if isinstance(frame, av.VideoFrame):
            size = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
            tags = f"colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
            source, sink = f"buffer={size}:{tags}:time_base=1", "buffersink"
        else:
            samples = f"sample_rate={frame.sample_rate}:sample_fmt={frame.format.name}"
            layout = f"channel_layout={frame.layout.name}"
            source, sink = f"abuffer={samples}:{layout}:time_base={frame.time_base}", "abuffersink"
        nodes = (graph.add(*text.split("=", 1)) for text in (source, *self.chain, sink))
        graph.link_nodes(*nodes).configure()
        return graph
