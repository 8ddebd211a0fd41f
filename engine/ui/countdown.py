"""The time that a run has left."""

import time
from itertools import accumulate

from ..plan.plan import Plan, Step


class Countdown:
    """Work is counted in the latents that the model is given."""

    def __init__(self, plan: Plan) -> None:
        works = (sum(len(call.latents) for call in step.calls) for step in plan.steps)
        self.before = list(accumulate(works, initial=0))
        self.restart(0)

    def restart(self, step: int) -> None:
        """From the start of `step`. What came from the disk says nothing about the model's pace."""
        self.since, self.first = time.monotonic(), self.before[min(step, len(self.before) - 1)]

    def seconds_left(self, step: Step, calls_done: float) -> int | None:
        start, stop = self.before[step.index : step.index + 2]
        done = start + (stop - start) * calls_done / max(len(step.calls), 1)
        if done <= self.first:
            return None
        pace = (time.monotonic() - self.since) / (done - self.first)
        return round(pace * (self.before[-1] - done))
