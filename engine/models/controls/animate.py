"""Wan Animate: poses, faces, and a background with a mask, behind a reference picture."""

from pathlib import Path
from tempfile import TemporaryFile

import folder_paths
import numpy
import torch
from comfy_extras.nodes_wan import WanAnimateToVideo
from einops import rearrange
from torch import Tensor

from ..keyframes import WAN_FRAMES
from .inputs import ControlInputs, Encoded, Frames, resized

FACE = (512, 512)
BLACK = -1.0  # in a face


def encode(inputs: ControlInputs) -> Encoded:
    image = inputs.options.reference_image
    stock = inputs.from_stock(
        WanAnimateToVideo,
        1,
        reference_image=None if image is None else image[:1],
        continue_motion_max_frames=1,
        video_frame_offset=0,
    )
    reference = stock["concat_latent_image"][:, :, :1]
    if inputs.background_video:
        background = inputs.encoded_video(inputs.background_video, inputs.size, "area")
    else:
        background = inputs.encoded_grey()
    values = {
        "pose_video_latent": inputs.encoded_video(inputs.video, inputs.size, "area"),
        "concat_latent_image": torch.cat([reference.to(background), background], 2),
        "concat_mask": _mask(inputs, *background.shape[3:]),
    }
    if not inputs.face_video:
        return Encoded(values, reference)
    faces = _faces(inputs.face_video)
    blank = faces.new_tensor(BLACK).expand_as(faces)
    return Encoded(values | {"face_video_pixels": faces}, reference, {"face_video_pixels": blank})


def _mask(inputs: ControlInputs, rows: int, columns: int) -> Tensor:
    """0 where the background is kept, and all over the reference."""
    mask = torch.ones(WAN_FRAMES * (1 + inputs.latents), rows, columns)
    mask[:WAN_FRAMES] = 0
    if inputs.mask_video:
        frames = resized(inputs.mask_video(), (rows, columns), "nearest-exact")
        for number, frame in enumerate(frames, WAN_FRAMES):
            mask[number] = frame[..., 0]
    return rearrange(mask, "(t f) h w -> 1 f t h w", f=WAN_FRAMES)


def _faces(face_video: Frames) -> Tensor:
    """The model takes them as pixels, 1.5 MB a frame, so they are mapped from a temporary file."""
    folder = Path(folder_paths.get_temp_directory())
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=folder) as file:
        for face in resized(face_video(), FACE, "area"):
            file.write((2 * face - 1).half().numpy().tobytes())
        file.flush()
        values = torch.from_numpy(numpy.memmap(file, numpy.float16, "r+"))
    return rearrange(values.view(-1, *FACE, 3), "t h w c -> 1 c t h w")
