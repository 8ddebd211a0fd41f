"""MiniMax H3, which makes sound too."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch

from ..method.rows import Rows
from ..method.timebase import Timebase
from ..method.traits import Audio
from . import rules
from .family import Cond, Family
from .rules import CondError, Timed
from .tokens import (
    REFERENCES,
    Args,
    Attention,
    Cell,
    Clock,
    Contents,
    Tokens,
    Untimed,
    cells,
    in_turn,
    patches,
    segments_of,
)
from .view import View

TIMEBASE = Timebase((1, 4, 4, 4, 4), remainder=2)


def keyframes(payload: dict[str, Any], view: View) -> dict[str, Any]:
    """Each keyframe goes to the windows that hold its frame, at its place in them."""
    for keyframe in payload.get("keyframes", ()):
        if keyframe.get("audio_latent") is not None or keyframe["latent"].shape[2] > 1:
            raise CondError("has a keyframe with sound or several frames. Use still keyframes.")
    inside = [
        {**keyframe, "resolved_frame_index": frame}
        for keyframe in payload.get("keyframes", ())
        if (frame := _frame_in(view, keyframe["resolved_frame_index"])) is not None
    ]
    count = TIMEBASE.frames(len(view.latents))
    references = [ref["latent"] for ref in payload.get("refs", ()) if "latent" in ref]
    images = [keyframe["latent"] for keyframe in inside] + references
    own = {"keyframes": inside, "frame_count": count, "cond_video_latents": images}
    return {**payload, **own, "layout": None}  # without one, the model builds this call's own


def _frame_in(view: View, frame: int) -> int | None:
    """Where a frame of the video is in a call. It keeps its distance from its latent's end."""
    latent = TIMEBASE.latent_at(frame)
    if latent not in view.latents:
        return None
    slot = view.latents.index(latent)
    return max(
        TIMEBASE.frames(slot), TIMEBASE.frames(slot + 1) - TIMEBASE.frames(latent + 1) + frame
    )


def _given(cond: Cond) -> list[int]:
    return [
        TIMEBASE.latent_at(own["resolved_frame_index"])
        for own in cond.get("minimax_keyframes") or ()
    ]


class MiniMaxTokens(Tokens):
    """The prompts, keyframes, references, each channel of sound, then the video, in one attention."""

    blocks: ClassVar = {"double_block": "blocks"}
    attention_name = "attn"
    text_keys = ("minimax_token_tags",)

    def __init__(self, contents: Contents, args: Args) -> None:
        size = patches(contents.view.size, contents.model.diffusion_model.patch_size)
        end, text_end, sound = len(args["img"]), sum(contents.prompts), contents.view.audio_slots
        first = end - contents.length * size
        keyframes = contents.conds["minimax_payload"].get("keyframes", ())
        shown: list[Cell] = [TIMEBASE.latent_at(own["resolved_frame_index"]) for own in keyframes]
        self.streams = [
            cells(
                [
                    *((Untimed(n), rows) for n, rows in enumerate(contents.prompt_rows())),
                    *in_turn(shown, text_end, size),
                    (
                        REFERENCES,
                        Rows.between(text_end + len(shown) * size, first - 2 * len(sound)),
                    ),
                    *in_turn(2 * sound, first - 2 * len(sound), 1),
                    *in_turn(range(contents.length), first, size),
                ]
            )
        ]
        # Time runs on from the text into the video, so every prompt must end where the last does.
        positions = args["rope_freqs"]
        endings = [positions[:, text_end - length : text_end] for length in contents.prompts]
        self.positions = torch.cat([*endings, positions[:, text_end:]], 1)
        self.clock = Clock.of(positions[0], range(first, end, size), split_halves=True)

    def begin(self, args: Args) -> Args:
        return args

    def attentions(self, args: Args) -> list[Attention]:
        return [Attention(self.clock)]

    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        return {
            **args,
            "img": rows.copy(args["img"], 0),
            "rope_freqs": rows.take(self.positions, 1),
            "mod_segments": segments_of(args["mod_segments"], rows),
        }

    def paste(self, args: Args, result: Args, rows: Rows, wanted: Rows, last: bool) -> None:
        wanted.put(args["img"], rows.locate(wanted), result["img"], 0)

    @classmethod
    def join(cls, prompts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Each token of a prompt has a tag, which is 1 for text and 0 for a picture."""
        tags: list[int] = []
        for prompt in prompts:
            own = prompt["minimax_payload"].get("text_token_tags")
            tags += [1] * prompt["c_crossattn"].shape[1] if own is None else own.view(-1).tolist()
        payload = {**prompts[0]["minimax_payload"], "text_token_tags": torch.tensor(tags)}
        return super().join(prompts) | {"minimax_payload": payload}


FAMILIES = {
    "MiniMaxH3": Family(
        "MiniMax H3",
        124,
        24,
        TIMEBASE,
        {"minimax_payload": keyframes, "audio_denoise_mask": Timed(3, rules.audio)},
        audio=Audio(axis=3, per_second=40),
        batches=False,
        tokens=MiniMaxTokens,
        pass_windows=4,
        given=_given,
        no_dilation="its positions follow a five-latent pattern, which a stride would break",
    ),
}
