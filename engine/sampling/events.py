"""What a run tells whoever is watching it."""

from typing import Protocol

from ..method.plan import Plan, Step
from ..models.layout import Layout


class Listener(Protocol):
    def planned(self, plan: Plan, layout: Layout) -> None:
        """Sampling is about to follow `plan`."""

    def answered(self, step: Step, position: int) -> None:
        """The model has answered `step.calls[position]`."""

    def progressed(self, step: Step, position: int, done: float) -> None:
        """The share `done` of that call's blocks has run, if the call is a pass."""
