"""The table of model families. Supporting a new model is a row in its group's file."""

from dataclasses import replace
from typing import Any

from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

from ..method.timebase import Timebase
from . import hunyuan, ltx, minimax, others, wan
from .family import Family
from .others import COGVIDEO, COGVIDEO_1_5, UNET

# By the name of the class in comfy.model_base.
FAMILIES = wan.FAMILIES | hunyuan.FAMILIES | ltx.FAMILIES | minimax.FAMILIES | others.FAMILIES

# Image models that keep a time axis of length 1. By the name of the class in supported_models.
STILLS = {
    *("Anima", "CosmosT2IPredict2", "HunyuanImage21Refiner", "JoyImage"),
    *("Krea2", "MingImage", "QwenImage"),
}


def family_of(model: Any) -> Family:
    """The model's row, or what the model declares about itself if it has none."""
    name, latent_format = type(model).__name__, model.latent_format
    known = next(
        (FAMILIES[c.__name__] for c in type(model).__mro__ if c.__name__ in FAMILIES), None
    )
    if isinstance(model.diffusion_model, UNetModel):
        return known or UNET
    if latent_format.latent_dimensions != 3 or type(model.model_config).__name__ in STILLS:
        raise ValueError(
            f"{type(model.model_config).__name__} is not a video model. Connect Diff-VF to a "
            "video model, such as Wan, HunyuanVideo or LTX."
        )
    if name == "WAN21_CausalAR":
        raise ValueError(
            "This autoregressive Wan makes long videos block by block with its own sampler, and "
            "cannot be windowed. Remove the Diff-VF nodes."
        )
    if known is COGVIDEO and model.diffusion_model.patch_size_t:
        return COGVIDEO_1_5
    if known:
        # A subclass may lay its tokens out in another way.
        return known if name in FAMILIES else replace(known, name=name, tokens=None, pass_windows=0)
    ratio = latent_format.temporal_downscale_ratio
    return Family(name, None, 24, Timebase((ratio,), causal=ratio > 1))
