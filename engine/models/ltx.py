"""LTX-Video and LTX-2.

Guides are latents appended to the sampled tensor, each pinned to a frame by `keyframe_idxs`.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ..method.slices import take
from ..method.traits import Audio
from . import rules
from .family import CAUSAL_8, Cond, Family
from .rules import Rule, Timed
from .view import View


def guided_latents(cond: Cond, tokens: int) -> list[int]:
    """The video latent that each guide shows, from [B, (t, y, x), guides · tokens, (from, to)]."""
    if cond.get("keyframe_idxs") is None:
        return []
    first_frames = cond["keyframe_idxs"][0, 0, ::tokens, 0].tolist()
    return [math.ceil(frame / CAUSAL_8.frames_per_latent) for frame in first_frames]


def positions(keyframe_idxs: Tensor, view: View) -> Tensor | None:
    if not view.guides:
        return None
    by_guide = keyframe_idxs.unflatten(2, (view.guide_count, -1))
    moved = take(by_guide, list(view.guides), 2).clone()
    for n, shift in enumerate(view.guides.values()):
        times = moved[:, 0, n].add_(shift)
        if shift < 0:  # slot 0 is one frame long, so a guide that moves there becomes that frame
            times[..., 0].clamp_(min=0)
            times[..., 1].clamp_(min=1)
    return moved.flatten(2, 3)


def entries(all_entries: list[dict[str, Any]], view: View) -> list[dict[str, Any]] | None:
    """One entry describes one guide video; a call gets the part of it that it holds."""
    found, first = [], 0
    for entry in all_entries:
        count, *size = entry["latent_shape"]
        held = [guide - first for guide in view.guides if first <= guide < first + count]
        first += count
        if held:
            tokens = entry["pre_filter_count"] // count * len(held)
            mask = _mask_per_latent(entry["pixel_mask"], count, held)
            shape = [len(held), *size]
            found.append(
                {**entry, "pre_filter_count": tokens, "latent_shape": shape, "pixel_mask": mask}
            )
    return found or None


def _mask_per_latent(mask: Tensor | None, count: int, held: list[int]) -> Tensor | None:
    """[1, 1, frames, H, W] reduced in time as the model would: one frame, then equal groups."""
    if mask is None or mask.shape[2] == 1:
        return mask
    frames, rest = mask.shape[2] - 1, max(count - 1, 1)
    if frames >= rest:
        size, firsts = frames // rest, [1 + (n - 1) * (frames // rest) for n in held]
    else:
        size, firsts = 1, [1 + (n - 1) * frames // rest for n in held]
    groups = [
        mask[:, :, first : first + size] if n else mask[:, :, :1]
        for n, first in zip(held, firsts, strict=True)
    ]
    return torch.stack([group.mean(2) for group in groups], 2)


LTX_RULES: dict[str, Rule] = {
    "keyframe_idxs": positions,
    "guide_attention_entries": entries,
    "generated_keyframes": rules.unsupported,
}
FAMILIES = {
    "LTXV": Family("LTX-Video", 121, 25, CAUSAL_8, LTX_RULES, guided=guided_latents),
    "LTXAV": Family(
        "LTX-2",
        121,
        25,
        CAUSAL_8,
        {**LTX_RULES, "audio_denoise_mask": Timed(2, rules.audio)},
        guided=guided_latents,
        audio=Audio(axis=2, per_second=25),
    ),
}
