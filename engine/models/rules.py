"""How a timed cond is cut for one call. A rule returns the call's value, or None to omit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NoReturn

from torch import Tensor

from ..paper.slices import take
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


def frames(view: View) -> Sequence[int]:
    """Video frames, grouped as the model will group them: slot 0 is its latent's last frame."""
    first, *rest = map(view.timebase.frames_of, view.latents)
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
