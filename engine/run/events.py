"""What a run tells whoever is watching it."""

from pathlib import Path
from typing import Protocol

from torch import Tensor

from ..plan.plan import Plan, Step
from .memory import Needs


class Listener(Protocol):
    def workflow(self) -> str | None:
        """A digest of the nodes that make the model and the sampler, if there is a workflow."""

    def recording(self, folder: Path) -> None:
        """The run's steps will be saved in `folder`."""

    def planned(self, plan: Plan, needs: Needs) -> None:
        """Sampling is about to follow `plan`."""

    def referenced(self, done: float) -> None:
        """The share `done` of the reference clips' steps has run."""

    def progressed(self, step: Step, position: int, done: float | None) -> None:
        """The share `done` of `step.calls[position]` has run, or None: it is answered."""

    def replayed(self, step: Step) -> None:
        """A prediction for `step` has come from the disk."""

    def stepped(self, index: int, video: Tensor) -> None:
        """The sampler has finished a step, with this prediction of the video [B, C, T, H, W]."""

    def recorded(self) -> None:
        """The run has finished, with its steps saved."""
