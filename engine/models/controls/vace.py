"""VACE: the control outside the mask, the control inside it, and the mask itself."""

from collections.abc import Iterator
from functools import partial

import torch
from comfy_extras.nodes_wan import WanVaceToVideo
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from ..keyframes import GREY, VACE_MASK_CHANNELS
from ..vaes.stream import gathered
from .inputs import ControlInputs, Encoded, Frames, resized

PIXELS = 8  # along a latent's side


def encode(inputs: ControlInputs) -> Encoded:
    frames, mask = _masked(inputs, inputs.mask_video) if inputs.mask_video else _unmasked(inputs)
    options, reference = inputs.options, None
    if options.reference_image is not None:
        stock = inputs.from_stock(
            WanVaceToVideo, 1, strength=1.0, reference_image=options.reference_image
        )
        frames = torch.cat([stock["vace_frames"][0][:, :, :1].to(frames), frames], 2)
        mask = functional.pad(mask, (0, 0, 0, 0, 1, 0))
        reference = frames[:, : inputs.vae.latent_channels, :1]
    values = {"vace_frames": [frames], "vace_mask": [mask], "vace_strength": [options.strength]}
    return Encoded(values, reference)


def _unmasked(inputs: ControlInputs) -> tuple[Tensor, Tensor]:
    """Nothing is kept, so the inactive half is grey."""
    reactive = inputs.encoded_video(inputs.video, inputs.size, "bilinear")
    frames = torch.cat([inputs.encoded_grey(), reactive], 1)
    return frames, torch.ones(1, VACE_MASK_CHANNELS, *frames.shape[2:])


def _masked(inputs: ControlInputs, mask_video: Frames) -> tuple[Tensor, Tensor]:
    def masks() -> Iterator[Tensor]:
        return resized((frame[..., :1] for frame in mask_video()), inputs.size, "bilinear")

    def half(inside: bool) -> Iterator[Tensor]:
        images = resized(inputs.video(), inputs.size, "bilinear")
        for image, mask in zip(images, masks(), strict=True):
            yield (image - GREY) * (mask if inside else 1 - mask) + GREY

    sides = partial(half, inside=False), partial(half, inside=True)
    frames = torch.cat([inputs.encoded(side, inputs.size, inputs.latents) for side in sides], 1)
    return frames, gathered(_folded(masks(), inputs), inputs.latents)


def _folded(masks: Iterator[Tensor], inputs: ControlInputs) -> Iterator[Tensor]:
    """One frame's mask for each latent, with the latent's pixels as channels."""
    numbers = torch.arange(float(inputs.frames))[None, None]
    chosen = set(
        functional.interpolate(numbers, inputs.latents, mode="nearest-exact")[0, 0].tolist()
    )
    for number, mask in enumerate(masks):
        if number in chosen:
            yield rearrange(mask, "(h y) (w x) 1 -> 1 (y x) 1 h w", y=PIXELS, x=PIXELS)
