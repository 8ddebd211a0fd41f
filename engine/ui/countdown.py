"""The time that a workflow's samplers have left."""

import time
from collections.abc import Callable
from itertools import accumulate

from ..plan.plan import Plan, Step


def work_of(step: Step) -> int:
    """The latents that the model is given."""
    return sum(len(call.latents) for call in step.calls)


def by_step(plan: Plan, measure: Callable[[Step], int]) -> list[int]:
    """Summed over the sampler's evaluations."""
    sums = [0] * len(plan.steps)
    for step in plan.evaluations:
        sums[step.index] += measure(step)
    return sums


class Countdown:
    def __init__(self, plan: Plan) -> None:
        self.before = list(accumulate(by_step(plan, work_of), initial=0))
        self.later = 0.0  # the work of the samplers that are still to come
        self.restart(0)

    def restart(self, step: int) -> None:
        """From the start of `step`. What came from the disk says nothing about the model's pace."""
        self.since = time.monotonic()
        self.done = self.first = self.before[min(step, len(self.before) - 1)]

    def seconds_left(self, step: Step, position: int, share: float | None) -> int | None:
        """`share` of the call at `position` has run, or None: it is answered."""
        start, stop = self.before[step.index : step.index + 2]
        work = len(step.calls[position].latents)
        self.done = max(self.done, start)  # steps may be skipped
        if share is None:
            self.done = min(self.done + work, stop)
        done = min(self.done + work * (share or 0), stop)
        if done <= self.first:
            return None
        pace = (time.monotonic() - self.since) / (done - self.first)
        return round(pace * (self.before[-1] + self.later - done))
