"""The table of model families. Supporting a new model is a row here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from comfy.latent_formats import Wan21
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

from ..core.timebase import Timebase
from . import guides, rules
from .rules import Rule, Timed, whole

Cond = dict[str, Any]


@dataclass(frozen=True)
class Audio:
    """The second stream of a model that makes sound too."""

    axis: int
    per_second: float


@dataclass(frozen=True)
class Family:
    name: str
    trained_frames: int | None  # None: unknown, so the user must give window_frames
    fps: float
    timebase: Timebase
    rules: Mapping[str, Rule] = field(default_factory=dict)  # by `model_conds` key
    axis: int = 2
    references: Callable[[Cond], int] = lambda cond: 0  # latents before the video
    audio: Audio | None = None
    window_multiple: int = 1
    batches: bool = True  # several calls may share one pass of the model
    unbatched: tuple[str, ...] = ()  # conds with which the model fails on a larger batch
    no_dilation: str | None = None  # why dilated clips would be wrong


def _vace_references(cond: Cond) -> int:
    """Only a reference has an empty mask and a reactive half that was never encoded."""
    blank = Wan21().process_out(torch.zeros(1, 16, 1, 1, 1))
    return any(
        not mask[:, :, 0].any()
        and torch.allclose(frames[:, 16:, :1].cpu().float(), blank, atol=0.02)
        for frames, mask in zip(
            cond.get("vace_frames", ()), cond.get("vace_mask", ()), strict=False
        )
    )


COMMON: dict[str, Rule] = {
    "c_concat": Timed(2),
    "denoise_mask": Timed(2),
    **dict.fromkeys(
        (
            *("c_crossattn", "crossattn_controlnet", "attention_mask", "txt_byt5", "y"),
            *("clip_fea", "guidance", "ofs", "ref_audio", "ref_latent"),
            *("reference_latent", "reference_motion", "time_dim_concat"),
        ),
        whole,
    ),
}
# Keys of the conditioning, as the stock nodes set them, that show the model given frames.
IMAGE_KEYS = {"concat_latent_image", "time_dim_replace", "vace_frames", "keyframe_idxs"}
CAUSAL_4, CAUSAL_6, CAUSAL_8 = (Timebase((frames,), causal=True) for frames in (4, 6, 8))
POSE = Timed(2, rules.latents, may_end_early=True)

WAN = Family("Wan", 81, 16, CAUSAL_4, {"context_latents": rules.pictures_and_videos})
HUNYUAN = Family(
    "HunyuanVideo",
    129,
    24,
    CAUSAL_4,
    {"guiding_frame_index": rules.only_at_start},
    unbatched=("attention_mask", "guiding_frame_index", "ref_latent"),
)
LTX_RULES: dict[str, Rule] = {
    "keyframe_idxs": guides.positions,
    "guide_attention_entries": guides.entries,
    "generated_keyframes": rules.unsupported,
}
COGVIDEO = Family("CogVideoX", 49, 8, CAUSAL_4)
# A U-Net does not say whether it has motion layers, so it has no trained length of its own.
UNET = Family("U-Net", None, 8, Timebase(), axis=0, batches=False)


def _wan(name: str, frames: int, fps: float, timed: Mapping[str, Rule], **rest: Any) -> Family:
    return Family(f"Wan {name}", frames, fps, CAUSAL_4, {**WAN.rules, **timed}, **rest)


# By the name of the class in comfy.model_base.
FAMILIES = {
    "WAN21": WAN,
    "WAN22": _wan("2.2 5B", 121, 24, {}),
    "WAN21_Vace": _wan("VACE", 81, 16, {"vace_context": Timed(3)}, references=_vace_references),
    "WAN21_Camera": _wan("Fun camera", 81, 16, {"camera_conditions": Timed(2)}),
    "WAN21_HuMo": _wan("HuMo", 97, 25, {"audio_embed": Timed(1), "c_concat": rules.blank_video}),
    "WAN22_S2V": _wan(
        "S2V", 77, 16, {"audio_embed": Timed(3, rules.four_per_latent), "control_video": Timed(2)}
    ),
    "WAN22_Animate": _wan(
        "Animate",
        77,
        30,
        {"pose_latents": POSE, "face_pixel_values": Timed(2, rules.frames, may_end_early=True)},
        references=lambda cond: 1,
    ),
    "WAN_Animate2": _wan(
        "Animate 2",
        81,
        30,
        {"pose_latents": Timed(2, rules.latents), "clip_fea_pose": whole, "context_pose": whole},
        references=lambda cond: 1,
    ),
    "WAN21_SCAIL": _wan("SCAIL", 81, 16, {"pose_latents": POSE}),
    "WAN21_SCAIL2": _wan(
        "SCAIL-2",
        81,
        16,
        {
            "pose_latents": POSE,
            "sam_latents": POSE,
            "ref_mask_latents": rules.references_then_blanks,
        },
    ),
    "HunyuanVideo": HUNYUAN,
    "HunyuanVideoI2V": HUNYUAN,
    "HunyuanVideoSkyreelsI2V": replace(HUNYUAN, name="SkyReels V1", trained_frames=97),
    "HunyuanVideo15": replace(HUNYUAN, name="HunyuanVideo 1.5", trained_frames=121),
    "HunyuanVideo15_SR_Distilled": replace(HUNYUAN, name="HunyuanVideo 1.5 SR", trained_frames=121),
    "LTXV": Family("LTX-Video", 121, 25, CAUSAL_8, LTX_RULES),
    "LTXAV": Family(
        "LTX-2",
        121,
        25,
        CAUSAL_8,
        {**LTX_RULES, "audio_denoise_mask": Timed(2, rules.audio)},
        audio=Audio(axis=2, per_second=25),
    ),
    "MiniMaxH3": Family(
        "MiniMax H3",
        124,
        24,
        Timebase((1, 4, 4, 4, 4), remainder=2),
        {"minimax_payload": rules.keyframes, "audio_denoise_mask": Timed(3, rules.audio)},
        audio=Audio(axis=3, per_second=40),
        batches=False,
        no_dilation="its positions follow a five-latent pattern, which a stride would break",
    ),
    "GenmoMochi": Family("Mochi", 163, 30, CAUSAL_6),
    "CosmosVideo": Family("Cosmos", 121, 24, CAUSAL_8),
    "CosmosPredict2": Family("Cosmos Predict2", 93, 16, CAUSAL_4),
    "CogVideoX": COGVIDEO,
    "Kandinsky5": Family(
        "Kandinsky 5", 121, 24, CAUSAL_4, {"time_dim_replace": Timed(2, may_end_early=True)}
    ),
    "SVD_img2vid": Family(
        "SVD", 14, 6, Timebase(), {"num_video_frames": rules.frame_count}, axis=0
    ),
}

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
        return Family("CogVideoX 1.5", 81, 16, CAUSAL_4, window_multiple=2)
    if known:
        return known if name in FAMILIES else replace(known, name=name)
    ratio = latent_format.temporal_downscale_ratio
    return Family(name, None, 24, Timebase((ratio,), causal=ratio > 1))
