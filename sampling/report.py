"""Telling the user what a run will do, and how far it has come."""

import logging
import sys
from contextlib import suppress
from typing import Any

from comfy_execution.utils import get_executing_context

from ..core.plan import Call
from .chart import Chart
from .dry_run import DryRun
from .graph import Graph
from .layout import Layout
from .plan import Plan

log = logging.getLogger("Diff-VF")


def running_server() -> Any:
    """ComfyUI's server, or None where ComfyUI is used as a library."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


class Report:
    def __init__(self, plan: Plan, layout: Layout) -> None:
        self.plan, self.layout = plan, layout
        self.chart = Chart(plan, layout.family, layout.fps)
        self.address: dict[str, Any] = {}  # the workflow and nodes that show the chart, if any do
        self.made = 0
        self.in_step = 0

    def announce(self) -> None:
        for note in self.plan.notes:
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

    def finished(self, call: Call, level: float) -> None:
        """The model has answered one call of the step at `level`."""
        if not self.address:
            return
        calls = self.plan.calls(level)
        self.made, self.in_step = self.made + 1, self.in_step + 1
        self._send(
            "progress",
            step=self.plan.step(level),
            call=self.in_step,
            calls=len(calls),
            made=self.made,
            window=self.chart.bar(call, level),
            latents=call.latents,
        )
        if self.in_step >= len(calls):
            self.in_step = 0

    def _send(self, event: str, **data: Any) -> None:
        server = running_server()
        server.send_sync(f"diffvf.{event}", {**self.address, **data}, server.client_id)
