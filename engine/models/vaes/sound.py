"""The audio VAEs of LTX-2 and MiniMax H3, on windows. Waveforms are [channels, samples]."""

from dataclasses import astuple
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..ltx import FAMILIES
from ..minimax import SOUND
from .overlap import Overlap
from .table import is_for_sound

# Each window also sees a second past the crossfade, since the vocoders look ahead.
IN_FIFTHS_OF_A_SECOND = Overlap(size=75, stride=60, lead_in=9, fade=1)
LTX_SOUND = FAMILIES["LTXAV"].audio
LTX_CHANNELS = 8
FIFTHS = 5


def _overlap(per_second: float) -> Overlap:
    return Overlap(*(round(n * per_second / FIFTHS) for n in astuple(IN_FIFTHS_OF_A_SECOND)))


class SoundStream:
    def __init__(self, vae: Any) -> None:
        if not is_for_sound(vae):
            raise ValueError(
                "audio_vae is not the audio VAE of LTX-2 or MiniMax H3. Connect that one, or none."
            )
        self.vae, network = vae, vae.first_stage_model
        self.input_rate: int = getattr(vae, "audio_sample_rate", 44100)
        self.output_rate: int = network.output_sample_rate
        self.per_second: float = network.latents_per_second
        assert LTX_SOUND
        self.axis = (LTX_SOUND if vae.latent_channels == LTX_CHANNELS else SOUND).axis

    def encode(self, waveform: Tensor, latents: int) -> Tensor:
        """Exactly `latents`, with silence after the waveform."""
        samples = round(latents * self.input_rate / self.per_second)
        waveform = functional.pad(waveform, (0, samples - waveform.shape[1]))
        windows = _overlap(self.input_rate).slices(waveform, 1)
        encoded = (self.vae.encode(self._uncropped(window).T[None]) for window in windows)
        joined = torch.cat(list(_overlap(self.per_second).joined(encoded, self.axis)), self.axis)
        return joined.narrow(self.axis, 0, latents)

    def _uncropped(self, waveform: Tensor) -> Tensor:
        """ComfyUI would crop both ends to a multiple of this, and so move the sound."""
        multiple = self.vae.spacial_compression_encode()
        return functional.pad(waveform, (0, -waveform.shape[1] % multiple))

    def decode(self, latents: Tensor) -> Tensor:
        if latents.shape[1] != self.vae.latent_channels:
            raise ValueError(
                f"The sound has {latents.shape[1]} latent channels, and audio_vae takes "
                f"{self.vae.latent_channels}. Connect the audio VAE that goes with the model."
            )
        windows = _overlap(self.per_second).slices(latents, self.axis)
        decoded = (self.vae.decode(window)[0].T for window in windows)
        return torch.cat(list(_overlap(self.output_rate).joined(decoded, 1)), 1)
