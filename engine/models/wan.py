"""Wan 2.1 and 2.2, and the models that are built on them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from comfy.latent_formats import Wan21
from torch import Tensor

from . import rules
from .family import CAUSAL_4, Cond, Family
from .rules import Rule, Timed, whole
from .view import View

POSE = Timed(2, rules.latents, may_end_early=True)


def four_per_latent(view: View) -> Sequence[int]:
    return [4 * latent + step for latent in view.latents for step in range(4)]


def blank_video(value: Tensor, view: View) -> Tensor:
    """An encoded blank differs only in its first latents, which the model expects in every call."""
    return value[:, :, : len(view.slots)]


def references_then_blanks(value: Tensor, view: View) -> Tensor:
    """One mask per reference, then one empty mask per latent."""
    return value[:, :, : value.shape[2] - view.length + len(view.latents)]


def pictures_and_videos(values: list[Tensor], view: View) -> list[Tensor | None]:
    """Bernini's list holds pictures and videos. The model lays each video along the timeline."""
    return [value if value.shape[2] == 1 else Timed(2)(value, view) for value in values]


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


def _with_shorter_masks(cond: Cond, latents: int) -> Cond:
    """SCAIL-2's reference masks are the one cond whose length enters ComfyUI's estimate."""
    masks = cond.get("ref_mask_28ch")
    if masks is None:
        return cond
    return {**cond, "ref_mask_28ch": masks[:, : masks.shape[1] - latents]}


WAN = Family("Wan", 81, 16, CAUSAL_4, {"context_latents": pictures_and_videos})


def _wan(name: str, frames: int, fps: float, timed: Mapping[str, Rule], **rest: Any) -> Family:
    return Family(f"Wan {name}", frames, fps, CAUSAL_4, {**WAN.rules, **timed}, **rest)


FAMILIES = {
    "WAN21": WAN,
    "WAN22": _wan("2.2 5B", 121, 24, {}),
    "WAN21_Vace": _wan("VACE", 81, 16, {"vace_context": Timed(3)}, references=_vace_references),
    "WAN21_Camera": _wan("Fun camera", 81, 16, {"camera_conditions": Timed(2)}),
    "WAN21_HuMo": _wan("HuMo", 97, 25, {"audio_embed": Timed(1), "c_concat": blank_video}),
    "WAN22_S2V": _wan(
        "S2V", 77, 16, {"audio_embed": Timed(3, four_per_latent), "control_video": Timed(2)}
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
            "ref_mask_latents": references_then_blanks,
        },
        shortened=_with_shorter_masks,
    ),
}
