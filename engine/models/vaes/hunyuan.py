"""The VAEs of HunyuanVideo and HunyuanVideo 1.5.

Their convolutions are causal, and are carried exactly. But in ComfyUI the narrow middle of each
attends across the whole video, so past the trained length that part runs on windows.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, override

from comfy.ldm.modules.diffusionmodules.model import conv_carry_causal_3d
from einops import reduce, repeat
from torch import Tensor
from torch.nn.functional import silu

from .overlap import Overlap, chunks, unbound
from .stream import Carried

MIDDLE = Overlap(size=33, stride=20, lead_in=10, fade=3)  # its convolutions reach back 10 latents
Carry = list[Tensor] | None
Layers = Callable[[Tensor, Carry, Carry], Tensor]


def _carried(layers: Layers, pieces: Iterable[Tensor]) -> Iterator[Tensor]:
    earlier: Carry = None
    for piece in pieces:
        later: list[Tensor] = []
        yield layers(piece, earlier, later)
        earlier = later


def _through(stages: Iterable[Any], resampler: str, x: Tensor, *carries: Carry) -> Tensor:
    for stage in stages:
        for block in stage.block:
            x = block(x, None, *carries)
        if hasattr(stage, resampler):
            x = getattr(stage, resampler)(x, *carries)
    return x


def _downward(encoder: Any, pixels: Tensor, *carries: Carry) -> Tensor:
    x = conv_carry_causal_3d([pixels], encoder.conv_in, *carries)
    return _through(encoder.down, "downsample", x, *carries)


def _middle(coder: Any, x: Tensor) -> Tensor:
    return coder.mid.block_2(coder.mid.attn_1(coder.mid.block_1(x)))


def _head(coder: Any, x: Tensor, *carries: Carry) -> Tensor:
    return conv_carry_causal_3d([silu(coder.norm_out(x))], coder.conv_out, *carries)


class Hunyuan(Carried):
    """Its layers normalise each chunk as a whole, so the chunks are of ComfyUI's own sizes."""

    fps = 24

    @override
    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        pixels = map(self._from_images, chunks(frames, 8, 0, first=1))
        features = _carried(partial(_downward, network.encoder), pixels)
        windows = MIDDLE.windows(unbound(features, 2), 2)
        return MIDDLE.joined((self._to_latents(network, own) for own in windows), 2)

    @override
    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        windows = map(self._on_device, MIDDLE.slices(latents, 2))
        features = MIDDLE.joined((self._from_latents(network, own) for own in windows), 2)
        pixels = _carried(
            partial(self._upward, network.decoder), chunks(unbound(features, 2), 2, 2)
        )
        return map(self._to_images, pixels)

    def _upward(self, decoder: Any, x: Tensor, *carries: Carry) -> Tensor:
        return _head(decoder, _through(self._stages(decoder), "upsample", x, *carries), *carries)

    def _stages(self, decoder: Any) -> Iterable[Any]:
        return reversed(decoder.up)

    def _to_latents(self, network: Any, features: Tensor) -> Tensor:
        moments = _head(network.encoder, _middle(network.encoder, features))
        return network.quant_conv(moments).chunk(2, 1)[0]

    def _from_latents(self, network: Any, latents: Tensor) -> Tensor:
        x = conv_carry_causal_3d([network.post_quant_conv(latents)], network.decoder.conv_in)
        return _middle(network.decoder, x)


class Hunyuan15(Hunyuan):
    """It has a shortcut round the convolution on each side of the latent."""

    @override
    def _stages(self, decoder: Any) -> Iterable[Any]:
        return decoder.up

    @override
    def _to_latents(self, network: Any, features: Tensor) -> Tensor:
        x = _middle(network.encoder, features)
        moments = _head(network.encoder, x)
        moments += reduce(x, "b (c group) t h w -> b c t h w", "mean", c=moments.shape[1])
        return moments.chunk(2, 1)[0]

    @override
    def _from_latents(self, network: Any, latents: Tensor) -> Tensor:
        x = conv_carry_causal_3d([latents], network.decoder.conv_in)
        x += repeat(latents, "b c t h w -> b (c n) t h w", n=x.shape[1] // latents.shape[1])
        return _middle(network.decoder, x)
