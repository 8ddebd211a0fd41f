"""Taking files through Encode and Decode Long Video, and reading them as a player would."""

import av
import numpy
import torch
from comfy_api.latest import InputImpl
from einops import rearrange

from lab.host import run


class LosslessVAE:
    """It has Wan's timing and scale, and folds every pixel into channels."""

    latent_dim, latent_channels = 3, 3 * 4 * 8 * 8
    FOLDED, UNFOLDED = "1 (c f y x) t h w", "(t f) (h y) (w x) c"

    def spacial_compression_decode(self):
        return 8

    def temporal_compression_decode(self):
        return 4

    def encode(self, images):
        frames = torch.cat([images[:1]] * 3 + [images])
        return rearrange(frames, f"{self.UNFOLDED} -> {self.FOLDED}", f=4, y=8, x=8)

    def decode(self, latents):
        return rearrange(latents, f"{self.FOLDED} -> {self.UNFOLDED}", f=4, y=8, x=8)[None, 3:] * 1


class Played:
    def __init__(self, path):
        self.path = path
        with av.open(path) as container:
            stream = container.streams.video[0]
            frames = list(container.decode(stream))
            self.rate, self.first, self.codec = stream.average_rate, frames[0], stream.codec_context
            self.times = numpy.array([frame.time for frame in frames])
            self.aspect = stream.sample_aspect_ratio
            self.seconds = container.duration / av.time_base
            self.tracks = [track.codec_context.name for track in container.streams.audio]
            self.channels = [track.channels for track in container.streams.audio]
        self.frames = frames
        self.pixels = numpy.stack([own.to_ndarray(format="rgb24") for own in frames]).astype(float)

    @property
    def packets(self):
        with av.open(self.path) as container:
            return [bytes(packet) for packet in container.demux(audio=0)]

    @property
    def sound(self):
        """The left channel at 48 kHz, from the first frame on."""
        with av.open(self.path) as container:
            resampler = av.AudioResampler("fltp", "stereo", 48000)
            frames = container.decode(audio=0)
            blocks = [own for frame in frames for own in resampler.resample(frame)]
        samples = numpy.concatenate([block.to_ndarray()[0] for block in blocks])
        late = round((blocks[0].time - self.times[0]) * 48000)
        return numpy.pad(samples, (max(late, 0), 0))[max(-late, 0) :]


def encode(path, vae=None, **inputs):
    video = path if hasattr(path, "save_to") else InputImpl.VideoFromFile(str(path))
    return run("DiffVFEncodeVideo", video=video, vae=vae or LosslessVAE(), **inputs)


def decode(latent, vae=None, **inputs):
    (video,) = run("DiffVFDecodeVideo", samples=latent, vae=vae or LosslessVAE(), **inputs)
    return video


def saved(latent, folder, vae=None, **inputs):
    """As Save Video writes it."""
    path = folder / f"saved-{len(list(folder.iterdir()))}.mp4"
    decode(latent, vae, **inputs).save_to(str(path), metadata={"prompt": {}})
    return Played(path)


def error(a, b):
    """Of the worst frame, as a mean in 8-bit levels."""
    assert a.shape == b.shape
    return numpy.abs(a - b).mean((1, 2, 3)).max()


def shifted(latent, by):
    """As if a sampler had changed all that the latent's mask leaves free."""
    samples = latent["samples"].clone()
    samples.add_(by * latent.get("noise_mask", torch.ones(())))
    return {**latent, "samples": samples}
