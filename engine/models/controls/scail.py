"""SCAIL and SCAIL-2: a pose video at half size, and SCAIL-2's coloured masks beside it."""

from collections.abc import Iterator
from itertools import batched

import torch
from comfy_extras.nodes_scail import WanSCAILToVideo
from torch import Tensor

from ..family import CAUSAL_4
from ..vaes.stream import gathered
from .inputs import ControlInputs, Encoded, Frames

POSE_TOKEN = 32  # in the video's pixels
# The stock node's other required inputs.
ONE_CHUNK = {
    "pose_strength": 1.0,
    "pose_start": 0.0,
    "pose_end": 1.0,
    "video_frame_offset": 0,
    "previous_frame_count": 1,
}


def encode(inputs: ControlInputs) -> Encoded:
    options, (height, width) = inputs.options, inputs.size
    if height % POSE_TOKEN or width % POSE_TOKEN:
        raise ValueError(
            f"The video is {width}×{height}, and SCAIL needs multiples of {POSE_TOKEN}. Change the "
            "latent's width and height."
        )
    values = inputs.from_stock(
        WanSCAILToVideo,
        inputs.frames,
        reference_image=options.reference_image,
        reference_image_mask=options.reference_mask,
        replacement_mode=options.replacement,
        **ONE_CHUNK,
    )
    pose = inputs.encoded_video(inputs.video, (height // 2, width // 2), "area")
    values["pose_video_latent"] = pose.mul_(options.strength)
    if inputs.mask_video:
        masks = gathered(_masks(inputs, inputs.mask_video), inputs.latents)
        values["driving_mask_28ch"] = masks.movedim(2, 1)
    return Encoded(values)


def _masks(inputs: ControlInputs, mask_video: Frames) -> Iterator[Tensor]:
    """One latent's at a time. The stock node takes its first frame for a whole latent."""
    frames = mask_video()

    def last_latent(*clip: Tensor) -> Tensor:
        values = inputs.from_stock(
            WanSCAILToVideo, len(clip), pose_video_mask=torch.stack(clip), **ONE_CHUNK
        )
        return values["driving_mask_28ch"][:, -1:].movedim(1, 2)

    yield last_latent(first := next(frames))
    for group in batched(frames, sum(CAUSAL_4.pattern), strict=True):
        yield last_latent(first, *group)
