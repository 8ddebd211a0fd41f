"""Writing frames and sound to an MP4, and handing that file on as a VIDEO."""

import heapq
import logging
import os
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from comfy_api.latest import InputImpl

from .file import temporary_path
from .picture import Picture
from .sound import Track
from .timing import Timing

PARTIAL, ABANDONED_SECONDS = ".diffvf-", 3600
KEPT_BITS = 2  # the user's own frames get this many times the bits, since they lose quality twice


@dataclass(frozen=True)
class Format:
    picture: Picture
    timing: Timing
    crf: float
    kept: Sequence[range] = ()

    def add_stream(self, container: Any) -> Any:
        picture, timing = self.picture, self.timing
        options = {"crf": f"{self.crf:g}", "preset": "faster"}
        parameters = list(picture.mastering)
        if self.kept:
            zones = (f"{kept.start},{kept.stop - 1},b={KEPT_BITS}" for kept in self.kept)
            parameters.append(f"zones={'/'.join(zones)}")
        options["x264-params"] = ":".join(parameters)
        if not timing.is_even:
            options["bf"] = "0"  # an MP4 takes its frames' durations from their stored order
        stream = container.add_stream("h264", timing.rate.limit_denominator(65535), options)
        stream.width, stream.height = picture.width, picture.height
        stream.pix_fmt = picture.pixel_format
        codec = stream.codec_context
        codec.time_base, codec.thread_type = timing.tick, "FRAME"
        codec.sample_aspect_ratio = picture.aspect
        codec.colorspace, codec.color_range = picture.matrix_tag, picture.range
        codec.color_primaries, codec.color_trc = picture.primaries, picture.transfer
        return stream

    def packets(self, stream: Any, frames: Iterable[Any]) -> Iterator[Any]:
        durations: dict[int, int] = {}

        def encoded(frame: Any) -> Iterator[Any]:
            for packet in stream.encode(frame):
                packet.duration = durations.pop(packet.pts)
                yield packet

        for n, frame in enumerate(frames):
            start, end = (round(self.timing.start_of(i) / self.timing.tick) for i in (n, n + 1))
            frame.pts, frame.time_base, durations[start] = start, self.timing.tick, end - start
            frame.pict_type = av.video.frame.PictureType.NONE  # or it would stay a keyframe
            yield from encoded(frame)
        yield from encoded(None)


def written(frames: Iterable[Any], tracks: Sequence[Track], format: Format) -> DecodedVideo:
    path = temporary_path(".mp4")
    with _all_or_nothing(path) as partial, av.open(partial, "w") as container:
        sources = [format.packets(format.add_stream(container), frames)]
        sources += [_until_it_fails(track(container)) for track in tracks]
        for packet in heapq.merge(*sources, key=lambda packet: packet.dts * packet.time_base):
            container.mux(packet)
    video = DecodedVideo(str(path))
    weakref.finalize(video, path.unlink, missing_ok=True)
    return video


def _until_it_fails(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Bad sound must not cost the picture."""
    try:
        yield from packets
    except (ValueError, av.FFmpegError) as error:
        logging.getLogger("Diff-VF").warning("Diff-VF: the sound ends early. %s", error)


@contextmanager
def _all_or_nothing(path: Path) -> Iterator[str]:
    """Yields another name to write to, which becomes `path` only if the block ends well."""
    partial = path.with_name(PARTIAL + path.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path.parent)
        yield str(partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(
            f"The video could not be written to {path.parent}: {error}. Put that right, and run "
            "the workflow again with the same seed: ComfyUI still has the sampler's result."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    """A killed ComfyUI leaves its partial file. Another ComfyUI may still be writing one."""
    for partial in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                partial.unlink()


class DecodedVideo(InputImpl.VideoFromFile):
    """A temporary file, which Save Video copies without encoding it again."""

    whole: DecodedVideo | None = None  # the file lasts as long as the video that owns it

    def save_to(self, path: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            return super().save_to(path, *args, **kwargs)
        with _all_or_nothing(Path(path)) as partial:
            return super().save_to(partial, *args, **kwargs)

    def as_trimmed(self, *args: Any, **kwargs: Any) -> DecodedVideo | None:
        return self._sharing_the_file(super().as_trimmed(*args, **kwargs))

    def as_cropped(self, *args: Any, **kwargs: Any) -> DecodedVideo | None:
        return self._sharing_the_file(super().as_cropped(*args, **kwargs))

    def _sharing_the_file(self, part: Any) -> DecodedVideo | None:
        if part is not None and part is not self:
            part.__class__, part.whole = DecodedVideo, self
        return part
