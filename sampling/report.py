"""Telling the user what a run will do, and how far it has come."""

from ..core.plan import Call
from .layout import Layout
from .planning import Plan, log


class Report:
    def __init__(self, plan: Plan, layout: Layout) -> None:
        self.plan, self.layout = plan, layout

    def announce(self) -> None:
        for note in self.plan.notes:
            log.warning("Diff-VF: %s", note)
        calls = sum(len(self.plan.calls(level)) for level in self.plan.levels[:-1])
        log.info("Diff-VF: %d frames, %d model calls.", self.layout.frames, calls)

    def finished(self, call: Call, level: float) -> None:
        """The model has answered one call of the step at `level`."""
