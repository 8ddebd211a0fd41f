"""Answering the sampler from the disk, for as long as it and the model do as they did before.

The sampler runs from its first step each time, and so rebuilds its own state, whatever that is.
"""

import logging
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from pathlib import Path

from comfy.samplers import CFGGuider
from torch import Tensor

from ...plan.plan import Plan, Step
from ...plan.settings import Dilation
from ..executors.interface import Request
from ..memory import FLOAT_BYTES
from ..other_patches import easy_cache
from ..staging import Staged
from . import store
from .fingerprint import fingerprint
from .probe import Probe, agree
from .store import GIGABYTE, Saved

Predict = Callable[[], list[Tensor]]
log = logging.getLogger("Diff-VF")


class Replay:
    def __init__(
        self, guider: CFGGuider, plan: Plan, inputs: Staged, workflow: str | None, *sampling: object
    ) -> None:
        """`workflow` names the nodes behind the model, and `sampling` is sigmas and seed."""
        assert plan.settings.resume
        start = inputs.start
        name = fingerprint(
            (workflow, inputs.conds, start.noise, start.latent, start.mask, *sampling),
            (replace(plan.settings, resume=None, workers=None), plan.band),
            [(call.latents, call.weights) for call in plan.every_call],
        )
        self.store = store.Store(name, plan.settings.resume.max_gigabytes * GIGABYTE)
        self.probe = Probe(guider.model_patcher, inputs.layout, plan)
        # Without a workflow, nothing but the probe would notice a small change.
        self.tolerance = self.probe.rounding if workflow else 0.0
        self.inherited = store.runs_of_format_1()
        self.confirmed: set[Hashable] = set()
        self.reference_clips: list[str] = []  # their digest, once they are made
        self.index, self.recording = 0, True

    def require_room(self, plan: Plan, steps: int, guider: CFGGuider, latent: Tensor) -> None:
        if easy_cache(guider.model_options):
            raise ValueError(
                "EasyCache remembers earlier steps inside the model, where Save and Resume cannot "
                "restore them. Use LazyCache or the fast preset instead."
            )
        prompts = 1 if getattr(guider, "cfg", 1) == 1 else len(guider.conds)
        clips = sum(len(clip.latents) for step in plan.reference_steps for clip in step.windows)
        needed = (steps + clips / plan.geometry.length) * prompts * FLOAT_BYTES * latent.numel()
        room = self.store.room()
        if needed > room:
            held = (self.store.cap - room) / GIGABYTE
            unsaved = (
                f", of which runs whose video was never saved hold {held:.2g} in {store.root()}"
            )
            raise ValueError(
                f"Saving these {steps} steps takes {needed / GIGABYTE:.2g} GB, and max_gigabytes "
                f"is {self.store.cap / GIGABYTE:g}{unsaved if held else ''}. Raise it."
            )

    def follow(self, clips: dict[str, Tensor]) -> None:
        """Every later prediction depends on these reference clips too."""
        self.reference_clips = [fingerprint(clips)]

    def __call__(
        self, request: Request, step: Step, predict: Predict, replayed: Callable[[Step], None]
    ) -> list[Tensor]:
        wanted = list(map(str, request.branches))
        asked = fingerprint(request.x, request.sigma, wanted, *self.reference_clips)
        probed, fresh = self.probe(request), cache(predict)
        for folder in (self.store.folder, *self.inherited):
            saved = store.read(folder, self.index, asked, request.x)
            if not saved:
                continue
            # The dilated clips of the paper begin at this level, and with them other settings.
            stage = folder, step.level < Dilation.max_noise, bool(step.clips)
            if saved.probe is not None and probed is not None:
                is_right = agree(saved.probe, probed, self.tolerance)
            else:
                is_right = stage in self.confirmed or self._repeats(saved, fresh(), request.x)
            if is_right:
                self.confirmed.add(stage)
                replayed(step)
                break
        else:
            folder, saved = None, Saved({n: fresh()[n] for n in request.branches}, probed)
        if folder != self.store.folder:
            self._record(asked, replace(saved, probe=probed))
            self._settle_inherited(folder)
        self.index += 1
        if not folder:
            return fresh()
        branches = range(len(request.conds))
        return [saved.outputs[n] if n in saved.outputs else request.x * 0 for n in branches]

    def _repeats(self, saved: Saved, fresh: list[Tensor], x: Tensor) -> bool:
        """A prediction that has no probe is confirmed by making it again."""
        rounding = self.probe.rounding
        return all(agree(output - x, fresh[n] - x, rounding) for n, output in saved.outputs.items())

    def _settle_inherited(self, source: Path | None) -> None:
        """A run of format 1 is copied step by step, and goes once all of it has been."""
        if source:
            if self.recording and self.index == store.last_index(source):
                store.discard(source)
                self.inherited = []
        elif self.inherited:
            log.warning(
                "Diff-VF: this run does not continue what Diff-VF 0.2.0 saved in %s, which stays "
                "there. If it is the same workflow, its method has changed (balanced, fast and "
                "bands have): finish it under 0.2.0, or delete the folder.",
                ", ".join(map(str, self.inherited)),
            )
            self.inherited = []

    def _record(self, asked: str, saved: Saved) -> None:
        """A render is worth more than its backup, so a full disk does not stop it."""
        try:
            if self.recording:
                self.store.write(self.index, asked, saved, self.inherited)
        except OSError as error:
            self.recording = False
            log.warning("Diff-VF: no more steps are saved: %s.", error)
