"""The table of model families. Supporting a new model is a row in its group's file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

from ..plan.timebase import Timebase
from ..plan.traits import Audio
from . import hunyuan, ltx, minimax, others, wan
from .family import Family
from .others import COGVIDEO, COGVIDEO_1_5, UNET

# By the name of the class in comfy.model_base.
FAMILIES = wan.FAMILIES | hunyuan.FAMILIES | ltx.FAMILIES | minimax.FAMILIES | others.FAMILIES

REFUSED = {
    "WAN21_CausalAR": "This autoregressive Wan makes long videos block by block with its own "
    "sampler, and cannot be windowed.",
    "WAN22_WanDancer": "WanDancer stretches its music over whatever it is given, and makes long "
    "videos with its own keyframe nodes, so it cannot be windowed.",
    "WAN22_RelayVSR": "RelayVSR goes through a video of any length in chunks by itself, and cannot "
    "be windowed.",
}

# Image models that keep a time axis of length 1. By the name of the class in supported_models.
STILLS = {
    *("Anima", "CosmosT2IPredict2", "HunyuanImage21Refiner", "JoyImage"),
    *("Krea2", "MingImage", "QwenImage"),
}


def family_of(model: Any) -> Family:
    """The model's row, or what the model declares about itself if it has none."""
    name, latent_format = type(model).__name__, model.latent_format
    ancestors = (kind.__name__ for kind in type(model).__mro__)
    known = next((FAMILIES[own] for own in ancestors if own in FAMILIES), None)
    if isinstance(model.diffusion_model, UNetModel) or (known and known.axis == 0):
        return known or UNET
    if latent_format.latent_dimensions != 3 or type(model.model_config).__name__ in STILLS:
        raise ValueError(
            f"{type(model.model_config).__name__} is not a video model. Connect Diff-VF to a "
            "video model, such as Wan, HunyuanVideo or LTX."
        )
    if name in REFUSED:
        raise ValueError(f"{REFUSED[name]} Remove the Diff-VF nodes.")
    if known is COGVIDEO and model.diffusion_model.patch_size_t:
        return COGVIDEO_1_5
    if known:
        # A subclass may lay its tokens out in another way.
        return known if name in FAMILIES else replace(known, name=name, tokens=None, pass_windows=0)
    timebase = Timebase.of_ratio(latent_format.temporal_downscale_ratio)
    return Family(name, trained_frames=None, fps=24, timebase=timebase)


def with_its_sound(family: Family, model: Any, shapes: Sequence[Any]) -> Family:
    """A model that has no row may still say how its second stream lines up with its first."""
    if family.audio or len(shapes) != 2 or not hasattr(model, "map_context_window_to_modalities"):
        return family
    axis = family.axis
    if hasattr(model, "context_window_modality_dims"):
        axis = model.context_window_modality_dims(shapes, family.axis)[1]

    def heard(latent: int) -> Sequence[int]:
        return model.map_context_window_to_modalities([latent], shapes, family.axis)[1]

    seconds = family.timebase.frames(shapes[0][family.axis]) / family.fps
    return replace(
        family,
        audio=Audio(axis, shapes[1][axis] / seconds),
        heard=cache(heard),
        no_dilation="only it knows how its sound lines up",
    )
