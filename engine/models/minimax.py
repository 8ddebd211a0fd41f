"""MiniMax H3, which makes sound too."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override

import torch
from comfy.ldm.minimax.model import FRAME_RESCALE, PackedLayout

from ..plan.timebase import Timebase
from ..plan.traits import Audio
from . import rules
from .family import Cond, Family
from .rope import Rope
from .rows import Rows
from .rules import Timed
from .tokens import (
    REFERENCES,
    Args,
    Attention,
    Cell,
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
FPS, SOUND = 24, Audio(axis=3, per_second=40)
FRAME = "diffvf_frame"  # a keyframe's true index. ComfyUI 0.30 takes only the first and the last.
SOUND_CHANNELS = 2  # one after the other among the tokens
PICTURE_TAG, TEXT_TAG = 0, 1  # of a prompt's token


def keyframes(payload: dict[str, Any], view: View) -> dict[str, Any]:
    """Each keyframe goes to the calls that hold its time, at its place in them."""
    inside = [
        own
        for keyframe in map(_at_its_frame, payload.get("keyframes", ()))
        for own in (_picture_in(view, keyframe), _sound_in(view, keyframe))
        if own
    ]
    given = [*inside, *payload.get("refs", ())]
    return {
        **payload,
        "keyframes": inside,
        "cond_video_latents": [own["latent"] for own in given if own.get("latent") is not None],
        "cond_audio_latents": [
            own["audio_latent"] for own in given if own.get("audio_latent") is not None
        ],
        "layout": _layout(payload, inside, view),
        "identity": object(),  # ComfyUI batches conds that are equal, and the model takes no batch
    }


def _at_its_frame(keyframe: dict[str, Any]) -> dict[str, Any]:
    return {
        **keyframe,
        "resolved_frame_index": keyframe.get(FRAME, keyframe["resolved_frame_index"]),
    }


def _layout(payload: dict[str, Any], inside: Sequence[dict[str, Any]], view: View) -> Any:
    """The call's positions. Each keyframe is laid at the start, and then moved to its time."""
    text = payload.get("text_length") or payload["layout"].signature[0]
    size = (side + side % 2 for side in view.size)
    at_start = [{**own, "resolved_frame_index": 0} for own in inside]
    layout = PackedLayout(
        text, len(view.latents), *size, len(view.audio), at_start, payload.get("refs")
    )
    times = layout.position_ids[:, 0]
    origin = times[layout.segments[-1][0]]
    for keyframe, (start, stop, _) in zip(inside, layout.segments[1:], strict=False):
        offset = FRAME_RESCALE * keyframe["resolved_frame_index"]
        times[start:stop] += origin - times[start] + offset
    return layout


def _sharing_text(cond: Cond, untimed: Cond) -> Cond:
    """Pictures come first in a prompt and the encoder is causal, so they suit any other prompt."""
    tags, own_tags = (own.get("minimax_token_tags") for own in (untimed, cond))
    if tags is None or own_tags is None or PICTURE_TAG not in tags or PICTURE_TAG in own_tags:
        return cond
    end = int((tags == PICTURE_TAG).nonzero().max()) + 1
    return cond | {
        "cross_attn": torch.cat([untimed["cross_attn"][:, :end], cond["cross_attn"]], 1),
        "minimax_token_tags": torch.cat([tags[:end], own_tags]),
    }


def _window_frames(view: View, keyframe: dict[str, Any]) -> tuple[int, int]:
    """Where a window starts and stops, counted from the keyframe."""
    start = TIMEBASE.frames(view.latents[0]) - keyframe["resolved_frame_index"]
    return start, start + TIMEBASE.frames(len(view.latents))


def _picture_in(view: View, keyframe: dict[str, Any]) -> dict[str, Any] | None:
    if (latent := keyframe.get("latent")) is None:
        return None
    if latent.shape[2] == 1:
        frame = _frame_in(view, keyframe["resolved_frame_index"])
        return None if frame is None else {"resolved_frame_index": frame, "latent": latent}
    start, stop = _window_frames(view, keyframe)
    if stop <= 0 or start >= TIMEBASE.frames(latent.shape[2]):
        return None
    # A clip's positions follow the five-latent pattern, so it can only be entered at its start.
    first = TIMEBASE.latent_at(max(start, 0)) // TIMEBASE.grid * TIMEBASE.grid
    part = latent[:, :, first : TIMEBASE.latent_at(stop - 1) + 1]
    return {"resolved_frame_index": TIMEBASE.frames(first) - start, "latent": part}


