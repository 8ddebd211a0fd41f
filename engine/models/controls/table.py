"""Which models take a control video, and what else each takes with it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from comfy.model_base import BaseModel

from . import animate, fun, scail, vace
from .inputs import ControlInputs, Encoded

# Keys of a conditioning that has been through one of the stock nodes.
STOCK_KEYS = {"vace_frames", "concat_latent_image", "pose_video_latent", "ref_mask_flag"}


@dataclass(frozen=True)
class Encoder:
    name: str
    encode: Callable[[ControlInputs], Encoded]
    takes: Collection[str] = ()  # the node's optional inputs, beside reference_image


SCAIL_2_INPUTS = ("strength", "mask_video", "reference_mask", "replacement")
# By the family's name.
ENCODERS = {
    "Wan SCAIL": Encoder("SCAIL", scail.encode, ("strength",)),
    "Wan SCAIL-2": Encoder("SCAIL-2", scail.encode, SCAIL_2_INPUTS),
    "Wan VACE": Encoder("VACE", vace.encode, ("strength", "mask_video")),
    "Wan Animate": Encoder(
        "Wan Animate", animate.encode, ("mask_video", "face_video", "background_video")
    ),
}
# Fun Control is plain Wan with more input channels, so these go by their number too.
FUN_ENCODERS = {
    ("Wan", 48): Encoder("Wan 2.1 Fun Control", fun.encode_2_1),
    ("Wan", 52): Encoder("Wan 2.2 Fun Control", fun.encode_2_2),
    ("Wan 2.2 5B", 148): Encoder("Wan 2.2 Fun Control", fun.encode_2_2),
}


def encoder_for(family: str, model: BaseModel) -> Encoder:
    channels = model.model_config.unet_config.get("in_dim", 0)
    if encoder := ENCODERS.get(family) or FUN_ENCODERS.get((family, channels)):
        return encoder
    raise ValueError(
        f"Control Video does not work with this {family} model. Load SCAIL, SCAIL-2, VACE, Fun "
        "Control or Wan 2.2 Animate, or use the model's own conditioning node in its place."
    )
