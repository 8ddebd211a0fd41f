"""From a VIDEO to a latent that remembers its file."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import repeat
from typing import Any

import av
import torch
from torch import Tensor
from torch.nn import functional

from ..models.layout import joined
from ..models.vaes.sound import SoundStream
from ..models.vaes.stream import Stream, gathered, within_memory
from ..models.vaes.table import stream_for
from .file import VideoFile, opened
from .history import History
from .marks import Marked
from .picture import Picture
from .progress import with_progress
from .sound import waveform_of
from .source import KEY, Source

LARGEST_TOKEN = 32  # in pixels. Models whose latents are finer than this pair them up.


def encoded(video: Any, vae: Any, short_side: int, audio_vae: Any, fps: float) -> dict[str, Any]:
    stream, sound_stream = stream_for(vae), audio_vae and SoundStream(audio_vae)
    file = opened(video)
    picture, about = file.picture.with_short_side(short_side), len(file.checked_timestamps())
    times: dict[int, tuple[Fraction, int]] = {}  # each frame's start and duration

    def frames() -> Iterator[av.VideoFrame]:
        for n, (frame, time) in enumerate(file.frames()):
            times[n] = time, frame.duration
            yield frame

    if fps:  # a frame's place at that rate is known only once all have been timed
        latents = torch.empty(0)
        deque(with_progress(frames(), about), maxlen=0)
    else:
        latents = within_memory(lambda way: _latents(frames(), about, file, picture, way), stream)
    starts, durations = zip(*times.values(), strict=True)
    timing, length = file.timing(starts, durations[-1]), len(starts)
    again = partial(_resampled, stream, sound_stream)
    source = Source(file, picture, timing, stream.timebase, latents, length, length, again)
    if fps:
        source, samples = source.at(fps)
    else:
        samples = _samples(source, stream, sound_stream)
    return {"samples": samples, KEY: source}


def at_another_rate(
    file: VideoFile, position: Callable[[int], Fraction | int]
) -> Iterator[av.VideoFrame]:
    """Each frame is the one that the file shows at its time. One more follows the end."""
    for n, (frame, _) in enumerate(file.frames()):
        yield from repeat(frame, math.ceil(position(n + 1)) - math.ceil(position(n)))
    yield frame


def _resampled(
    stream: Stream, sound_stream: SoundStream | None, source: Source
) -> tuple[Source, Any]:
    """At the model's rate."""
    file, count = source.file, source.sampled_length
    frames = partial(at_another_rate, file, source.position)
    latents = within_memory(
        lambda way: _latents(frames(), count, file, source.picture, way), stream
    )
    source = replace(source, latents=latents)
    return source, _samples(source, stream, sound_stream)


def _samples(source: Source, stream: Stream, sound_stream: SoundStream | None) -> Any:
    fps, length = float(source.rate), source.latents.shape[2]
    history = History(fps, length, padding=source.padding)
    streams: list[Tensor] = [Marked.of(stream.as_samples(source.latents), history)]
    if sound_stream:
        latents = math.ceil(source.timebase.frames(length) / fps * sound_stream.per_second)
        waveform = waveform_of(source.file, sound_stream.input_rate)
        streams.append(sound_stream.encode(waveform.samples, latents))
    return joined(streams)


def _latents(
    frames: Iterable[av.VideoFrame], about: int, file: VideoFile, picture: Picture, stream: Stream
) -> Tensor:
    token = min(2 * stream.pixels_per_latent, LARGEST_TOKEN)
    below, beside = -picture.height % token, -picture.width % token

    def images() -> Iterator[Tensor]:
        """Padded to whole tokens and whole latents, by repeating the edge and the last frame."""
        to_rgb, count = picture.converter(picture.rgb_format, file.turns), 0
        for rgb in to_rgb.over(with_progress(frames, about)):
            count += 1
            yield (image := _padded(picture.as_image(rgb), below, beside))
        yield from repeat(image, stream.timebase.rounded_up(count) - count)

    size = picture.height + below, picture.width + beside
    with closing(stream.encode(images(), size)) as pieces:
        return gathered(pieces, stream.timebase.covering(about))


def _padded(image: Tensor, below: int, beside: int) -> Tensor:
    if not (below or beside):
        return image
    return functional.pad(image[None, None], (0, 0, 0, beside, 0, below), "replicate")[0, 0]
