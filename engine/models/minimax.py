"""MiniMax H3, which makes sound too."""

from typing import Any

from ..method.timebase import Timebase
from ..method.traits import Audio
from . import rules
from .family import Family
from .rules import CondError, Timed
from .view import View


def keyframes(payload: dict[str, Any], view: View) -> dict[str, Any]:
    """Each keyframe goes to the windows that hold its frame, at its place in them."""
    for keyframe in payload.get("keyframes", ()):
        if keyframe.get("audio_latent") is not None or keyframe["latent"].shape[2] > 1:
            raise CondError("has a keyframe with sound or several frames. Use still keyframes.")
    start, count = view.timebase.frames(view.latents[0]), view.timebase.frames(len(view.latents))
    inside = [
        {**keyframe, "resolved_frame_index": keyframe["resolved_frame_index"] - start}
        for keyframe in payload.get("keyframes", ())
        if 0 <= keyframe["resolved_frame_index"] - start < count
    ]
    references = [ref["latent"] for ref in payload.get("refs", ()) if "latent" in ref]
    images = [keyframe["latent"] for keyframe in inside] + references
    # The model sees that the payload's layout is for another length, and builds this call's own.
    return {**payload, "keyframes": inside, "frame_count": count, "cond_video_latents": images}


FAMILIES = {
    "MiniMaxH3": Family(
        "MiniMax H3",
        124,
        24,
        Timebase((1, 4, 4, 4, 4), remainder=2),
        {"minimax_payload": keyframes, "audio_denoise_mask": Timed(3, rules.audio)},
        audio=Audio(axis=3, per_second=40),
        batches=False,
        no_dilation="its positions follow a five-latent pattern, which a stride would break",
    ),
}
