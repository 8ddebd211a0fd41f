"""How a timed cond is cut for one call. A rule returns the call's value, or None to omit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NoReturn

from torch import Tensor

from ..core.slices import take
from .view import View

Rule = Callable[[Any, View], Any]


class CondError(ValueError):
    """A cond cannot be cut. The message continues a sentence that begins with the cond's name."""


def slots(view: View) -> Sequence[int]:
    return view.slots


def latents(view: View) -> Sequence[int]:
    return view.latents


def audio(view: View) -> Sequence[int]:
    return view.audio


def four_per_latent(view: View) -> Sequence[int]:
    return [4 * latent + step for latent in view.latents for step in range(4)]


def frames(view: View) -> Sequence[int]:
    """Video frames, grouped as the model will group them: slot 0 is its latent's last frame."""
    start = view.timebase.frames
    first, *rest = (range(start(latent), start(latent + 1)) for latent in view.latents)
    return [first[-1], *(frame for group in rest for frame in group)]


@dataclass(frozen=True)
class Timed:
    """A tensor with time on `axis`, counted in the unit that `times` names."""

    axis: int
    times: Callable[[View], Sequence[int]] = slots
    may_end_early: bool = False  # the model accepts it shorter than the video

    def __call__(self, value: Tensor, view: View) -> Tensor | None:
        size, wanted = value.shape[self.axis], self.times(view)
        present = list(takewhile(lambda time: time < size, wanted))
        if len(present) < len(wanted) and not self.may_end_early:
            raise CondError(
                f"has {size} steps in time, and the video needs {max(wanted) + 1}. Give the "
                f"conditioning node the whole length, {view.timebase.frames(view.length)} frames."
            )
        return take(value, present, self.axis) if present else None


def whole(value: Any, view: View) -> Any:
    """Text and references: every call gets all of it."""
    return value


def unsupported(value: Any, view: View) -> NoReturn:
    raise CondError("cannot be split into windows. Remove the node that adds it.")


def per_frame(value: Tensor, view: View) -> Tensor:
    """With frames in the batch, ComfyUI repeats a cond's batch over the frames."""
    return value if len(value) == 1 else take(value, [i % len(value) for i in view.slots], 0)


def frame_count(value: int, view: View) -> int:
    return len(view.slots)


def only_at_start(value: Any, view: View) -> Any:
    """It speaks of slot 0, so it holds only where that slot is the video's first latent."""
    return value if view.latents[0] == 0 else None


def blank_video(value: Tensor, view: View) -> Tensor:
    """An encoded blank differs only in its first latents, which the model expects in every call."""
    return value[:, :, : len(view.slots)]


def references_then_blanks(value: Tensor, view: View) -> Tensor:
    """One mask per reference, then one empty mask per latent."""
    return value[:, :, : value.shape[2] - view.length + len(view.latents)]


def pictures_and_videos(values: list[Tensor], view: View) -> list[Tensor | None]:
    """Bernini's list holds pictures and videos. The model lays each video along the timeline."""
    return [value if value.shape[2] == 1 else Timed(2)(value, view) for value in values]


def keyframes(payload: dict[str, Any], view: View) -> dict[str, Any]:
    """MiniMax H3: each keyframe goes to the windows that hold its frame, at its place in them."""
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
