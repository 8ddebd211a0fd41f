"""Sharing a step's calls among devices of unequal speed, any of which may stop answering.

There is no timeout: a free lane repeats a task that is late, and the first answer counts.
"""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Protocol

import comfy.model_management
from torch import Tensor

from .interface import Answer, Request, Work

POLL_SECONDS = 0.1  # how soon a cancel or a late task is noticed
LATE = 1.5  # times as long as expected
GRACE_SECONDS = 1.0  # a busy machine may lose this much on a task of any size
log = logging.getLogger("Diff-VF")


@dataclass(eq=False)
class Task:
    """One branch of one call."""

    request: Request
    work: Work
    branch: int
    answer: list[Tensor] | None = None
    open: bool = True

    @property
    def size(self) -> int:
        return len(self.work.view.slots)


class Lane(Protocol):
    """A device, which runs one task at a time."""

    name: str
    expendable: bool  # whether the run goes on after an error here

    def start(self, task: Task) -> Future[list[Tensor]]: ...

    def stop(self) -> None:
        """Asks it to give up its task, and does not wait."""

    def close(self) -> None: ...


@dataclass(eq=False)
class _Seat:
    lane: Lane
    pace: float | None = None  # seconds for each latent, on its last task
    task: Task | None = None
    future: Future[list[Tensor]] | None = None
    since: float = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.since

    def seconds_left(self, usual_pace: float) -> float:
        """Infinite once it is late, since it may never answer."""
        if not self.task:
            return 0.0
        expected = self.task.size * (self.pace or usual_pace)
        if self.elapsed > LATE * expected + GRACE_SECONDS:
            return math.inf
        return max(expected - self.elapsed, 0.0)


class Pool:
    """An executor. Its first lane is not expendable, so some lane always answers."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.seats = [_Seat(lane) for lane in lanes]
        self.waiting: deque[Task] = deque()
        self.answered: Counter[str] = Counter()  # by lane

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        calls = deque([Task(request, work, n) for n in request.branches] for work in works)
        self.waiting = deque(task for tasks in calls for task in tasks)
        while calls:
            tasks = calls.popleft()
            while any(task.open for task in tasks):
                self._deal()
                self._collect()
            if self.waiting:
                self._deal()  # before the answer is fused
            answer: Answer = [[] for _ in request.conds]
            for task in tasks:
                answer[task.branch] = [own.to(request.x.device) for own in task.answer or ()]
            yield answer

    def close(self) -> None:
        for seat in self.seats:
            seat.lane.stop()
        for seat in self.seats:
            seat.lane.close()
        shares = ", ".join(f"{count} by {name}" for name, count in self.answered.items())
        log.info("Diff-VF: calls answered: %s.", shares or "none")

    def _deal(self) -> None:
        free = (seat for seat in self.seats if not seat.task)
        for seat in sorted(free, key=lambda own: own.pace or math.inf):
            if task := self._next_for(seat):
                seat.task, seat.since = task, time.monotonic()
                seat.future = seat.lane.start(task)

    def _next_for(self, seat: _Seat) -> Task | None:
        if self.waiting:
            return None if self._would_hold_up(seat) else self.waiting.popleft()
        holders = [own for own in self.seats if own.task and own.task.open]
        if not seat.pace:  # a race costs nothing, and measures it
            return max(holders, key=lambda own: own.pace or 0).task if holders else None
        due: dict[Task, float] = {}
        for holder in holders:
            assert holder.task
            left = holder.seconds_left(seat.pace)
            due[holder.task] = min(due.get(holder.task, math.inf), left)
        late = (task for task, left in due.items() if left > LATE * task.size * seat.pace)
        return next(late, None)

    def _would_hold_up(self, seat: _Seat) -> bool:
        """Whether faster lanes can finish all that is waiting before this one finishes one task."""
        if not seat.pace:
            return False
        size = self.waiting[0].size
        finished = sum(
            max(size * seat.pace - other.seconds_left(other.pace), 0) // (size * other.pace)
            for other in self.seats
            if other.pace and other.pace < seat.pace
        )
        return finished >= len(self.waiting)

    def _collect(self) -> None:
        running = {seat.future: seat for seat in self.seats if seat.future}
        done, _ = wait(running, POLL_SECONDS, FIRST_COMPLETED)
        comfy.model_management.throw_exception_if_processing_interrupted()
        for future in done:
            self._finish(running[future], future)

    def _finish(self, seat: _Seat, future: Future[list[Tensor]]) -> None:
        task, seat.task, seat.future = seat.task, None, None
        assert task
        error = future.exception()
        if isinstance(error, comfy.model_management.InterruptProcessingException):
            raise error  # only the first to see a cancel is told of it
        if not task.open:  # it was overtaken, so it would have taken at least this long
            seat.pace = max(seat.pace or 0, seat.elapsed / task.size)
        elif error:
            self._drop(seat, task, error)
        else:
            seat.pace = seat.elapsed / task.size
            self.answered[seat.lane.name] += 1
            task.answer, task.open = future.result(), False
            for other in self.seats:
                if other.task is task:
                    other.lane.stop()

    def _drop(self, seat: _Seat, task: Task, error: BaseException) -> None:
        if not seat.lane.expendable:
            raise error
        message = "Diff-VF: the run goes on without %s, which has failed: %s"
        log.warning(message, seat.lane.name, error)
        self.seats.remove(seat)
        if not any(other.task is task for other in self.seats):
            self.waiting.appendleft(task)
