"""The pool's decisions, on a simulated clock."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
import torch
from comfy.model_management import InterruptProcessingException
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.run.executors import pool
from diffvf.engine.run.executors.interface import Request, Work

NEVER = float("inf")


class Lane:
    name, expendable = "a lane", True

    def __init__(self, clock, seconds, fails=False):
        self.clock, self.seconds, self.fails, self.started = clock, seconds, fails, 0

    def start(self, task):
        self.started += 1
        self.future = Future()
        answer = [torch.tensor([task.work.view.number, task.branch])]
        self.clock.due[self.future] = self.clock.now + self.seconds, None if self.fails else answer
        return self.future

    def stop(self):
        if self.seconds < NEVER and self.future in self.clock.due:
            self.clock.due[self.future] = self.clock.now, None


class Clock:
    error = OSError

    def __init__(self):
        self.now, self.due = 0.0, {}

    def wait(self, futures, *_):
        self.now += 1
        for future, (time, answer) in list(self.due.items()):
            if time <= self.now:
                del self.due[future]
                future.set_result(answer) if answer else future.set_exception(self.error())
        return [future for future in futures if future.done()], None


def steps(speeds, calls, count=3, branches=1, failing=()):
    """The seconds of each step, and the lanes. Every answer must be right, and in order."""
    clock, seconds = Clock(), []
    lanes = [Lane(clock, own, n in failing) for n, own in enumerate(speeds)]
    executor = pool.Pool(lanes)
    request = Request(None, None, [[]] * branches, torch.zeros(1), None, {})
    works = [Work(SimpleNamespace(slots=range(5), number=n)) for n in range(calls)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "wait", clock.wait)
        patch.setattr(pool, "time", SimpleNamespace(monotonic=lambda: clock.now))
        for _ in range(count):
            before = clock.now
            found = [[own.tolist() for (own,) in each] for each in executor.answers(request, works)]
            assert found == [[[n, branch] for branch in range(branches)] for n in range(calls)]
            seconds.append(clock.now - before)
    return seconds, lanes


def test_equal_lanes_share_calls_and_branches_with_no_work_done_twice():
    seconds, lanes = steps([10] * 8, calls=4, branches=2)
    assert seconds == [10] * 3 and [lane.started for lane in lanes] == [3] * 8


def test_unequal_lanes_are_all_kept_busy():
    seconds, _ = steps([10, 20, 40], calls=7)
    assert seconds[-1] == 40


def test_a_lane_that_would_hold_the_step_up_gets_nothing():
    seconds, (slow, _) = steps([100, 10], calls=2, count=8)
    assert seconds[-1] == 20 and slow.started < 4


def test_a_faster_lane_is_found_even_if_the_first_step_had_no_work_for_it():
    seconds, _ = steps([100, 10], calls=1)
    assert seconds == [10] * 3


def test_a_lane_that_hangs_costs_its_task_once():
    seconds, (_, hung) = steps([10, NEVER], calls=4)
    assert seconds == [40] * 3 and hung.started == 1


def test_a_cancel_is_heard_even_if_it_reaches_a_lane_that_was_overtaken(monkeypatch):
    monkeypatch.setattr(Clock, "error", InterruptProcessingException)
    with pytest.raises(InterruptProcessingException):
        steps([100, 10], calls=1)


@given(
    st.lists(st.sampled_from([1, 3, 10, 50, NEVER]), max_size=6),
    st.sets(st.integers(1, 6)),
    st.integers(1, 9),
    st.integers(1, 3),
)
def test_any_lanes_give_every_answer_and_are_never_much_slower_than_the_first_alone(
    others, failing, calls, branches
):
    seconds, _ = steps([10, *others], calls, branches=branches, failing=failing)
    assert max(seconds) <= 10 * calls * branches + 100
