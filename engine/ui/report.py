"""Telling the user what a run will do, how far it has come, and how its video looks so far."""

import logging
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from ..plan.plan import Plan, Step
from ..run.memory import Needs
from ..run.prepare import KEY
from ..run.resume import store
from . import advice, dry_plan, saved_runs
from .chart import Chart
from .countdown import Countdown
from .dry_run import DryRun
from .filmstrip import Filmstrip
from .graph import AUDITION
from .labels import labels
from .server import Queued, running_server, succeeded

log = logging.getLogger("Diff-VF")
# For a page that loads in the middle of a run. Each entry ends with its run.
RUNNING: weakref.WeakValueDictionary[str, Report] = weakref.WeakValueDictionary()


class Report:
    """Listens to one run."""

    def __init__(self, patcher: Any, seed: int | None) -> None:
        self.patcher, self.seed, self.queued = patcher, seed, Queued.now()
        self.address: dict[str, Any] = {}  # of the charts that show the run, if any do
        self.latest: dict[str, Any] = {}  # event of each kind
        self.filmstrip: Filmstrip | None = None
        self.made = self.replays = 0
        if self.queued and patcher.model_options[KEY].resume:
            _discard_runs_saved_later()

    def workflow(self) -> str | None:
        return self.queued and saved_runs.name_of(self.queued.graph, self.queued.node)

    def planned(self, plan: Plan, needs: Needs) -> None:
        self.chart, self.countdown, data = Chart(plan, needs), Countdown(plan), None
        # Any graph may come here, and none may lose its run for the sake of a picture.
        with suppress(Exception):
            data = self._as_in_the_workflow(plan, needs)
        for note in self.chart.notes:
            log.warning("Diff-VF: %s", note)
        log.info("Diff-VF: %s; %s.", self.chart.video(), self.chart.cost())
        if data and self.queued and self.queued.client:
            self._open(self.queued, data)

    def _as_in_the_workflow(self, plan: Plan, needs: Needs) -> dict[str, Any] | None:
        # A node that another node expanded into is not in the workflow.
        if not self.queued or self.queued.node not in self.queued.graph.prompt:
            return None
        dry = DryRun(self.queued.graph, self.queued.node)
        self.chart = advice.chart_for(dry, plan, needs)
        self.countdown.later, uncounted = dry_plan.later_work(dry)
        self.signatures = advice.signatures(dry)
        return self.chart.data(labels(dry, plan)) | {"uncounted_samplers": uncounted}

    def _open(self, queued: Queued, plan: dict[str, Any]) -> None:
        graph, resume = queued.graph, self.patcher.model_options[KEY].resume
        self.auditions = bool(resume and resume.audition_steps)
        self.filmstrip = Filmstrip.of(self.patcher, needed=self.auditions)
        self.address = {"workflow": queued.workflow, "sampler": queued.node}
        RUNNING[str(queued.client)] = self
        self._send(
            "plan",
            plan=plan,
            prompt=queued.prompt_id,
            nodes=graph.patches(queued.node),
            **self.signatures,
            seed={"value": str(self.seed), "input": graph.seed_input(queued.node)},
            auditions=self.auditions,
            previews=self.filmstrip is not None,
        )

    def referenced(self, done: float) -> None:
        self.countdown.restart(0)
        if self.address:
            self._send("reference", done=done)

    def progressed(self, step: Step, position: int, done: float | None) -> None:
        if done is None:
            if self.replays and not self.made:
                message = "Diff-VF: this run has saved steps, and goes on at step %d."
                log.info(message, step.index + 1)
            self.made += 1
        if not self.address:
            return
        clip = position - len(step.windows)
        self._send(
            "progress",
            step=step.index,
            call=position + 1,
            calls=len(step.calls),
            done=done,
            made=self.made,
            replays=self.replays,
            seconds=self.countdown.seconds_left(step, position, done),
            window=self.chart.bar(step, position),
            latents=step.clips[clip].latents if clip >= 0 else None,
        )

    def replayed(self, step: Step) -> None:
        self.replays += 1
        self.countdown.restart(step.index + 1)

    def stepped(self, index: int, video: Tensor) -> None:
        if self.filmstrip:
            self._send("filmstrip", step=index, **self.filmstrip(video))

    def recorded(self, folder: Path) -> None:
        if self.queued:
            graph, node = self.queued.graph, self.queued.node
            store.protect(folder, graph.signature(node, AUDITION) if node in graph.prompt else "")
            self.queued.when_it_ends(partial(_tidy, folder))

    def _send(self, event: str, **data: Any) -> None:
        assert self.queued
        self.latest[event] = {**self.address, **data}
        running_server().send_sync(f"diffvf.{event}", self.latest[event], self.queued.client)


def _tidy(folder: Path, events: set[str]) -> None:
    if "execution_success" in events:
        store.discard(folder)


def _discard_runs_saved_later() -> None:
    """A second try takes the sampler's result from ComfyUI's cache, and we hear nothing of it."""
    if unsaved := store.labelled():
        saved = {
            graph.signature(node, AUDITION) for graph in succeeded() for node in graph.samplers()
        }
        for folder in (own for own, label in unsaved.items() if label in saved):
            store.discard(folder)