def _sound_in(view: View, keyframe: dict[str, Any]) -> dict[str, Any] | None:
    if (sound := keyframe.get("audio_latent")) is None:
        return None
    start, stop = _window_frames(view, keyframe)
    first, last = (max(round(SOUND.latents(frame, FPS)), 0) for frame in (start, stop))
    if not (part := sound[..., first:last]).numel():
        return None
    return {"resolved_frame_index": first * FPS / SOUND.per_second - start, "audio_latent": part}


def _obstacle(cond: Cond, mask: Any) -> str | None:
    for keyframe in cond.get("minimax_keyframes") or ():
        if keyframe.get("audio_latent") is not None or keyframe["latent"].shape[2] > 1:
            return "a guide is a clip or has sound, which only a window can be cut from"
    return None


def _frame_in(view: View, frame: int) -> int | None:
    """Where a frame of the video is in a call. It keeps its distance from its latent's end."""
    latent = TIMEBASE.latent_at(frame)
    if latent not in view.latents:
        return None
    in_call = TIMEBASE.frames_of(view.latents.index(latent))
    from_end = TIMEBASE.frames_of(latent).stop - frame
    return max(in_call.start, in_call.stop - from_end)


def _given(cond: Cond) -> list[int]:
    return [
        TIMEBASE.latent_at(_at_its_frame(own)["resolved_frame_index"])
        for own in cond.get("minimax_keyframes") or ()
        if own.get("latent") is not None
    ]


class MiniMaxTokens(Tokens):
    """The prompts, keyframes, references, each channel of sound and the video share attention."""

    blocks: ClassVar = {"double_block": "blocks"}
    attention_name = "attn"
    text_keys = ("minimax_token_tags",)

    def __init__(self, contents: Contents, args: Args) -> None:
        size = patches(contents.view.size, contents.model.diffusion_model.patch_size)
        end, text_end = len(args["img"]), sum(contents.prompts)
        first = end - contents.length * size
        sound = SOUND_CHANNELS * contents.view.audio_slots
        sound_start = first - len(sound)
        keyframes = contents.conds["minimax_payload"].get("keyframes", ())
        shown: list[Cell] = [TIMEBASE.latent_at(own["resolved_frame_index"]) for own in keyframes]
        labelled = [
            *((Untimed(n), rows) for n, rows in enumerate(contents.prompt_rows())),
            *in_turn(shown, text_end, size),
            (REFERENCES, Rows.between(text_end + len(shown) * size, sound_start)),
            *in_turn(sound, sound_start, 1),
            *in_turn(range(contents.length), first, size),
        ]
        self.streams = [cells(labelled)]
        self.pictures, self.sound = range(first, end, size), Rows.between(sound_start, first)
        # Time runs on from the text into the video, so every prompt must end where the last does.
        positions = args["rope_freqs"]
        endings = [positions[:, text_end - length : text_end] for length in contents.prompts]
        self.positions = torch.cat([*endings, positions[:, text_end:]], 1)
        self.rope = Rope.of(positions[0], self.pictures, split_halves=True)

    @override
    def attentions(self, args: Args) -> list[Attention]:
        return [Attention(self.rope)]

    @override
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        return {
            **args,
            "img": rows.copy(args["img"], 0),
            "rope_freqs": rows.take(self.positions, 1),
            "mod_segments": segments_of(args["mod_segments"], rows),
        }

    @override
    def paste(self, args: Args, result: Args, rows: Rows, wanted: Rows, last: bool) -> None:
        wanted.put(args["img"], rows.locate(wanted), result["img"], 0)

    @classmethod
    @override
    def join(cls, prompts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A prompt without tags is all text."""
        tags: list[int] = []
        for prompt in prompts:
            own = prompt["minimax_payload"].get("text_token_tags")
            length = prompt["c_crossattn"].shape[1]
            tags += [TEXT_TAG] * length if own is None else own.view(-1).tolist()
        text = {"text_token_tags": torch.tensor(tags), "text_length": len(tags)}
        payload = prompts[0]["minimax_payload"] | text
        return super().join(prompts) | {"minimax_payload": payload}


FAMILIES = {
    "MiniMaxH3": Family(
        "MiniMax H3",
        124,
        FPS,
        TIMEBASE,
        {"minimax_payload": keyframes, "audio_denoise_mask": Timed(3, rules.audio)},
        audio=SOUND,
        longest_seconds=362 / FPS,
        obstacle=_obstacle,
        tokens=MiniMaxTokens,
        pass_windows=4,
        given=_given,
        sharing_text=_sharing_text,
        no_dilation="its positions follow a five-latent pattern, which a stride would break",
    ),
}
