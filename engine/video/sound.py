"""A saved video's sound: the file's own tracks, a waveform, or the one spliced into the other."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, takewhile
from typing import Any

import av
import torch
from torch import Tensor

from .file import VideoFile
from .filters import Filters

Track = Callable[[Any], Iterator[Any]]  # adds its stream to a container, and returns its packets

FIT_MP4 = {"aac", "mp3", "ac3", "eac3", "opus", "flac", "alac"}
LOWEST_MP3_RATE = 16_000  # in an MP4
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}
AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000)
USUAL_RATE = 48000
INTERLEAVED = "flt"  # PyAV 17 miscounts the planes of a frame with eight channels
BITS_PER_CHANNEL = 128_000  # a second
MOST_BITS_PER_SAMPLE = 4  # AAC cannot spend that many at a low sample rate
CROSSFADE_SECONDS = 0.02


@dataclass(frozen=True)
class Waveform:
    samples: Tensor  # [channels, time]
    rate: int

    @classmethod
    def of(cls, audio: dict[str, Any], item: int) -> Waveform:
        """From an AUDIO. Of channels that fit no usual layout, the first two are kept."""
        batch = audio["waveform"]
        samples = batch[item % len(batch)].cpu()
        return cls(samples if len(samples) in LAYOUTS else samples[:2], audio["sample_rate"])

    @property
    def layout(self) -> str:
        return LAYOUTS[len(self.samples)]

    def blocks(self) -> Iterator[Tensor]:
        """A second at a time."""
        starts = range(0, self.samples.shape[1], self.rate)
        return (self.samples[:, start : start + self.rate] for start in starts)

    def at(self, rate: int) -> Waveform:
        resampler = av.AudioResampler(INTERLEAVED, self.layout, rate)
        frames = chain(_frames(self.blocks(), self.rate, self.layout), [None])
        resampled = chain.from_iterable(map(resampler.resample, frames))
        return Waveform(torch.cat([self.samples[:, :0], *map(_samples, resampled)], 1), rate)

    def until(self, seconds: float) -> Waveform:
        return Waveform(self.samples[:, : math.ceil(seconds * self.rate)], self.rate)

    def track(self, container: Any) -> Iterator[Any]:
        rate = _aac_rate(self.rate)
        return _encoded(container, self.at(rate).blocks(), rate, self.layout)


def tracks_of(file: VideoFile) -> list[Track]:
    return [partial(_file_track, file, index) for index in file.sound_tracks]


def waveform_of(file: VideoFile, rate: int | None = None) -> Waveform:
    """The first track in stereo, from the first frame on. A silent file gives no samples."""
    blocks, rate = [torch.zeros(2, 0)], rate or USUAL_RATE
    for index in file.sound_tracks[:1]:
        blocks += _blocks(file, index, rate, "stereo")
    return Waveform(torch.cat(blocks, 1), rate)


def spliced(made: Waveform, own: Waveform, kept: Sequence[tuple[float, float]]) -> Waveform:
    """`own` during the `kept` seconds. It fades into what the model `made` outside them."""
    mixed, fade = made.at(own.rate).samples.clone(), round(CROSSFADE_SECONDS * own.rate)
    shared = min(mixed.shape[1], own.samples.shape[1])
    for edges in kept:
        start, stop = (round(edge * own.rate) for edge in edges)
        first = min(max(start - fade, 0), shared)
        times = torch.arange(first, min(stop + fade, shared))
        weights = (1 + torch.minimum(times - start, stop - times) / fade).clamp(max=1)
        part = slice(first, first + len(times))
        mixed[:, part].lerp_(own.samples[:, part], weights)
    return Waveform(mixed, own.rate)


def _aac_rate(rate: int) -> int:
    return rate if rate in AAC_RATES else USUAL_RATE


def _fits_mp4(stream: Any) -> bool:
    codec = stream.codec_context.codec.canonical_name
    return codec in FIT_MP4 and (codec != "mp3" or stream.sample_rate >= LOWEST_MP3_RATE)


def _file_track(file: VideoFile, index: int, container: Any) -> Iterator[Any]:
    """Packets cannot be cut, so a trimmed track is encoded again."""
    with file.container() as source:
        stream = source.streams[index]
        if _fits_mp4(stream) and not file.trimmed:
            copy = container.add_stream_from_template(stream, opaque=True)
            copy.metadata.update(stream.metadata)
            return _copied(file, index, copy)
        rate, layout = _aac_rate(stream.sample_rate), LAYOUTS.get(stream.channels, "stereo")
    return _encoded(container, _blocks(file, index, rate, layout), rate, layout)


def _copied(file: VideoFile, index: int, copy: Any) -> Iterator[Any]:
    latest = -math.inf
    with file.container() as source:
        for packet in source.demux(source.streams[index]):
            if packet.dts is not None and packet.dts > latest:  # an MP4 cannot go back in time
                latest = packet.dts
                packet.pts = packet.dts = packet.dts - round(file.origin / packet.time_base)
                packet.stream = copy
                yield packet


def _blocks(file: VideoFile, index: int, rate: int, layout: str) -> Iterator[Tensor]:
    """Silence fills any gap in the timestamps, so that the sound stays with its picture."""
    filters = Filters(
        [
            f"atrim=start={float(file.origin):f}:end={min(file.stop, 1e9):f}",
            f"asetpts=PTS-{float(file.origin):f}/TB",
            f"aresample={rate}:async=1:first_pts=0",
            f"aformat=sample_fmts={INTERLEAVED}:channel_layouts={layout}",
        ]
    )
    with file.container() as source:
        frames = takewhile(lambda frame: (frame.time or 0) <= file.stop, _decoded(source, index))
        yield from map(_samples, filters.over(frames))


def _decoded(source: av.container.InputContainer, index: int) -> Iterator[Any]:
    """A damaged packet leaves a gap."""
    for packet in source.demux(source.streams[index]):
        with suppress(av.InvalidDataError):
            yield from packet.decode()


def _encoded(container: Any, blocks: Iterable[Tensor], rate: int, layout: str) -> Iterator[Any]:
    stream = container.add_stream("aac", rate=rate, layout=layout)
    bits = min(BITS_PER_CHANNEL, MOST_BITS_PER_SAMPLE * rate)
    stream.bit_rate = bits * stream.layout.nb_channels
    return chain.from_iterable(map(stream.encode, chain(_frames(blocks, rate, layout), [None])))


def _frames(blocks: Iterable[Tensor], rate: int, layout: str) -> Iterator[av.AudioFrame]:
    written = 0
    for block in blocks:
        samples = _finite(block.float()).T.contiguous().view(1, -1)
        frame = av.AudioFrame.from_ndarray(samples.numpy(), INTERLEAVED, layout)
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), written
        written += frame.samples
        yield frame


def _samples(frame: av.AudioFrame) -> Tensor:
    return _finite(torch.from_numpy(frame.to_ndarray())).view(frame.samples, -1).T


def _finite(samples: Tensor) -> Tensor:
    return samples.nan_to_num(0, 0, 0)
