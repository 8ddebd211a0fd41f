"""From a VIDEO to a latent that remembers its file."""

import math
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any

import comfy.model_management
import torch
from torch import Tensor
from torch.nn import functional

from ..models.layout import joined
from ..models.vaes.sound import SoundStream
from ..models.vaes.stream import Stream, within_memory
from ..models.vaes.table import stream_for
from .file import VideoFile, opened
from .history import History
from .marks import Marked
from .picture import Picture, as_image
from .progress import with_progress
from .sound import waveform_of
from .source import KEY, Source

LARGEST_TOKEN = 32  # in pixels. Models whose latents are finer than this pair them up.


def encoded(video: Any, vae: Any, short_side: int, audio_vae: Any) -> dict[str, Any]:
    stream, sound_stream = stream_for(vae), audio_vae and SoundStream(audio_vae)
    file = opened(video)
    picture = file.picture.with_short_side(short_side)
    job = partial(_source, file, picture, len(file.checked_timestamps()))
    source = within_memory(job, stream)
    fps, length = float(source.timing.rate), source.latents.shape[2]
    history = History(fps, length, padding=source.padding)
    streams: list[Tensor] = [Marked.of(stream.as_samples(source.latents), history)]
    if sound_stream:
        latents = math.ceil(source.timebase.frames(length) / fps * sound_stream.per_second)
        waveform = waveform_of(file, sound_stream.input_rate)
        streams.append(sound_stream.encode(waveform.samples, latents))
    return {"samples": joined(streams), KEY: source}


def _source(file: VideoFile, picture: Picture, about: int, stream: Stream) -> Source:
    token = min(2 * stream.pixels_per_latent, LARGEST_TOKEN)
    below, beside = -picture.height % token, -picture.width % token
    timestamps: list[Fraction] = []
    last_duration = 0

    def images() -> Iterator[Tensor]:
        """Padded to whole tokens and whole latents, by repeating the edge and the last frame."""
        nonlocal last_duration
        to_rgb = picture.converter(picture.rgb_format, file.turns)
        for frame, time in with_progress(file.frames(), about):
            timestamps.append(time)
            last_duration = frame.duration
            (rgb,) = to_rgb(frame)
            yield (image := _padded(as_image(rgb), below, beside))
        whole = stream.timebase.rounded_up(len(timestamps))
        yield from [image] * (whole - len(timestamps))

    size = picture.height + below, picture.width + beside
    with closing(stream.encode(images(), size)) as pieces:
        latents = _gathered(pieces, stream.timebase.covering(about))
    timing, length = file.timing(timestamps, last_duration), len(timestamps)
    return Source(file, picture, timing, stream.timebase, latents, length, length)


def _gathered(pieces: Iterator[Tensor], expected: int) -> Tensor:
    """Joining them at the end would hold the latent twice."""
    first, filled = next(pieces), 0
    shape = (*first.shape[:2], expected, *first.shape[3:])
    whole = torch.empty(shape, device=comfy.model_management.intermediate_device())
    for piece in chain([first], pieces):
        stop = filled + piece.shape[2]
        if stop > whole.shape[2]:  # a packet has held several frames
            whole = functional.pad(whole, (0, 0, 0, 0, 0, stop))
        whole[:, :, filled:stop], filled = piece, stop
    return whole[:, :, :filled].contiguous()


def _padded(image: Tensor, below: int, beside: int) -> Tensor:
    if not (below or beside):
        return image
    return functional.pad(image[None, None], (0, 0, 0, beside, 0, below), "replicate")[0, 0]
