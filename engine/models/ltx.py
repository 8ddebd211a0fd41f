"""LTX-Video and LTX-2.

Guides are latents appended to the sampled tensor, each pinned to a frame by `keyframe_idxs`.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from ..paper.slices import take
from ..plan.traits import Audio
from . import rules
from .family import CAUSAL_8, Cond, Family
from .rope import Rope
from .rows import Rows
from .rules import Rule, Timed
from .tokens import (
    REFERENCES,
    SOUND,
    VIDEO,
    Args,
    Attention,
    Cell,
    Contents,
    Tokens,
    cells,
    in_turn,
)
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


def guide_entries(all_entries: list[dict[str, Any]], view: View) -> list[dict[str, Any]] | None:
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


def _obstacle(cond: Cond, mask: Tensor | None) -> str | None:
    for entry in cond.get("guide_attention_entries") or ():
        if entry["strength"] != 1 or entry.get("pixel_mask") is not None:
            return "a guide with a mask, or a strength other than 1, needs masked attention"
    if cond.get("keyframe_idxs") is not None and mask is not None and mask.min() < 0:
        return "the model drops tokens from a guide of lower resolution"
    return None


class LTXTokens(Tokens):
    """The video, then its guides. Text is read by cross-attention."""

    blocks: ClassVar = {"double_block": "transformer_blocks"}
    attention_name = "attn1"

    def __init__(self, contents: Contents, args: Args) -> None:
        self.streams = [self._video(contents)]
        self.rope = self._rope(args["pe"], self.pictures)

    def _video(self, contents: Contents) -> dict[Cell, Rows]:
        size = math.prod(contents.view.size)
        self.pictures = range(0, contents.length * size, size)
        guides = [REFERENCES if slot is None else slot for slot in contents.view.guide_slots]
        return cells(in_turn([*range(contents.length), *guides], 0, size))

    @staticmethod
    def _rope(positions: tuple[Tensor, bool], rows: Sequence[int]) -> Rope:
        matrices, split_halves = positions
        return Rope.of(matrices[0], rows, split_halves)

    @override
    def attentions(self, args: Args) -> list[Attention]:
        return [Attention(self.rope)]

    @override
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        mask = args["attention_mask"]
        return {
            **args,
            "img": rows.copy(args["img"], 1),
            "pe": _positions(args["pe"], rows),
            "vec": _timesteps(args["vec"], rows),
            "txt": text.take(args["txt"], 1),
            "attention_mask": None if mask is None else text.take(mask, -1),
        }


class LTX2Tokens(LTXTokens):
    """Sound is a second stream: any reference, then the track. It is small, and is never cut."""

    def __init__(self, contents: Contents, args: Args) -> None:
        slots = contents.view.audio_slots
        first = args["img"][SOUND].shape[1] - len(slots)
        sound = cells([(REFERENCES, Rows.between(0, first)), *in_turn(slots, first, 1)])
        self.streams = [self._video(contents), sound]
        self.rope = self._rope(args["v_pe"], self.pictures)
        # Between picture and sound, and within the sound, positions are time alone.
        self.cross_rope = self._rope(args["v_cross_pe"], self.pictures)

    @override
    def attentions(self, args: Args) -> list[Attention]:
        """Guiders switch some of them off."""
        options, has_sound = args["transformer_options"], bool(self.streams[SOUND])
        video, sound = options.get("run_vx", True), has_sound and options.get("run_ax", True)
        found, attends_to_itself = [], not options.get("stg_skip_self_attn")
        if video and attends_to_itself:
            found.append(Attention(self.rope))
        if sound and attends_to_itself:
            found.append(Attention(self.cross_rope, SOUND, SOUND))
        if video and has_sound and options.get("a2v_cross_attn", True):
            found.append(Attention(self.cross_rope, VIDEO, SOUND))
        if sound and options.get("v2a_cross_attn", True):
            found.append(Attention(self.cross_rope, SOUND, VIDEO))
        return found

    @override
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        video, sound = args["img"]
        own = {**args, "img": (rows.copy(video, 1), sound.clone())}
        for name in ("v_pe", "v_cross_pe"):
            own[name] = _positions(args[name], rows)
        for name in ("v_timestep", "v_cross_scale_shift_timestep", "v_cross_gate_timestep"):
            own[name] = _compressed_timesteps(args[name], rows)
        for name, axis in (("v_context", 1), ("a_context", 1), ("attention_mask", -1)):
            own[name] = None if args[name] is None else text.take(args[name], axis)
        return own

    @override
    def paste(self, args: Args, result: Args, rows: Rows, wanted: Rows, last: bool) -> None:
        wanted.put(args["img"][VIDEO], rows.locate(wanted), result["img"][VIDEO], 1)
        if last:
            args["img"][SOUND].copy_(result["img"][SOUND])


def _positions(positions: tuple[Tensor, bool], rows: Rows) -> tuple[Tensor, bool]:
    return rows.take(positions[0], 1), positions[1]


def _timesteps(timesteps: Tensor, rows: Rows) -> Tensor:
    """Under a noise mask there is one for each token."""
    return timesteps if timesteps.shape[1] == 1 else rows.take(timesteps, 1)


def _compressed_timesteps(timesteps: Any, rows: Rows) -> Any:
    """ComfyUI's CompressedTimestep holds one for all tokens, for each latent or for each token."""
    size = timesteps.patches_per_frame
    own = copy.copy(timesteps)
    entries = Rows(tuple(range(span.start // size, span.stop // size) for span in rows.spans))
    own.data = _timesteps(timesteps.data, entries)
    own.num_frames = own.data.shape[1]
    return own


LTX_RULES: dict[str, Rule] = {
    "keyframe_idxs": positions,
    "guide_attention_entries": guide_entries,
    "generated_keyframes": rules.unsupported,
}
FAMILIES = {
    "LTXV": Family(
        "LTX-Video",
        121,
        25,
        CAUSAL_8,
        LTX_RULES,
        guided=guided_latents,
        takes_any_rate=True,
        tokens=LTXTokens,
        pass_windows=3,
        obstacle=_obstacle,
    ),
    "LTXAV": Family(
        "LTX-2",
        121,
        25,
        CAUSAL_8,
        {**LTX_RULES, "audio_denoise_mask": Timed(2, rules.audio)},
        guided=guided_latents,
        takes_any_rate=True,
        tokens=LTX2Tokens,
        pass_windows=3,
        obstacle=_obstacle,
        audio=Audio(axis=2, per_second=25, sets_the_rate=True),
        longest_seconds=20,
    ),
}
