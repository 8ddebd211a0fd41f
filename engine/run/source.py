"""Fitting the source of Skip Residual Guidance to the latent that is being sampled."""

from typing import Any

import comfy.utils
from torch import Tensor

from ..models.layout import Layout, streams_of
from ..plan.errors import InputError, Origin


def fitted(source: Any, layout: Layout, pixels_per_latent: int) -> list[Tensor]:
    """The source's video as [B, C, T, H, W] at the sampled size, then any shared audio."""
    video, *audio = streams_of(source)
    family, wanted = layout.family, layout.shapes[0]
    if video.ndim != len(wanted) or video.shape[1] != wanted[1]:
        raise ValueError(
            f"The source latent has the shape {list(video.shape)}, and {family.name} samples "
            f"{list(wanted)}. Encode the source video with this model's VAE."
        )
    video = layout.as_video(video)
    if video.shape[2] == wanted[family.axis]:
        video = video.narrow(2, layout.references, layout.length)
    require_length(video.shape[2], layout)
    (height, width), (rows, columns) = video.shape[3:], wanted[-2:]
    # Rounding each side to whole latents may change the proportions this much.
    same_proportions = abs(height * columns - width * rows) <= max(rows, columns, height, width)
    if not same_proportions:
        raise ValueError(
            f"The source is {width * pixels_per_latent}×{height * pixels_per_latent} pixels, and "
            f"the sampler's latent is {columns * pixels_per_latent}×{rows * pixels_per_latent}. "
            "They need the same proportions: connect the same VAE Encode to both."
        )
    batch = wanted[0] if family.axis else 1
    if len(video) not in (1, batch):
        raise ValueError(f"The source is a batch of {len(video)} videos. Give it 1, or {batch}.")
    if (height, width) != (rows, columns):
        video = comfy.utils.common_upscale(video.float(), columns, rows, "bicubic", "disabled")
    for track, shape in zip(audio, layout.shapes[1:], strict=False):
        if track.shape[1:] != shape[1:]:
            raise ValueError(
                f"The source's audio latent has the shape {list(track.shape)}, and the sampler's "
                f"has {list(shape)}. Give both the same audio, or give the source none."
            )
    return [video, *audio][: len(layout.shapes)]


def require_length(latents: int, layout: Layout) -> None:
    if latents != layout.length:
        frames = abs(layout.family.timebase.frames(latents) - layout.frames)
        longer = "longer" if latents > layout.length else "shorter"
        raise InputError(
            f"The source is about {frames} frames {longer} than the sampler's latent. They need "
            "the same length: connect the same VAE Encode to both.",
            Origin("source"),
        )


def is_enough(source: Any, layout: Layout, mask: Tensor | None) -> bool:
    """References, and sound that the source lacks, need the model on every step."""
    audio_is_free = mask is None or any(track.any() for track in layout.unpack(mask)[1:])
    unguided_audio = len(streams_of(source)) < len(layout.shapes) and audio_is_free
    return not (layout.references or unguided_audio)
