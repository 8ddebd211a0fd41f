"""Telling ComfyUI how much memory a run needs: that of its largest call, not of the video."""

import math
from typing import Any

from ..method.plan import Plan
from ..models.layout import Layout

PASS_IN_WINDOWS = 2.2  # a pass runs in pieces, and needs at most the memory of this many windows


def reserve(
    plan: Plan,
    layout: Layout,
    executor: Any,
    model: Any,
    shape: Any,
    conds: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The PREPARE_SAMPLING wrapper."""
    spare = layout.length - plan.geometry.window
    short = {
        name: [layout.family.shortened(cond, spare) for cond in entries]
        for name, entries in conds.items()
    }
    real_model, _, *rest = executor(model, _largest_call(plan, layout), short, *args, **kwargs)
    return real_model, conds, *rest


def _largest_call(plan: Plan, layout: Layout) -> list[int]:
    views = [layout.view(call) for call in plan.every_call]
    share = 1.0
    if plan.band and views:
        share = min(
            1.0, PASS_IN_WINDOWS * plan.band.window / max(len(view.latents) for view in views)
        )
    shapes = [list(shape) for shape in layout.shapes]
    for stream, (shape, axis) in enumerate(zip(shapes, layout.axes, strict=True)):
        longest = max((len(view.indices[stream]) for view in views), default=1)
        shape[axis] = math.ceil(longest * share)
    if len(shapes) == 1:
        return shapes[0]
    return [shapes[0][0], 1, sum(math.prod(shape[1:]) for shape in shapes)]
