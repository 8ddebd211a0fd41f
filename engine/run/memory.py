"""A run's memory: that of its largest call, and of the few tensors that span the whole video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import comfy.model_management
import comfy.samplers
from torch import Tensor

from ..models.family import Cond, NamedConds, all_conds
from ..models.layout import Layout, pack
from ..plan.plan import Plan
from ..timeline import spans
from .conds import tensors_in

PASS_IN_WINDOWS = 2.3  # a pass runs in pieces, and needs at most the memory of this many windows
# The noise, the latent, the mask, the state, the predictions and their sums, and a solver's past.
WHOLE_LATENTS = 14
SKIPPING_LATENTS = 4  # two earlier predictions for each prompt
BEING_BUILT = 2  # copies of a cond that the model holds while it builds it
HOST_LATENTS = 3  # the noise, the latent and the result
FLOAT_BYTES = 4


@dataclass(frozen=True)
class Needs:
    """In bytes, by ComfyUI's own estimate for the model."""

    device: float  # with all of the weights on it
    ram: float
    frames: float  # the decoded video as ComfyUI's images, if a node holds it whole


def _video_values(cond: Cond) -> int:
    return sum(tensor.numel() for tensor in tensors_in(cond) if tensor.ndim >= 5)


def _is_video(value: object) -> bool:
    """A tensor that spans the video, or a list of them."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, Tensor) and first.ndim >= 5


class Memory:
    """ComfyUI builds a control video on the device once for each prompt. Here they share one."""

    def __init__(self, plan: Plan, layout: Layout) -> None:
        self.plan, self.layout = plan, layout
        self.held_back: NamedConds = {}

    def reserve(
        self, executor: Any, patcher: Any, shape: Any, conds: NamedConds, *args: Any, **kwargs: Any
    ) -> Any:
        """The PREPARE_SAMPLING wrapper."""
        layout = self.layout
        spare = layout.length - self.plan.geometry.window
        short = {
            name: [layout.family.shortened(cond, spare) for cond in entries]
            for name, entries in conds.items()
        }
        self.held_back = {name: own[1:] for name, own in conds.items() if self._can_share(own)}
        first = {name: own[:1] if name in self.held_back else own for name, own in conds.items()}
        # ComfyUI's estimate is proportional to this shape, and is all that it can be told.
        call = list(self._largest_call)
        axis = 2 if len(layout.shapes) > 1 else layout.family.axis
        extra = self._whole_video_bytes(first) / patcher.model.memory_required(call)
        call[axis] = math.ceil(call[axis] * (1 + extra))
        model, _, *rest = executor(patcher, call, short, *args, **kwargs)
        return model, first, *rest

    def needs(self, model: Any, weight_bytes: int, conds: NamedConds) -> Needs:
        layout = self.layout
        first = {name: own[:1] if self._can_share(own) else own for name, own in conds.items()}
        working = model.memory_required(self._largest_call) + self._whole_video_bytes(first)
        latent = FLOAT_BYTES * sum(map(math.prod, layout.shapes))
        pixels = math.prod(layout.shapes[0][-2:]) * model.latent_format.spacial_downscale_ratio**2
        frames = FLOAT_BYTES * 3 * pixels * layout.frames
        return Needs(weight_bytes + working, weight_bytes + HOST_LATENTS * latent, frames)

    def _can_share(self, conds: Sequence[Cond]) -> bool:
        apart = any({"area", "control", "gligen"} & cond.keys() for cond in conds)
        timed = any(map(spans.span_of, conds))
        return timed and not apart and spans.differ_only_in_text(conds, self.layout.family)

    @cached_property
    def _largest_call(self) -> list[int]:
        plan, layout = self.plan, self.layout
        views = [layout.view(call) for call in plan.every_call]
        share = 1.0
        if plan.band and views:
            longest = max(len(view.latents) for view in views)
            share = min(1.0, PASS_IN_WINDOWS * plan.band.window / longest)
        shapes = [list(shape) for shape in layout.shapes]
        # A stream whose time axis is unknown counts whole.
        for stream, (shape, axis) in enumerate(zip(shapes, layout.axes, strict=False)):
            longest = max((len(view.indices[stream]) for view in views), default=1)
            shape[axis] = math.ceil(longest * share)
        if len(shapes) == 1:
            return shapes[0]
        return [shapes[0][0], 1, sum(math.prod(shape[1:]) for shape in shapes)]

    def _whole_video_bytes(self, conds: NamedConds) -> int:
        windows = self.plan.settings.windows
        latents = WHOLE_LATENTS + (SKIPPING_LATENTS if windows and windows.skip_tolerance else 0)
        sizes = list(map(_video_values, all_conds(conds)))
        values = latents * sum(map(math.prod, self.layout.shapes)) + sum(sizes)
        return FLOAT_BYTES * (values + BEING_BUILT * max(sizes, default=0))

    def add_held_back(self, guider: Any, noise: Tensor, seed: int) -> None:
        """Builds only the text of the other prompts. The rest of each is the first's."""
        layout, family = self.layout, self.layout.family
        streams = layout.unpack(noise)
        if family.axis:
            streams = [x.narrow(axis, 0, 1) for x, axis in zip(streams, layout.axes, strict=True)]
        build = partial(
            comfy.samplers.process_conds,
            guider.inner_model,
            pack(streams),
            device=noise.device,
            latent_image=pack(streams),
            seed=seed,
            latent_shapes=[stream.shape for stream in streams],
        )
        textual = spans.textual_keys(family)
        for name, entries in self.held_back.items():
            first = guider.conds[name][0]
            shared = {key: value for key, value in first.items() if key not in textual}
            model_conds = {k: v for k, v in first["model_conds"].items() if k not in textual}
            for cond in entries:
                comfy.model_management.throw_exception_if_processing_interrupted()
                bare = {key: v for key, v in cond.items() if not (_is_video(v) or key == "mask")}
                (built,) = build({name: [bare]})[name]
                text = {k: v for k, v in built["model_conds"].items() if not _is_video(v.cond)}
                guider.conds[name].append(built | shared | {"model_conds": model_conds | text})
