"""The VAE of LTX-Video and LTX-2. Its layers keep their own state, until they are told the end."""

import copy
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from comfy.ldm.lightricks.vae.causal_video_autoencoder import mark_conv3d_ended, patchify
from torch import Tensor

from .overlap import chunks, flagging_last
from .stream import Carried, Pieces

CHUNK_PIXELS = 4_000_000  # frames go to the encoder in twos, fours or more, to about this many
LATENTS_AT_ONCE = 4  # the decoder divides them further where they grow large


@contextmanager
def _fresh_state(coder: Any) -> Iterator[None]:
    """State that a cancelled run left behind would corrupt the next video."""
    try:
        yield
    finally:
        for layer in coder.modules():
            getattr(layer, "temporal_cache_state", {}).pop(threading.get_ident(), None)


class _Collector:
    """Takes the place of the tensor that the decoder would copy the whole video into."""

    def __init__(self) -> None:
        self.pieces: list[Tensor] = []

    def __getitem__(self, frames: Any) -> "_Collector":
        return self

    def copy_(self, pixels: Tensor) -> None:
        self.pieces.append(pixels.cpu())  # at the end, all that it had held back arrives at once


def _settings(network: Any, latent: Tensor, collector: _Collector) -> list[Any]:
    """What the decoder works out before its upward path, found on a copy that stops there."""
    found: list[Any] = []
    decoder = copy.copy(network.decoder)
    decoder.run_up = lambda index, features, ended, *settings: found.extend(settings)
    decoder(latent, timestep=network.decode_timestep, output_buffer=collector)
    return found


class LTX(Carried):
    fps = 25

    def encode(self, frames: Iterable[Tensor], size: tuple[int, int]) -> Pieces:
        fitting = CHUNK_PIXELS // (size[0] * size[1])
        self.frames_at_once = next((count for count in (32, 16, 8, 4) if count <= fitting), 2)
        return super().encode(frames, size)

    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        encoder = network.encoder
        with _fresh_state(encoder):
            for chunk in chunks(frames, self.frames_at_once, 0, first=1):
                patches = patchify(self._from_images(chunk), encoder.patch_size)
                if (moments := encoder._forward_chunk(patches)) is not None:
                    yield network.per_channel_statistics.normalize(moments.chunk(2, 1)[0])

    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        decoder, collector = network.decoder, _Collector()
        settings = _settings(network, self._on_device(latents[:, :, :1]), collector)
        generator = torch.Generator().manual_seed(0)  # ComfyUI's own noise here has no seed
        with _fresh_state(decoder):
            for chunk, last in flagging_last(latents.split(LATENTS_AT_ONCE, 2)):
                if network.timestep_conditioning:
                    noise = torch.randn(chunk.shape, generator=generator)
                    chunk = chunk.lerp(noise.to(chunk), network.decode_noise_scale)
                if last:
                    mark_conv3d_ended(decoder.conv_in)
                x = network.per_channel_statistics.un_normalize(self._on_device(chunk))
                decoder.run_up(0, [decoder.conv_in(x, causal=decoder.causal)], last, *settings)
                while collector.pieces:
                    yield self._to_images(collector.pieces.pop(0))
