"""Answering the sampler from the disk, for as long as it and the model do as they did before.

The sampler runs from its first step each time, and so rebuilds its own state, whatever that is.
"""

import logging
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from comfy.samplers import CFGGuider, Sampler
from torch import Tensor

from ...plan.plan import Plan, Step
from ...plan.settings import Dilation
from .. import samplers
from ..executors.interface import Request
from ..memory import FLOAT_BYTES
from ..other_patches import easy_cache
from ..staging import Staged
from . import store
from .fingerprint import fingerprint
from .probe import SAMPLES, Probe, agree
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

    def require_room(self, plan: Plan, guider: CFGGuider, sampler: Sampler, latent: Tensor) -> None:
        if easy_cache(guider.model_options):
            raise ValueError(
                "EasyCache remembers earlier steps inside the model, where Save and Resume cannot "
                "restore them. Use LazyCache or the fast preset instead."
            )
        is_guided = getattr(guider, "cfg", 1) != 1 or "cfg_pp" in samplers.name_of(sampler)
        prompts = len(guider.conds) if is_guided else 1
        clips = sum(len(clip.latents) for step in plan.reference_steps for clip in step.windows)
        values = (len(plan.evaluations) + clips / plan.geometry.length) * latent.numel()
        files = len(plan.evaluations) + len(plan.reference_steps)
        needed = prompts * FLOAT_BYTES * (values + files * SAMPLES) + files * store.HEADER_BYTES
        room = self.store.room()
        if needed > room:
            held = (self.store.cap - room) / GIGABYTE
            unsaved = f", of which runs never saved hold {held:.2g} in {store.root()}"
            raise ValueError(
                f"Saving these {len(plan.steps)} steps takes {needed / GIGABYTE:.2g} GB, and "
                f"max_gigabytes is {self.store.cap / GIGABYTE:g}{unsaved if held else ''}. "
                "Raise it."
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
        source: Path | None
        for source in (self.store.folder, *self.inherited):
            saved = store.read(source, self.index, asked, request.x)
            # The paper's dilated clips begin at this level, and with them more of the settings.
            stage = source, step.level < Dilation.max_noise, bool(step.clips)
            if saved and self._is_confirmed(saved, probed, stage, fresh, request.x):
                replayed(step)
                branches = range(len(request.conds))
                outputs = [saved.outputs.get(n, torch.zeros_like(request.x)) for n in branches]
                break
        else:
            source, outputs = None, fresh()
        if source != self.store.folder:
            self._record(asked, Saved({n: outputs[n] for n in request.branches}, probed))
            self._settle_inherited(source)
        self.index += 1
        return outputs

    def _is_confirmed(
        self, saved: Saved, probed: Tensor | None, stage: Hashable, fresh: Predict, x: Tensor
    ) -> bool:
        """Without a probe, the first prediction of each stage is made again."""
        if saved.probe is not None and probed is not None:
            return agree(saved.probe, probed, self.tolerance)
        pairs = ((output - x, fresh()[n] - x) for n, output in saved.outputs.items())
        if stage in self.confirmed or all(agree(*pair, self.probe.rounding) for pair in pairs):
            self.confirmed.add(stage)
        return stage in self.confirmed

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
