"""What a run tells whoever is watching it."""

from typing import Protocol

from ..method.plan import Plan, Step


class Listener(Protocol):
    def planned(self, plan: Plan) -> None:
        """Sampling is about to follow `plan`."""

    def answered(self, step: Step, position: int) -> None:
        """The model has answered `step.calls[position]`."""

    def progressed(self, step: Step, position: int, done: float) -> None:
        """The share `done` of that call's blocks has run, if the call is a pass."""
