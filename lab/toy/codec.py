"""The lab's stand-ins for a causal VAE and a text encoder. Both are fixed, not trained.

A latent has Wan's geometry: 16 channels for 8 × 8 pixels and four frames, except the first, which
is one frame. Twelve channels hold the mean colour of 2 × 2 cells and four hold how fast their
brightness changes.
"""

from typing import Any

import torch
from comfy.latent_formats import Wan21
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from .hills import LIGHTS
from .subject import ACTIONS

CELL_PIXELS = 4
LATENT_FRAMES = 4
TEXT_WIDTH = 32
MEAN, SPREAD, SLOPE_SPREAD = 0.33, 0.2, 0.05
STILL = -1.0  # the first latent has no slope; this marks it, as a causal VAE's statistics do
FRAME_OFFSETS = torch.tensor([-1.5, -0.5, 0.5, 1.5])[:, None, None]


def grouped(video: Tensor) -> Tensor:
    """The frames of each latent after the first: [B, 3, n, 4, H, W]."""
    return video[:, :, 1:].unflatten(2, (video.shape[2] // LATENT_FRAMES, LATENT_FRAMES))


def encode(video: Tensor) -> Tensor:
    """Cells [B, 3, 4n+1, H, W] → the model's latents [B, 16, n+1, H/2, W/2]."""
    groups = grouped(video)
    colour = torch.cat([video[:, :, :1], groups.mean(3)], 2)
    slope = (groups.mean(1, keepdim=True) * FRAME_OFFSETS).sum(3) / FRAME_OFFSETS.square().sum()
    slope = functional.pad(slope / SLOPE_SPREAD, (0, 0, 0, 0, 1, 0), value=STILL)
    planes = torch.cat([(colour - MEAN) / SPREAD, slope], 1)
    return rearrange(planes, "b c t (h i) (w j) -> b (c i j) t h w", i=2, j=2)


def decode(latents: Tensor) -> Tensor:
    """The inverse of `encode`, as far as it has one."""
    planes = rearrange(latents, "b (c i j) t h w -> b c t (h i) (w j)", i=2, j=2)
    colour, slope = planes[:, :3] * SPREAD + MEAN, planes[:, 3:] * SLOPE_SPREAD
    groups = colour[:, :, 1:, None] + slope[:, :, 1:, None] * FRAME_OFFSETS
    return torch.cat([colour[:, :, :1], groups.flatten(2, 3)], 2)


def _enlarger(cells: int) -> Tensor:
    """A smooth [cells, pixels] interpolation that averaging over each cell undoes exactly."""
    smooth = functional.interpolate(torch.eye(cells)[None], scale_factor=CELL_PIXELS, mode="linear")
    return torch.linalg.solve(functional.avg_pool1d(smooth, CELL_PIXELS)[0], smooth[0])


def to_pixels(video: Tensor) -> Tensor:
    """Cells [B, 3, F, H, W] → ComfyUI images [B, F, 4H, 4W, 3]."""
    rows, columns = (_enlarger(cells) for cells in video.shape[-2:])
    return (rows.T @ video @ columns).movedim(1, -1).clamp(0, 1)


def to_cells(images: Tensor) -> Tensor:
    """ComfyUI images [F, H, W, 3] → cells [1, 3, F, H/4, W/4]."""
    return functional.avg_pool2d(images.movedim(-1, 0), CELL_PIXELS)[None]


def embed(actions: Tensor, lighting: Tensor | None = None) -> Tensor:
    """[B] → [B, 1, TEXT_WIDTH]. An action of len(ACTIONS) is none; daylight needs no word."""
    text = functional.one_hot(actions, TEXT_WIDTH)
    if lighting is not None:
        lights = functional.one_hot(len(ACTIONS) + lighting, TEXT_WIDTH)
        text = text + lights * lighting[:, None].sign()
    return text.float()[:, None] * 4


class LabVAE:
    """What the stock nodes, and ours, ask of a VAE."""

    latent_dim, latent_channels = 3, 16

    def spacial_compression_decode(self) -> int:
        return 2 * CELL_PIXELS

    spacial_compression_encode = spacial_compression_decode

    def temporal_compression_decode(self) -> int:
        return LATENT_FRAMES

    def encode(self, images: Tensor) -> Tensor:
        whole_latents = images[: (len(images) - 1) // LATENT_FRAMES * LATENT_FRAMES + 1, ..., :3]
        return Wan21().process_out(encode(to_cells(whole_latents)))

    def decode(self, latents: Tensor) -> Tensor:
        return to_pixels(decode(Wan21().process_in(latents)))

    def decode_tiled(self, latents: Tensor, **tiles: int) -> Tensor:
        return self.decode(latents)


class LabTextEncoder:
    """What the stock nodes ask of a CLIP. It knows ACTIONS and LIGHTS, and ignores other words."""

    def tokenize(self, text: str) -> tuple[int, int]:
        def first_of(words: tuple[str, ...], otherwise: int) -> int:
            return next((i for i, word in enumerate(words) if word in text.lower()), otherwise)

        return first_of(ACTIONS, len(ACTIONS)), first_of(LIGHTS, 0)

    def encode_from_tokens_scheduled(self, words: tuple[int, int]) -> list[list[Any]]:
        return [[embed(*torch.tensor(words)[:, None]), {}]]
