"""Any VAE in flat memory, through its public methods on windows that overlap.

Pictures are ComfyUI's images, [T, H, W, 3] from 0 to 1, and latents are [1, C, T, H, W].
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, ClassVar, override

import comfy.model_management
from torch import Tensor

from ...plan.timebase import Timebase
from .overlap import Overlap

Pieces = Generator[Tensor]  # to be closed, if they are not all taken

IN_LATENTS = Overlap(size=25, stride=16, lead_in=7, fade=2)
TILE, TILE_OVERLAP = 256, 64  # in pixels, as ComfyUI's own tiles are
CHUNK_LATENTS = 7  # no family's network is given more at once, except in its narrowest layers


class Stream:
    fps: ClassVar[float | None] = None  # of the models that use this VAE

    def __init__(self, vae: Any) -> None:
        self.vae = vae
        self.pixels_per_latent: int = vae.spacial_compression_decode()

    @property
    def timebase(self) -> Timebase:
        return Timebase.of_ratio(self.vae.temporal_compression_decode() or 1)

    def as_video(self, samples: Tensor) -> Tensor:
        """An image VAE has its frames in the batch."""
        return samples if samples.ndim == 5 else samples.movedim(0, 1)[None]

    def as_samples(self, video: Tensor) -> Tensor:
        return video if self.vae.latent_dim == 3 else video[0].movedim(1, 0)

    def encode(self, frames: Iterable[Tensor], size: tuple[int, int]) -> Pieces:
        """From as many `frames` as fill whole latents, each of the height and width `size`."""
        windows = self._in_frames().windows(frames, 0)
        yield from IN_LATENTS.joined((self.as_video(self._encode(own)) for own in windows), 2)

    def decode(self, latents: Tensor) -> Pieces:
        yield from self._in_frames().joined(map(self._frames_of, IN_LATENTS.slices(latents, 2)), 0)

    def _frames_of(self, window: Tensor) -> Tensor:
        """Given an even number of latents, CogVideoX makes four frames of the first as well."""
        frames = self._decode(self.as_samples(window)).flatten(0, -4)
        return frames[-self.timebase.frames(window.shape[2]) :]

    def _encode(self, frames: Tensor) -> Tensor:
        return self.vae.encode(frames)

    def _decode(self, samples: Tensor) -> Tensor:
        return self.vae.decode(samples)

    def _in_frames(self) -> Overlap:
        frames, ratio = self.timebase.frames, self.timebase.pattern[0]
        size, stride = frames(IN_LATENTS.size), ratio * IN_LATENTS.stride
        return Overlap(size, stride, frames(IN_LATENTS.lead_in), ratio * IN_LATENTS.fade)


class Tiled(Stream):
    """For pictures of which even a few do not fit the device."""

    @override
    def _encode(self, frames: Tensor) -> Tensor:
        return self.vae.encode_tiled(frames, tile_x=TILE, tile_y=TILE, overlap=TILE_OVERLAP)

    @override
    def _decode(self, samples: Tensor) -> Tensor:
        tile, overlap = (pixels // self.pixels_per_latent for pixels in (TILE, TILE_OVERLAP))
        return self.vae.decode_tiled(samples, tile_x=tile, tile_y=tile, overlap=overlap)


class Carried(Stream):
    """A network that is called directly, with its state carried from one chunk to the next."""

    @override
    def encode(self, frames: Iterable[Tensor], size: tuple[int, int]) -> Pieces:
        shape = (1, 3, self.timebase.frames(CHUNK_LATENTS), *size)
        self._load(self.vae.memory_used_encode, shape)
        with comfy.model_management.cuda_device_context(self.vae.device):
            yield from self._encoded(self.vae.first_stage_model, frames)

    @override
    def decode(self, latents: Tensor) -> Pieces:
        self._load(self.vae.memory_used_decode, latents[:, :, :CHUNK_LATENTS].shape)
        with comfy.model_management.cuda_device_context(self.vae.device):
            yield from self._decoded(self.vae.first_stage_model, latents)

    def _encoded(self, network: Any, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        raise NotImplementedError

    def _decoded(self, network: Any, latents: Tensor) -> Iterator[Tensor]:
        raise NotImplementedError

    def _load(self, estimate: Any, shape: Iterable[int]) -> None:
        needed = estimate(tuple(shape), self.vae.vae_dtype)
        comfy.model_management.load_models_gpu([self.vae.patcher], memory_required=needed)

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.vae.device, self.vae.vae_dtype)

    def _from_images(self, frames: Tensor) -> Tensor:
        pixels = self.vae.vae_encode_crop_pixels(frames).to(self.vae.device)  # it adds any alpha
        return self._on_device(self.vae.process_input(pixels.movedim(-1, 0)[None]))

    def _to_images(self, pixels: Tensor) -> Tensor:
        return self.vae.process_output(pixels.float())[0].movedim(0, -1)


def within_memory[Result](job: Callable[[Stream], Result], stream: Stream) -> Result:
    try:
        return job(stream)
    except Exception as error:
        comfy.model_management.raise_non_oom(error)
        if stream.timebase.grid > 1:  # such a VAE already works in tiles
            raise
    # Outside the handler, whose traceback holds the tensors.
    logging.getLogger("Diff-VF").warning("Diff-VF: the VAE ran out of memory, and will use tiles.")
    comfy.model_management.soft_empty_cache()
    return job(Tiled(stream.vae))
