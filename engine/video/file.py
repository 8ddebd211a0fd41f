"""Reading a VIDEO a frame at a time."""

import io
import math
import shutil
import uuid
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import folder_paths
from comfy_api.latest import InputImpl

from ..models.layout import MAX_FRAMES
from . import webp
from .filters import Filters
from .picture import Picture, turns_of
from .timing import Timing

SLACK_SECONDS = 0.25  # a container may declare this much more than its packets last
TRIM_ROUNDING = 1e-6  # in seconds: a trim is a float, and timestamps are exact
USUAL_RATE = Fraction(25)  # FFmpeg's, for a stream that declares none


def opened(video: Any) -> VideoFile:
    """A VIDEO that is not simply a stretch of a file is first written out without loss."""
    if isinstance(video, InputImpl.VideoFromFile):
        file = VideoFile(video.get_stream_source(), *video.get_active_trim_window())
        # Any other size means a crop. PyAV 17 finds none in an animated WebP.
        if sorted(video.get_dimensions()) in (file.stored_size, [0, 0]):
            file.take_a_copy()
            return file
    video.save_to(written := io.BytesIO(), crf=0)
    return VideoFile(written)


def temporary_path(suffix: str) -> Path:
    return Path(folder_paths.get_temp_directory(), f"diffvf-{uuid.uuid4().hex}{suffix}")


class VideoFile:
    def __init__(self, location: str | io.BytesIO, start: float = 0, duration: float = 0) -> None:
        self.name = Path(location).name if isinstance(location, str) else "The video"
        self.start = start or -math.inf
        self.stop = start + duration if duration else math.inf
        self.trimmed = bool(start or duration)
        if isinstance(location, str) and not Path(location).stat().st_size:
            raise ValueError(f"{self.name} is empty (0 bytes). Upload it again.")
        self.location = webp.as_movie(location) or location
        with self.container() as container:
            stream = self._stream(container)
            self.stored_size = sorted((stream.width, stream.height))
            # From PyAV 19 on, its rationals are not Fractions.
            self.tick = Fraction(stream.time_base)
            self.nominal_rate = Fraction(stream.guessed_rate or USUAL_RATE)
            self.sound_tracks = [own.index for own in container.streams.audio if own.codec_context]
            self._look_at_first_frame(container, stream)

    def take_a_copy(self) -> None:
        """Its frames and sound are needed after sampling, when the user's file may be gone."""
        if isinstance(self.location, str):
            path = temporary_path(Path(self.location).suffix)
            path.parent.mkdir(parents=True, exist_ok=True)
            weakref.finalize(self, path.unlink, missing_ok=True)
            self.location = shutil.copyfile(self.location, str(path))

    def until(self, seconds: float) -> VideoFile:
        """Its first `seconds`. This one must outlive it, since it owns the file."""
        part = copy(self)
        part.stop, part.trimmed = min(self.stop, float(self.origin) + seconds), True
        return part

    @contextmanager
    def container(self) -> Iterator[Any]:
        """Each reader gets a position of its own."""
        location = self.location
        source = location if isinstance(location, str) else io.BytesIO(location.getvalue())
        try:
            with av.open(source) as own:
                yield own
        except av.FFmpegError as error:
            raise ValueError(
                f"{self.name} cannot be read: it is not a video, or it is damaged or cut off "
                f"({error.strerror}). Upload it again, or convert it to MP4."
            ) from None

    def _stream(self, container: Any) -> Any:
        cover = av.stream.Disposition.attached_pic
        streams = [own for own in container.streams.video if not own.disposition & cover]
        if not streams:
            holds = "only sound" if container.streams.audio else "no pictures"
            raise ValueError(f"{self.name} holds {holds}. Choose a video file.")
        if not streams[0].codec_context or container.format.name == "tty":  # that one draws text
            raise ValueError(f"{self.name} is not a video that FFmpeg can play. Convert it to MP4.")
        return streams[0]

    def _look_at_first_frame(self, container: Any, stream: Any) -> None:
        first = next(self._within_trim(container, stream), None)
        if first is None:
            cause = f"from {self.start:g} s on. Trim less" if self.trimmed else "or is cut off"
            raise ValueError(f"{self.name} has no frames {cause}.")
        frame, self.origin = first
        self.turns, self.picture = turns_of(frame), Picture.of(frame, stream)
        transparent = any(component.is_alpha for component in frame.format.components)
        wanted = {
            "bwdif=mode=send_frame:deint=interlaced": frame.interlaced_frame,
            "premultiply=inplace=1": transparent,  # which lays it over black
        }
        self.cleaning = [name for name, needed in wanted.items() if needed]

    def _within_trim(self, container: Any, stream: Any) -> Iterator[tuple[Any, Fraction]]:
        if self.start > 0:
            container.seek(int(self.start / self.tick), stream=stream)
        for n, frame in enumerate(container.decode(stream)):
            time = n / self.nominal_rate if frame.pts is None else frame.pts * self.tick
            if time >= self.stop - TRIM_ROUNDING:
                return
            if time >= self.start - TRIM_ROUNDING:
                yield frame, time

    def frames(self) -> Iterator[tuple[Any, Fraction]]:
        """Each frame, progressive and opaque, and its timestamp."""
        waiting: deque[tuple[Fraction, int]] = deque()  # deinterlacing looks a frame ahead

        def stored(container: Any) -> Iterator[av.VideoFrame]:
            for frame, time in self._within_trim(container, self._stream(container)):
                waiting.append((time, frame.duration))
                yield frame

        with self.container() as container:
            for frame in Filters(self.cleaning).over(stored(container)):
                time, frame.duration = waiting.popleft()
                yield frame, time

    def timing(self, timestamps: Sequence[Fraction], last_duration: int) -> Timing:
        first = min(timestamps)
        starts = sorted(time - first for time in timestamps)
        end = starts[-1] + (last_duration * self.tick or 1 / self.nominal_rate)
        return Timing.of(starts, end, self.tick, self.nominal_rate)

    def checked_timestamps(self) -> list[Fraction]:
        """Of the packets, which are nearly always the frames. Refuses a file that is cut off."""
        times, end = list[Fraction](), 0.0
        with self.container() as container:
            stream = self._stream(container)
            declared = _declared_end(container, stream)
            for packet in filter(lambda packet: packet.size, container.demux()):
                ticks = (packet.dts or 0) if packet.pts is None else packet.pts
                time = ticks * packet.time_base
                end = max(end, time + float((packet.duration or 0) * packet.time_base))
                if packet.is_corrupt and container.format.name != "mpegts":
                    raise ValueError(self._cut_off(float(time), declared))
                wanted = packet.stream_index == stream.index and self.start <= time < self.stop
                if wanted and not packet.is_discard:
                    times.append(time)
                if len(times) > MAX_FRAMES:
                    raise ValueError(
                        f"{self.name} has more than {MAX_FRAMES} frames, which is Diff-VF's "
                        "limit. Take a part of it with Trim Video."
                    )
        if end < declared - max(SLACK_SECONDS, float(2 / self.nominal_rate)):
            raise ValueError(self._cut_off(end, declared))
        return times

    def _cut_off(self, end: float, declared: float) -> str:
        return (
            f"{self.name} is cut off: it should last {declared:.1f} s, and its data ends at "
            f"{end:.1f} s. Upload it again."
        )


def _declared_end(container: Any, stream: Any) -> float:
    """FFmpeg scales an AVI's duration to the size of the file, but leaves its count of frames."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / av.time_base
