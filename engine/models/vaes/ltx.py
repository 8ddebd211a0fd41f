"""The VAEs of LTX. Their convolutions keep their own state, until they are told the end."""

import copy
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, override

import torch
from comfy.ldm.lightricks.vae.causal_video_autoencoder import mark_conv3d_ended, patchify
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .overlap import Overlap, chunks, flagging_last
from .stream import Carried, Pieces, Stream

CHUNK_PIXELS = 4_000_000  # frames go to the encoder in twos, fours or more, to about this many
FRAMES_AT_ONCE = 16  # in any block of the decoder, which takes fewer where they are large
DIFFUSION_TILE = 512  # in pixels, the default of VAE Decode (Tiled)


def _compact(layer: Any, *_: Any) -> None:
    """A layer keeps its last frames as a view, which would hold the whole chunk in memory."""
    states, thread = layer.temporal_cache_state, threading.get_ident()
    if thread in states:
        states[thread] = tree_map_only(Tensor, torch.clone, states[thread])


@contextmanager
def _carrying_state(coder: Any) -> Iterator[None]:
    """State that a cancelled run left behind would corrupt the next video."""
    with ExitStack() as stack:
        for layer in coder.modules():
            if hasattr(layer, "temporal_cache_state"):
                stack.enter_context(layer.register_forward_hook(_compact))
                stack.callback(layer.temporal_cache_state.pop, threading.get_ident(), None)
        yield


class _UpwardPath:
    """The decoder's blocks, run one at a time so that pictures leave as soon as they are made.

    It looks some 20 latents ahead, and would otherwise make all of those at once at the end. In a
    copy of the decoder, this object takes the place of the next block and of the output tensor.
    """

    def __init__(self, network: Any, latent: Tensor) -> None:
        self.made: list[Tensor] = []
        self.decoder = copy.copy(network.decoder)
        self.decoder.run_up = self._next_block
        self.decoder(latent, timestep=network.decode_timestep, output_buffer=self)

    def pixels(self, features: Tensor, last: bool, block: int = 0) -> Iterator[Tensor]:
        for chunk, final in flagging_last(features.split(FRAMES_AT_ONCE, 2)):
            made = self.made = []
            type(self.decoder).run_up(self.decoder, block, [chunk], last and final, *self.settings)
            while made:
                if block == len(self.decoder.up_blocks):
                    yield made.pop(0)
                else:
                    yield from self.pixels(made.pop(0), last and final and not made, block + 1)

    def _next_block(self, block: int, features: list[Tensor], last: bool, *settings: Any) -> None:
        self.made += features
        self.settings = settings

    def __getitem__(self, frames: Any) -> _UpwardPath:
        return self

    def copy_(self, pixels: Tensor) -> None:
        self.made.append(pixels)


class LTX(Carried):
    fps = 25

    @override
    def encode(self, frames: Iterable[Tensor], size: tuple[int, int]) -> Pieces:
        fitting = CHUNK_PIXELS // (size[0] * size[1])
        self.frames_at_once = next((count for count in (32, 16, 8, 4) if count <= fitting), 2)
        return super().encode(frames, size)

    @override
    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        encoder = network.encoder
        with _carrying_state(encoder):
            for chunk in chunks(frames, self.frames_at_once, 0, first=1):
                patches = patchify(self._from_images(chunk), encoder.patch_size)
                if (moments := encoder._forward_chunk(patches)) is not None:
                    yield network.per_channel_statistics.normalize(moments.chunk(2, 1)[0])

    @override
    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        decoder, path = network.decoder, _UpwardPath(network, self._on_device(latents[:, :, :1]))
        generator = torch.Generator().manual_seed(0)  # ComfyUI's own noise here has no seed
        with _carrying_state(decoder):
            for chunk, last in flagging_last(latents.split(FRAMES_AT_ONCE, 2)):
                if network.timestep_conditioning:
                    noise = torch.randn(chunk.shape, generator=generator)
                    chunk = chunk.lerp(noise.to(chunk), network.decode_noise_scale)
                if last:
                    mark_conv3d_ended(decoder.conv_in)
                x = network.per_channel_statistics.un_normalize(self._on_device(chunk))
                pixels = path.pixels(decoder.conv_in(x, causal=decoder.causal), last)
                yield from map(self._to_images, pixels)


class LTXDiffusion(LTX):
    """LTX-2.5 has the same encoder. Its decoder attends to nearby pixels, earlier and later."""

    overlap = Overlap(size=25, stride=15, lead_in=4, fade=2)
    decode = Stream.decode

    @override
    def _decode(self, samples: Tensor) -> Tensor:
        return self._decode_in_tiles(samples, DIFFUSION_TILE)
