"""Wan Fun Control: the control lies in the first channels beside the noise."""

from comfy_extras.nodes_wan import Wan22FunControlToVideo, WanFunControlToVideo

from ..family import Cond
from .inputs import ControlInputs, Encoded


def encode_2_1(inputs: ControlInputs) -> Encoded:
    """The model has no reference, so the picture is the video's first frame."""
    image = inputs.options.reference_image
    first = None if image is None else image[:1]
    return _with_video(
        inputs, inputs.from_stock(WanFunControlToVideo, inputs.frames, start_image=first)
    )


def encode_2_2(inputs: ControlInputs) -> Encoded:
    image = inputs.options.reference_image
    return _with_video(
        inputs, inputs.from_stock(Wan22FunControlToVideo, inputs.frames, ref_image=image)
    )


def _with_video(inputs: ControlInputs, values: Cond) -> Encoded:
    control = inputs.encoded_video(inputs.video, inputs.size, "bilinear")
    values["concat_latent_image"][:, : control.shape[1]] = control
    return Encoded(values)
