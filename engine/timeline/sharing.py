"""Pictures and controls among prompt spans: who gets them, and which would never be seen."""

from collections.abc import Sequence

import comfy.conds
import torch

from ..models.family import IMAGE_KEYS, Cond, Family
from ..models.layout import Layout
from ..plan.errors import InputError
from ..plan.parts import Part
from .spans import Prompts, span_of, textual_keys

# Keys that say where or how much a prompt applies, and so belong to that prompt.
PLACING_KEYS = {
    *("area", "mask", "mask_strength", "set_area_to_bounds", "default", "hooks"),
    *("start_percent", "end_percent", "clip_start_percent", "clip_end_percent"),
}


def inheriting(conds: Sequence[Cond], family: Family) -> list[Cond]:
    """Spans get the pictures of an untimed prompt that they were combined with."""
    untimed = next((cond for cond in conds if not span_of(cond)), None)
    if untimed is None:
        return list(conds)
    own_keys = textual_keys(family) | PLACING_KEYS
    shared = {key: value for key, value in untimed.items() if key not in own_keys}
    return [
        family.sharing_text(shared | cond, untimed) if span_of(cond) else cond for cond in conds
    ]


def require_pictures_seen(
    conds: Sequence[Cond], parts: Sequence[Part], layout: Layout, fps: float
) -> None:
    """An image node places its picture in the video, and not in the span that it feeds."""
    prompts, checked = Prompts(conds), set[tuple[int, ...]]()
    for cond in filter(span_of, conds):
        pictures = _pictures(cond)
        if (identity := tuple(map(id, pictures))) in checked:
            continue
        checked.add(identity)
        given = layout.given([cond], None).difference(layout.guided)
        for part in parts:
            others = map(_pictures, prompts.for_part(part))
            shown = given.intersection(part.latents)
            if shown and not any(comfy.conds.is_equal(pictures, own) for own in others):
                raise _unseen(cond, layout, min(shown), fps)


def _pictures(cond: Cond) -> list[torch.Tensor | None]:
    return [cond.get(key) for key in sorted(IMAGE_KEYS)]


def _unseen(cond: Cond, layout: Layout, latent: int, fps: float) -> InputError:
    span = span_of(cond)
    assert span
    start = span.start.at(span.fps or fps, layout.frames)
    frame = layout.family.timebase.frames(latent)
    return InputError(
        f"The prompt span from {start:g} s has a picture of its own at "
        f"the video's frame {frame}, outside that span, so the model would never see it. Remove "
        "that image node, and place the picture with a Keyframe node.",
        span.origin,
    )
