"""Answering the sampler from the disk for as long as it asks what it asked before.

The sampler runs from its first step each time, and so rebuilds its own state, whatever that is.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...plan.plan import Plan
from ...plan.settings import Resume
from ...timeline.hand_over import Start
from ..executors.devices import CLONES
from ..executors.interface import Request
from ..memory import FLOAT_BYTES
from ..other_patches import easy_cache
from ..prepare import KEY, LISTENER
from .fingerprint import fingerprint
from .store import GIGABYTE, Store, root

REFERENCES = "reference clips"
OUR_OPTIONS = (KEY, LISTENER, CLONES)


def name_of_run(guider: Any, plan: Plan, start: Start, *sampling: Any) -> str:
    """`sampling` is the rest of what the sampler was given: conds, sampler, sigmas and seed."""
    options = {key: own for key, own in guider.model_options.items() if key not in OUR_OPTIONS}
    # LazyCache acts before a prediction is asked for, and holds what earlier runs have left.
    options["transformer_options"] = options["transformer_options"] | {"easycache": None}
    kinds = int | float | ModelPatcher  # a guider's scales and models
    guiding = {key: own for key, own in vars(guider).items() if isinstance(own, kinds)}
    calls = [(call.latents, call.weights) for call in plan.every_call]
    return fingerprint(
        (guiding, options, type(guider)),
        (replace(plan.settings, resume=None, workers=None), calls, plan.band),
        (start.noise, start.latent, start.mask, *sampling, *start.history.noised_clips.values()),
    )


class Replay:
    def __init__(self, name: str, settings: Resume) -> None:
        self.store = Store(name, settings.max_gigabytes * GIGABYTE)
        self.index, self.recording = 0, True

    def require_room(self, plan: Plan, steps: int, guider: Any, latent: Tensor) -> None:
        if easy_cache(guider.model_options):
            raise ValueError(
                "EasyCache remembers earlier steps inside the model, where Save and Resume cannot "
                "restore them. Use LazyCache or the fast preset instead."
            )
        prompts = 1 if getattr(guider, "cfg", 1) == 1 else len(guider.conds)
        clips = sum(len(clip.latents) for clip in plan.references) / plan.geometry.length
        needed = (steps * prompts + clips) * FLOAT_BYTES * latent.numel()
        room = self.store.room()
        if needed > room:
            held = (self.store.cap - room) / GIGABYTE
            unsaved = f", of which finished runs that were never saved hold {held:.2g} in {root()}"
            raise ValueError(
                f"Saving these {steps} steps takes {needed / GIGABYTE:.2g} GB, and max_gigabytes "
                f"is {self.store.cap / GIGABYTE:g}{unsaved if held else ''}. Raise it."
            )

    def __call__(
        self, request: Request, predict: Callable[[], list[Tensor]], replayed: Callable[[], None]
    ) -> list[Tensor]:
        wanted = list(map(str, request.branches))
        asked = fingerprint(request.x, request.sigma, wanted)
        if (saved := self.store.read(self.index, asked)) is not None:
            outputs = _in_order(saved, len(request.conds), request.x)
            replayed()
        else:
            outputs = predict()
            self._record(asked, {n: outputs[int(n)].cpu().contiguous() for n in wanted})
        self.index += 1
        return outputs

    def remembered(self, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """The reference clips, which depend on nothing but what the run is named after."""
        if (clips := self.store.read(self.index, REFERENCES)) is None:
            self._record(REFERENCES, clips := make())
        self.index += 1
        return clips

    def _record(self, asked: str, prediction: dict[str, Tensor]) -> None:
        """A render is worth more than its backup, so a full disk does not stop it."""
        try:
            if self.recording:
                self.store.write(self.index, asked, prediction)
        except OSError as error:
            self.recording = False
            logging.getLogger("Diff-VF").warning("Diff-VF: no more steps are saved: %s.", error)


def _in_order(saved: dict[str, Tensor], count: int, like: Tensor) -> list[Tensor]:
    found = (saved.get(str(n)) for n in range(count))
    return [torch.zeros_like(like) if own is None else own.to(like.device) for own in found]
