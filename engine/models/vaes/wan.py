"""Wan's two VAEs. Each layer keeps its last frames in a list that the caller owns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, override

from comfy.ldm.wan.vae2_2 import patchify, unpatchify
from torch import Tensor

from .overlap import chunks, flagging_last
from .stream import Carried

PATCH = 2  # Wan 2.2 folds this many pixels each way into channels


def _new_cache() -> defaultdict[int, Any]:
    return defaultdict(lambda: None)


def _mean(network: Any, features: Tensor) -> Tensor:
    return network.conv1(features).chunk(2, 1)[0]


class Wan21(Carried):
    """A layer remembers only its last input, so every chunk after the first must be a pair."""

    fps = 16

    @override
    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        cache = _new_cache()
        for chunk, last in flagging_last(chunks(frames, 2, 0, first=1)):
            features = network.encoder(self._from_images(chunk), cache, [0], final=last)
            if features is not None:
                yield _mean(network, features)

    @override
    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        cache = _new_cache()
        for chunk in chunks(latents.unbind(2), 2, 2, first=1):
            pieces = network.decoder(network.conv2(self._on_device(chunk)), cache, [0])
            yield from map(self._to_images, pieces)


class Wan22(Carried):
    fps = 24

    @override
    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        cache = _new_cache()
        for chunk in chunks(frames, 4, 0, first=1):
            patches = patchify(self._from_images(chunk), PATCH)
            yield _mean(network, network.encoder(patches, cache, [0]))

    @override
    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        cache = _new_cache()
        for n, latent in enumerate(latents.split(1, 2)):
            features = network.conv2(self._on_device(latent))
            patches = network.decoder(features, cache, [0], first_chunk=n == 0)
            yield self._to_images(unpatchify(patches, PATCH))
