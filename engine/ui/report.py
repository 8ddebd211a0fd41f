"""Telling the user what a run will do, how far it has come, and how its video looks so far."""

import logging
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from ..plan.plan import Plan, Step
from ..run.memory import Needs
from ..run.prepare import KEY
from . import advice, dry_plan, saved_runs
from .chart import Chart
from .countdown import Countdown
from .dry_run import DryRun
from .filmstrip import Filmstrip
from .labels import labels
from .server import Queued, running_server

log = logging.getLogger("Diff-VF")
# For a page that loads in the middle of a run. Each entry ends with its run.
RUNNING: weakref.WeakValueDictionary[str, Report] = weakref.WeakValueDictionary()


class Report:
    """Listens to one run."""

    def __init__(self, patcher: Any) -> None:
        self.patcher, self.queued = patcher, Queued.now()
        self.address: dict[str, Any] = {}  # of the charts that show the run, if any do
        self.latest: dict[str, Any] = {}  # event of each kind
        self.filmstrip: Filmstrip | None = None
        self.made = self.replays = 0
        self.saved: saved_runs.SavedRun | None = None
        resume = patcher.model_options[KEY].resume
        self.auditions = bool(resume and resume.audition_steps)

    def workflow(self) -> str | None:
        return saved_runs.name_of(self.queued.graph, self.queued.node) if self.queued else None

    def recording(self, folder: Path) -> None:
        if self.queued:
            saved_runs.discard_saved()
            self.saved = saved_runs.SavedRun(folder, self.queued)
            if not self.auditions:
                self.saved.mention_interrupted_runs()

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
        graph = queued.graph
        self.filmstrip = Filmstrip.of(self.patcher, needed=self.auditions)
        self.address = {"workflow": queued.workflow, "sampler": queued.node}
        RUNNING[str(queued.client)] = self
        self._send(
            "plan",
            plan=plan,
            prompt=queued.prompt_id,
            nodes=graph.patches(queued.node),
            **self.signatures,
            auditions=self.auditions,
            previews=self.filmstrip is not None,
        )

    def referenced(self, done: float) -> None:
        self.countdown.restart(0)
        self._describe(0)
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
        self._describe(index + 1)

    def recorded(self) -> None:
        if self.saved:
            self.saved.keep_until_the_video_is_saved()

    def _describe(self, steps_done: int) -> None:
        """With all that a row on Save and Resume shows, if there is a chart."""
        if not self.saved:
            return
        shown = {}
        if opening := self.latest.get("plan"):
            shown = {
                "wording": opening["wording"],
                "plan": {key: opening["plan"][key] for key in ("edges", "fps")},
                "filmstrip": self.latest.get("filmstrip"),
            }
        self.saved.describe(auditions=self.auditions, steps=steps_done, **shown)

    def _send(self, event: str, **data: Any) -> None:
        assert self.queued
        self.latest[event] = {**self.address, **data}
        running_server().send_sync(f"diffvf.{event}", self.latest[event], self.queued.client)
