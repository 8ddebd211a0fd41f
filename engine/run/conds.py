"""Cutting a cond, with its masks, area and ControlNet, down to one call."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from comfy.context_windows import IndexListContextWindow
from comfy.samplers import add_area_dims
from torch import Tensor

from ..bands.order import COND
from ..models import rules
from ..models.family import COMMON, Cond
from ..models.layout import Layout
from ..models.view import View
from ..paper.slices import runs
from ..timeline import spans


def host_window(view: View, layout: Layout) -> IndexListContextWindow:
    """The call as ComfyUI describes its own windows to models and patches."""
    axis = layout.family.axis
    return IndexListContextWindow(list(view.slots), dim=axis, total_frames=layout.shapes[0][axis])


def applies_at(cond: Cond, sigma: float) -> bool:
    return cond.get("timestep_end", 0) <= sigma <= cond.get("timestep_start", sigma)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


class CondCutter:
    def __init__(self, model: Any, layout: Layout) -> None:
        self.model, self.layout = model, layout
        self.family = layout.family
        self.rules = {
            **(COMMON if self.family.axis else {}),
            **self.family.rules,
            COND: rules.whole,
        }
        self.left_to_host: set[str] = set()  # the keys that only the model knows how to cut

    def cut(
        self, conds: Sequence[list[Cond] | None], view: View, x: Tensor, shapes: list[torch.Size]
    ) -> list[list[Cond] | None]:
        """`conds` for one call. `x` is the whole first stream; `shapes` are the call's streams'."""
        controls: dict[int, Any] = {}  # ComfyUI batches conds only if they share one ControlNet

        def cut_one(cond: Cond) -> list[Cond]:
            cond = {**cond, "model_conds": self._model_conds(cond, view, x, shapes)}
            if "mask" in cond:
                cond["mask"] = self._mask(cond["mask"], view)
            if control := cond.get("control"):
                cond["control"] = controls.setdefault(id(control), self._control(control, view))
            return self._areas(cond, view) if "area" in cond and self.family.axis else [cond]

        def cut_all(entries: list[Cond]) -> list[Cond]:
            return [own for cond in entries for own in cut_one(cond)]

        return [None if entries is None else cut_all(entries) for entries in conds]

    def _model_conds(self, cond: Cond, view: View, x: Tensor, shapes: list[torch.Size]) -> Cond:
        found = {}
        for key, value in spans.Spanned.removed(cond)["model_conds"].items():
            if key == "latent_shapes":
                found[key] = value._copy_with(shapes)
            elif (own := self._value(key, value, view, x)) is not None:
                found[key] = own
        return found

    def _value(self, key: str, value: Any, view: View, x: Tensor) -> Any:
        rule = self.rules.get(key)
        # The table goes first: a newer subclass inherits the faults of its parent's hook too.
        if rule is None:
            window = host_window(view, self.layout)
            resized = self.model.resize_cond_for_context_window(key, value, window, x, x.device)
            if resized is not None:
                self.left_to_host.add(key)
                return resized
        rule = rule or self._rule_for_unknown(key, value.cond)
        try:
            cut = rule(value.cond, view)
        except rules.CondError as error:
            raise ValueError(f"{self.family.name}'s input '{key}' {error}") from None
        return None if cut is None else value._copy_with(cut)

    def _rule_for_unknown(self, key: str, value: Any) -> rules.Rule:
        if self.family.axis == 0 and isinstance(value, Tensor) and value.ndim:
            return rules.per_frame
        # A vector or a single picture cannot hold a timeline. Anything larger might.
        for tensor in tensors_in(value):
            if tensor.ndim > 2 and not (tensor.ndim == 5 and tensor.shape[2] == 1):
                raise ValueError(
                    f"Diff-VF cannot tell how {type(self.model).__name__}'s input '{key}' (shape "
                    f"{list(tensor.shape)}) lines up with time, so it cannot window it safely. "
                    "Disconnect that input, or update Diff-VF."
                )
        return rules.whole

    def _mask(self, mask: Tensor, view: View) -> Tensor | None:
        if self.family.axis == 0:
            return rules.per_frame(mask, view)
        steps = self.layout.shapes[0][2]
        if mask.shape[1] not in (1, steps):
            raise ValueError(
                f"A conditioning mask has {mask.shape[1]} frames. Give it 1, or one per latent "
                f"({steps})."
            )
        return mask if mask.shape[1] == 1 else rules.Timed(1)(mask, view)

    def _areas(self, cond: Cond, view: View) -> list[Cond]:
        """An area is (frames, height, width, first frame, y, x); its time becomes the call's."""
        if len(self.layout.shapes) > 1:
            raise ValueError(
                f"ComfyUI cannot place a conditioning area on {self.family.name}'s joined video "
                "and audio. Remove the Set Area node."
            )
        count, height, width, first, y, x = add_area_dims(list(cond["area"]), 3)
        inside = [n for n, slot in enumerate(view.slots) if first <= slot < first + count]
        # A window across a loop's join can hold both ends of one area.
        return [
            {**cond, "area": (length, height, width, start, y, x)}
            for _, start, length in runs(inside)
        ]

    def _control(self, control: Any, view: View) -> Any:
        """A copy of a chain of ControlNets that holds this call's hints."""
        if control is None:
            return None
        previous = self._control(control.previous_controlnet, view)
        hints = control.cond_hint_original
        if len(hints) == 1 and previous is control.previous_controlnet:
            return control
        if self.family.axis:
            raise ValueError(
                f"Diff-VF cannot line up a ControlNet's {len(hints)} hint images with the latents "
                f"of {self.family.name}. Use the model's own control input, such as VACE's."
            )
        own = copy.copy(control)
        own.previous_controlnet, own.cond_hint = previous, None
        own.cond_hint_original = rules.per_frame(hints, view)
        own.extra_concat_orig = [
            rules.per_frame(extra, view) for extra in control.extra_concat_orig
        ]
        own.multigpu_clones = {
            device: self._control(clone, view) for device, clone in control.multigpu_clones.items()
        }
        return own
