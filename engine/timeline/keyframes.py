"""Pictures at given seconds. They wait in the conditioning until a sampler knows the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from torch import Tensor

from ..models.family import Cond, Family
from ..models.keyframes import way_of
from ..plan.errors import InputError, Origin
from ..plan.parts import Span, cut_latent
from ..plan.timebase import Timebase
from .marked_conds import Mark
from .spans import span_of


@dataclass(frozen=True, eq=False)
class Keyframe:
    image: Tensor  # [1, H, W, C]
    vae: Any
    seconds: float
    origin: Origin

    def __post_init__(self) -> None:
        if len(self.image) != 1:
            raise ValueError(
                f"A Keyframe takes one picture, and image has {len(self.image)}. Pick one with "
                "Image From Batch."
            )


@dataclass(frozen=True)
class Placed:
    keyframe: Keyframe
    frame: int
    latent: int
    opens: bool  # a shot


class Keyframes(Mark):
    key, subject = "diffvf_keyframes", "This conditioning has keyframes"


def with_keyframe(conditioning: list[Any], keyframe: Keyframe, extras: Cond) -> list[Any]:
    return [
        [text, Keyframes.put(own | extras, (*(Keyframes.read(own) or ()), keyframe))]
        for text, own in conditioning
    ]


def placed(
    conds: Sequence[Cond], family: Family, length: int, fps: float, padding: int
) -> list[Placed]:
    """In order of time. A keyframe holds for the video, whichever prompt it was attached to."""
    keyframes = dict.fromkeys(own for cond in conds for own in Keyframes.read(cond) or ())
    cuts = [span for cond in conds if (span := span_of(cond)) and span.cut]
    found = [_place(keyframe, family, cuts, length, fps, padding) for keyframe in keyframes]
    found.sort(key=lambda own: own.frame)
    for one, following in pairwise(found):
        if one.latent == following.latent:
            raise InputError(
                f"The keyframes at {one.keyframe.seconds:g} s and {following.keyframe.seconds:g} s "
                f"fall into one latent ({family.timebase.frames_per_latent / fps:.2f} s). Move one "
                "of them, or remove it.",
                following.keyframe.origin,
            )
    return found


def _place(
    keyframe: Keyframe, family: Family, cuts: Iterable[Span], length: int, fps: float, padding: int
) -> Placed:
    timebase, way = family.timebase, way_of(family.name)
    frame, total = round(keyframe.seconds * fps), timebase.frames(length)
    # A length in seconds is rounded to whole latents, so the video may end a little early.
    if frame >= total + sum(timebase.pattern):
        frames = total - padding
        raise InputError(
            f"A keyframe is at {keyframe.seconds:g} s, but the video ends at {frames / fps:.2f} s "
            f"({frames} frames at {fps:g} fps). Lower its seconds, or make the video longer.",
            keyframe.origin,
        )
    frame = min(frame, total - 1)
    for span in cuts:
        start = span.frames(fps, total)[0]
        if timebase.nearest_boundary(start) == timebase.nearest_boundary(frame):
            latent = cut_latent(start, timebase, length)
            return Placed(keyframe, timebase.frames(latent), latent, opens=True)
    if way.latent_ends:
        frame = _nearest_end(frame, timebase)
    return Placed(keyframe, frame, timebase.latent_at(frame), opens=frame == 0)


def _nearest_end(frame: int, timebase: Timebase) -> int:
    return timebase.frames(max(timebase.nearest_boundary(frame + 1), 1)) - 1
