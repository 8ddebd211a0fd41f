"""Video files for the tests and the benchmark: a moving picture and a tone, in any format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy

SAMPLE_RATE = 48_000
TICK = Fraction(1, 60_000)
TAKE_CRF = ("h264", "hevc", "libvpx-vp9")


def picture(frame: int, width: int, height: int) -> numpy.ndarray:
    """Red rises to the right and green downward. Blue is a wave that moves with each frame."""
    across, down = numpy.meshgrid(numpy.linspace(0, 1, width), numpy.linspace(0, 1, height))
    wave = 0.5 + 0.5 * numpy.sin(5 * across + 3 * down + 0.4 * frame)
    return (30 + 195 * numpy.stack([across, down, wave], -1)).astype(numpy.uint8)


def tone(seconds: float) -> numpy.ndarray:
    """Stereo. The pitch rises, so no two moments are alike."""
    time = numpy.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    wave = 0.3 * numpy.sin(2 * numpy.pi * (200 + 20 * time) * time)
    return numpy.stack([wave, -wave / 2]).astype(numpy.float32)


@dataclass
class Footage:
    frames: int = 30
    width: int = 48
    height: int = 32
    rate: Fraction = Fraction(30)
    codec: str = "h264"
    pixels: str = "yuv420p"
    sound: str | None = "aac"
    times: Sequence[Fraction] | None = None  # of each frame, if they are uneven
    tags: dict[str, Any] = field(default_factory=dict)  # attributes of the encoder
    options: dict[str, str] = field(default_factory=dict)  # of the container
    draw: Callable[[int, int, int], numpy.ndarray] = picture

    def write(self, path: Path) -> Path:
        with av.open(path, "w", options=self.options) as container:
            quality = {"crf": "10"} if self.codec in TAKE_CRF else {}
            video: Any = container.add_stream(self.codec, self.rate, {**quality, "bf": "0"})
            video.width, video.height, video.pix_fmt = self.width, self.height, self.pixels
            if self.times:
                video.codec_context.time_base = TICK
            for name, value in self.tags.items():
                setattr(video.codec_context, name, value)
            sound: Any = self.sound and container.add_stream(self.sound, SAMPLE_RATE)
            for n in range(self.frames):
                frame = av.VideoFrame.from_ndarray(self.draw(n, self.width, self.height))
                if self.times:
                    frame.pts, frame.time_base = round(self.times[n] / TICK), TICK
                container.mux(video.encode(frame))
            container.mux(video.encode())
            if sound:
                seconds = self.times[-1] if self.times else self.frames / self.rate
                samples = av.AudioFrame.from_ndarray(tone(float(seconds)), "fltp", "stereo")
                samples.sample_rate, samples.pts = SAMPLE_RATE, 0
                container.mux([*sound.encode(samples), *sound.encode()])
        return path
