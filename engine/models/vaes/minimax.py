"""MiniMax H3's VAE. It works on separate clips of 17 frames, and tiles each in space itself."""

from collections.abc import Iterable, Iterator
from typing import Any, override

import torch
from einops import rearrange
from torch import Tensor

from ...paper.slices import along, lengthened
from ...plan.timebase import Timebase
from ..minimax import FPS, TIMEBASE
from .overlap import chunks, flagging_last
from .stream import Carried, Stream

CLIP_LATENTS, CLIP_FRAMES = TIMEBASE.grid, sum(TIMEBASE.pattern)
TAIL_LATENTS = TIMEBASE.remainder  # of the next clip, which the decoder sees too
PADDING = 3  # the decoder makes four frames of every latent, and a clip's first has only one


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like).view(-1, 1, 1, 1)


class MiniMax(Carried):
    fps = FPS

    @property
    @override
    def timebase(self) -> Timebase:
        return TIMEBASE

    @override
    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        for clip, last in flagging_last(chunks(frames, CLIP_FRAMES, 0)):
            x = self._on_device(rearrange(lengthened(clip, CLIP_FRAMES, 0), "t h w c -> 1 c t h w"))
            x = (x - network.pixel_mean.to(x)) / network.pixel_std.to(x)
            mean = network._adaptive_encode(x).float().chunk(2, 1)[0]
            mean -= _per_channel(network.latents_mean, mean)
            mean /= _per_channel(network.latents_std, mean)
            yield mean[:, :, :TAIL_LATENTS] if last else mean

    @override
    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        frames, tail = TIMEBASE.frames(latents.shape[2]), None
        starts = range(0, max(latents.shape[2] - TAIL_LATENTS, 1), CLIP_LATENTS)
        for start in starts:
            clip, next_tail = self._clip(network, latents[:, :, start:])
            if tail is not None:
                overlap = tail.shape[2]
                shares = along([1 - n / overlap for n in range(overlap)], clip, 2)
                clip[:, :, :overlap].lerp_(tail, shares)
            tail = next_tail
            if start == starts[-1]:
                clip = torch.cat([clip, tail], 2)[:, :, : frames - TIMEBASE.frames(start)]
            pixels = clip.float() * network.pixel_std.to(clip) + network.pixel_mean.to(clip)
            yield pixels.clamp_(0, 1)[0].movedim(0, -1)

    def _clip(self, network: Any, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The first clip of `latents`, and the first frames of the next."""
        x = self._on_device(lengthened(latents, CLIP_LATENTS + TAIL_LATENTS, 2))
        x = x * _per_channel(network.latents_std, x) + _per_channel(network.latents_mean, x)
        clip, tail = network._adaptive_decode(x).tensor_split([PADDING + CLIP_FRAMES], 2)
        return clip[:, :, PADDING:], tail[:, :, PADDING:].clone()


class MiniMaxOtherDecoder(MiniMax):
    """The same encoder with a decoder such as Sol-H3-VAE's, which takes the whole video at once."""

    decode = Stream.decode
