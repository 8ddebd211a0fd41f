"""Telling the user what a run will do, and how far it has come."""

import logging
import sys
from contextlib import suppress
from typing import Any

from comfy_execution.utils import get_executing_context

from ..method.plan import Plan, Step
from .chart import Chart
from .dry_run import DryRun
from .graph import Graph

log = logging.getLogger("Diff-VF")


def running_server() -> Any:
    """ComfyUI's server, or None where ComfyUI is used as a library."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


class Report:
    """Listens to one run."""

    def __init__(self) -> None:
        self.address: dict[str, Any] = {}  # the workflow and nodes that show the chart, if any do
        self.made = 0

    def planned(self, plan: Plan) -> None:
        self.chart = Chart(plan)
        for note in plan.notes:
            log.warning("Diff-VF: %s", note)
        log.info("Diff-VF: %s; %s.", self.chart.video(), self.chart.cost())
        server, context = running_server(), get_executing_context()
        if not (server and context and server.client_id):
            return
        for _, prompt_id, prompt, extra, *_ in server.prompt_queue.get_current_queue_volatile()[0]:
            # A node that another node expanded into is not in the workflow.
            if prompt_id == context.prompt_id and context.node_id in prompt:
                # Any graph may come here, and none may lose its run for the sake of a picture.
                with suppress(Exception):
                    self._show(Graph(prompt), context.node_id, extra)

    def _show(self, graph: Graph, sampler: str, extra: dict[str, Any]) -> None:
        workflow = extra.get("extra_pnginfo", {}).get("workflow", {}).get("id")
        plan = self.chart.data(DryRun(graph, sampler).prompts())
        self.address = {"workflow": workflow, "nodes": graph.patches(sampler)}
        self._send("plan", plan=plan)

    def answered(self, step: Step, position: int) -> None:
        self.made += 1
        self.progressed(step, position, None)

    def progressed(self, step: Step, position: int, done: float | None) -> None:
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
            window=self.chart.bar(step, position),
            latents=step.clips[clip].latents if clip >= 0 else None,
        )

    def _send(self, event: str, **data: Any) -> None:
        server = running_server()
        server.send_sync(f"diffvf.{event}", {**self.address, **data}, server.client_id)
