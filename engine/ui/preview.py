"""The charts of a workflow that has not run yet, and the routes that serve the charts."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web

from ..plan.errors import InputError
from ..run.executors.team import wants_cluster
from ..run.memory import Memory
from ..run.workers import cluster
from . import advice
from .dry_model import Unknown
from .dry_plan import layout_for, plan_for
from .dry_run import DryRun, Stopped
from .graph import PATCHES, Graph
from .labels import labels
from .report import RUNNING, log
from .saved_runs import offered
from .server import running_prompts, running_server

LATER = "The plan appears when the workflow runs."
MOST_SECONDS = 10  # of a core's time, for one workflow


def _plan(dry: DryRun) -> dict[str, Any]:
    plan, has_steps = plan_for(dry)
    if wants_cluster(dry.model, plan) and not dry.graph.has_several_devices(dry.node):
        cluster.require_ray()
        cluster.address()
    weights, needs = dry.bare.weight_bytes, None
    if weights and dry.latent.pixels:
        needs = Memory(plan, layout_for(dry)).needs(dry.model.model, weights, {})
    data = advice.chart_for(dry, plan, needs).data(labels(dry, plan))
    return data if has_steps else data | advice.WITHOUT_STEPS


def _view(dry: DryRun) -> dict[str, Any]:
    view: dict[str, Any] = {}
    try:
        view |= advice.signatures(dry)
        if not dry.bare.weight_bytes:
            view["assumed"] = dry.family.name
        view["plan"] = _plan(dry)
    except Unknown as unknown:
        view["message"] = f"{LATER} A preview cannot tell {unknown}."
    except Stopped:
        view["message"] = f"{LATER} A preview would take over {MOST_SECONDS} s."
    except InputError as error:
        view["error"] = advice.blamed(dry, error)
    except ValueError as error:
        view["error"] = str(error)
    except Exception:  # the workflow may be only half wired
        log.debug("Diff-VF: no preview for node %s.", dry.node, exc_info=True)
    return view


def previews(
    prompt: dict[str, Any], is_gone: Callable[[], bool] = lambda: False
) -> list[dict[str, Any]]:
    """One view for each sampler, with the Diff-VF nodes that show it."""
    graph, deadline = Graph(prompt), time.thread_time() + MOST_SECONDS
    dry = DryRun(graph, "", lambda: is_gone() or time.thread_time() > deadline)
    ends = [node for node in graph.samplers() if graph.patches(node)]
    shown = {node for sampler in ends for node in graph.patches(sampler)}
    ends += [node for node in prompt if graph.kind(node) in PATCHES and node not in shown]
    return [
        {
            "sampler": node,
            "nodes": [node] if graph.kind(node) in PATCHES else graph.patches(node),
            **_view(dry.of(node)),
        }
        for node in ends
    ]


async def _respond(request: web.Request) -> web.Response:
    try:
        views = await asyncio.to_thread(
            previews, await request.json(), lambda: not request.transport
        )
    except AttributeError, LookupError, RecursionError, TypeError, ValueError:
        raise web.HTTPBadRequest(text="Send a workflow in ComfyUI's API format.") from None
    return web.json_response(views)


async def _catch_up(request: web.Request) -> web.Response:
    """The latest events of this client's run, if that is still going."""
    report = RUNNING.get(request.query.get("clientId", ""))
    is_running = report and report.queued and report.queued.prompt_id in running_prompts()
    return web.json_response(dict(report.latest) if report and is_running else {})


def add_routes() -> None:
    if server := running_server():
        server.routes.post("/diffvf/preview")(_respond)
        server.routes.get("/diffvf/run")(_catch_up)
        server.routes.get("/diffvf/saved")(offered)
