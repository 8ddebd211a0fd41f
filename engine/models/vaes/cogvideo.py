"""CogVideoX's VAE. Each layer hands back its last frames, and normalises a chunk as a whole."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, override

from torch import Tensor
from torch.nn.functional import silu

from .overlap import chunks, unbound
from .stream import Carried

TIME_BLOCKS = 2  # the first upward blocks double the frames, and are narrow
RATIO = 2**TIME_BLOCKS
LATENTS_AT_ONCE = 12  # in those blocks; with the first latent, it is the trained length
ENCODED_AT_ONCE, DECODED_AT_ONCE = 8, 4  # frames, as in ComfyUI


class _Caches:
    """Calls a layer with what it handed back the last time."""

    def __init__(self) -> None:
        self.of_layer: dict[Any, Any] = {}

    def __call__(self, layer: Any, *inputs: Tensor | None) -> Tensor:
        x, self.of_layer[layer] = layer(*inputs, conv_cache=self.of_layer.pop(layer, None))
        return x


def _narrow_blocks(decoder: Any, latents: Tensor, carried: _Caches) -> Tensor:
    x = carried(decoder.conv_in, latents)
    for block in (decoder.mid_block, *decoder.up_blocks[:TIME_BLOCKS]):
        x = carried(block, x, None, latents)
    return x


def _wide_blocks(decoder: Any, x: Tensor, latents: Tensor, carried: _Caches) -> Tensor:
    for block in decoder.up_blocks[TIME_BLOCKS:]:
        x = carried(block, x, None, latents)
    return carried(decoder.conv_out, silu(carried(decoder.norm_out, x, latents)))


class CogVideo(Carried):
    @override
    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        carried = _Caches()
        for chunk in chunks(frames, ENCODED_AT_ONCE, 0, first=1):
            yield carried(network.encoder, self._from_images(chunk)).chunk(2, 1)[0]

    @override
    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        """Of an even number of latents it makes four frames of the first, and three are dropped."""
        spare = 0 if latents.shape[2] % 2 else RATIO - 1
        images = unbound(self._pieces(network.decoder, latents, spare), 0)
        return chunks(islice(images, spare, None), DECODED_AT_ONCE, 0)

    def _pieces(self, decoder: Any, latents: Tensor, spare: int) -> Iterator[Tensor]:
        carried, each = _Caches(), latents.unbind(2)
        groups = chunks(each, LATENTS_AT_ONCE, 2, first=LATENTS_AT_ONCE + len(each) % 2)
        features = (_narrow_blocks(decoder, self._on_device(own), carried) for own in groups)
        of_frames = [latent for latent in each for _ in range(RATIO)][RATIO - 1 - spare :]
        for x, own in zip(
            chunks(unbound(features, 2), DECODED_AT_ONCE, 2),
            chunks(of_frames, DECODED_AT_ONCE, 2),
            strict=True,
        ):
            yield self._to_images(_wide_blocks(decoder, x, self._on_device(own), carried))
