"""Stand-ins for the encoders that conditioning nodes call. Each output tells when its input was."""

from dataclasses import dataclass
from types import SimpleNamespace

import torch


def footage(frames, size=8):
    """A video whose frame n has the grey value (n + 1) / 256."""
    return (torch.arange(frames) + 1).div(256).view(-1, 1, 1, 1).repeat(1, size, size, 3)


@dataclass
class Vae:
    """A causal VAE. A latent holds the value of its last frame, and ratio 0 makes images."""

    latent_channels: int = 16
    ratio: int = 4
    scale: int = 8
    latent_dim: int = 3

    @property
    def downscale_index_formula(self):
        return self.ratio, self.scale, self.scale

    def spacial_compression_encode(self):
        return self.scale

    spacial_compression_decode = spacial_compression_encode

    def temporal_compression_decode(self):
        return self.ratio

    def encode(self, pixels):
        grey = pixels[:: self.ratio or 1, :: self.scale, :: self.scale, 0]
        latent = grey.repeat(1, self.latent_channels, 1, 1, 1)
        return latent if self.ratio else latent[0].movedim(1, 0)


def speech(seconds, layers, width):
    """What an audio encoder puts out: each layer's features at 50 Hz, rising with time."""
    features = torch.arange(round(seconds * 50)).div(256).view(1, -1, 1).expand(1, -1, width)
    return {"encoded_audio_all_layers": [features] * layers, "audio_samples": int(seconds * 16000)}


def audio_vae():
    """LTX-2's, as far as its empty-latent node looks: 25 latents a second, rounded up."""
    inner = SimpleNamespace(
        latent_frequency_bins=16,
        num_of_latents_from_frames=lambda frames, fps: int(-(-frames * 25 // fps)),
    )
    return SimpleNamespace(latent_channels=8, first_stage_model=inner)


def clip(conditioning):
    """A text or image encoder that always gives `conditioning`."""
    return SimpleNamespace(
        tokenize=lambda *_, **__: None,
        encode_from_tokens_scheduled=lambda _: conditioning,
        encode_image=lambda _: SimpleNamespace(image_embeds=conditioning[0][0][:, 0]),
    )


class FaceReader(torch.nn.Module):
    """Animate's per-picture face encoder has a fixed size, and takes a second per frame."""

    def get_motion(self, faces):
        return (faces[:, 0, 0, :1] * torch.arange(512).to(faces)).sin()
