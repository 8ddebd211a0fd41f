"""What a run tells whoever is watching it."""

from pathlib import Path
from typing import Protocol

from torch import Tensor

from ..plan.plan import Plan, Step
from .memory import Needs


class Listener(Protocol):
    def planned(self, plan: Plan, needs: Needs) -> None:
        """Sampling is about to follow `plan`."""

    def answered(self, step: Step, position: int) -> None:
        """The model has answered `step.calls[position]`."""

    def progressed(self, step: Step, position: int, done: float) -> None:
        """The share `done` of that call's blocks has run, if the call is a pass."""

    def replayed(self, step: Step) -> None:
        """A prediction for `step` has come from the disk."""

    def stepped(self, index: int, video: Tensor) -> None:
        """The sampler has finished a step, with this prediction of the video [B, C, T, H, W]."""

    def recorded(self, folder: Path) -> None:
        """The run has finished, and `folder` holds its steps."""
