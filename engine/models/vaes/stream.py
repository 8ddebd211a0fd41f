"""Ways to run a VAE: its public methods on the whole video or on windows, or its network directly.

Pictures are ComfyUI's images, [T, H, W, 3] from 0 to 1, and latents are [1, C, T, H, W].
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import astuple
from itertools import chain
from typing import Any, ClassVar, override

import comfy.model_management
import torch
from torch import Tensor
from torch.nn import functional

from ...paper.slices import lengthened
from ...plan.timebase import Timebase
from .overlap import Overlap

Pieces = Generator[Tensor]  # to be closed, if they are not all taken

# In latents.
WHOLE = Overlap(size=10**6, stride=10**6, lead_in=0, fade=0)
CAUSAL_WINDOWS = Overlap(size=25, stride=16, lead_in=7, fade=2)
TILE, TILE_OVERLAP = 256, 64  # in pixels, as ComfyUI's own tiles are
CHUNK_LATENTS = 7  # no family's network is given more at once, except in its narrowest layers


class Stream:
    """An unknown VAE may look any distance in time, so it gets the whole video at once."""

    fps: ClassVar[float | None] = None  # of the models that use this VAE
    overlap: ClassVar = WHOLE

    def __init__(self, vae: Any) -> None:
        self.vae = vae

    @property
    def pixels_per_latent(self) -> int:
        return self.vae.spacial_compression_decode()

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
        windows = self._overlap_in_frames().windows(frames, 0)
        yield from self.overlap.joined(map(self._latents_of, windows), 2)

    def decode(self, latents: Tensor) -> Pieces:
        windows = self.overlap.slices(latents, 2)
        yield from self._overlap_in_frames().joined(map(self._frames_of, windows), 0)

    def _latents_of(self, frames: Tensor) -> Tensor:
        latents = self.as_video(self._encode(frames))
        self._require_compression(frames, latents)
        return latents

    def _frames_of(self, latents: Tensor) -> Tensor:
        """A shot may have a length that the VAE cannot decode, so its last latent is repeated."""
        wanted = self.timebase.frames(latents.shape[2])
        padded = lengthened(latents, self.timebase.covering(wanted), 2)
        frames = self._decode(self.as_samples(padded)).flatten(0, -4)
        self._require_compression(frames, padded)
        return frames[:wanted]

    def _require_compression(self, frames: Tensor, latents: Tensor) -> None:
        """Times, sound and kept frames all depend on what the VAE declares about itself."""
        actual = len(frames), frames.shape[2], frames.shape[1]
        count, rows, columns = latents.shape[2:]
        pixels = self.pixels_per_latent
        expected = self.timebase.frames(count), columns * pixels, rows * pixels
        if actual != expected:
            found, declared = ("{} frames of {}×{}".format(*shape) for shape in (actual, expected))
            raise ValueError(
                f"This VAE pairs {count} latents with {found}, and declares {declared}. Connect "
                "the model's standard VAE, or use ComfyUI's VAE Encode and VAE Decode."
            )

    def _encode(self, frames: Tensor) -> Tensor:
        return self.vae.encode(frames)

    def _decode(self, samples: Tensor) -> Tensor:
        return self.vae.decode(samples)

    def _decode_in_tiles(self, samples: Tensor, tile_pixels: int) -> Tensor:
        tile, overlap = (side // self.pixels_per_latent for side in (tile_pixels, TILE_OVERLAP))
        return self.vae.decode_tiled(samples, tile_x=tile, tile_y=tile, overlap=overlap)

    def _overlap_in_frames(self) -> Overlap:
        frames, (size, stride, lead_in, fade) = self.timebase.frames, astuple(self.overlap)
        start = frames(lead_in)
        return Overlap(
            size=frames(size),
            stride=frames(lead_in + stride) - start,
            lead_in=start,
            fade=frames(lead_in + fade) - start,
        )


class Windowed(Stream):
    """For a VAE that is known to look only a few latents back."""

    overlap = CAUSAL_WINDOWS


class Tiled(Windowed):
    """For pictures of which even a few do not fit the device."""

    @override
    def _encode(self, frames: Tensor) -> Tensor:
        return self.vae.encode_tiled(frames, tile_x=TILE, tile_y=TILE, overlap=TILE_OVERLAP)

    @override
    def _decode(self, samples: Tensor) -> Tensor:
        """Of an even number of latents, CogVideoX would make three spare frames first."""
        count = samples.shape[2]
        frames = self._decode_in_tiles(lengthened(samples, count | 1, 2), TILE)
        return frames[:, : self.timebase.frames(count)]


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
        comfy.model_management.load_models_gpu(
            [self.vae.patcher], memory_required=needed, force_full_load=self.vae.disable_offload
        )

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.vae.device, self.vae.vae_dtype)

    def _from_images(self, frames: Tensor) -> Tensor:
        pixels = self.vae.vae_encode_crop_pixels(frames).to(self.vae.device)  # it adds any alpha
        return self._on_device(self.vae.process_input(pixels.movedim(-1, 0)[None]))

    def _to_images(self, pixels: Tensor) -> Tensor:
        return self.vae.process_output(pixels.float())[0].movedim(0, -1)


def gathered(pieces: Iterator[Tensor], expected: int) -> Tensor:
    """Joining them at the end would hold the latent twice."""
    first, filled = next(pieces), 0
    shape = (*first.shape[:2], expected, *first.shape[3:])
    whole = torch.empty(shape, device=comfy.model_management.intermediate_device())
    for piece in chain([first], pieces):
        stop = filled + piece.shape[2]
        if stop > whole.shape[2]:  # a packet has held several frames
            whole = functional.pad(whole, (0, 0, 0, 0, 0, stop))
        whole[:, :, filled:stop], filled = piece, stop
    return whole[:, :, :filled].contiguous()


def within_memory[Result](job: Callable[[Stream], Result], stream: Stream) -> Result:
    try:
        return job(stream)
    except Exception as error:
        comfy.model_management.raise_non_oom(error)
        # A VAE's public methods have tried tiles already, and MiniMax H3's always works in them.
        if not isinstance(stream, Carried) or stream.timebase.grid > 1:
            raise
    # Outside the handler, whose traceback holds the tensors.
    logging.getLogger("Diff-VF").warning("Diff-VF: the VAE ran out of memory, and will use tiles.")
    comfy.model_management.soft_empty_cache()
    return job(Tiled(stream.vae))
