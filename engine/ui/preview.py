"""The charts of a workflow that has not run yet, and the routes that serve the charts."""

import asyncio
from dataclasses import replace
from typing import Any

import torch
from aiohttp import web

from ..models.layout import Layout
from ..plan.errors import InputError
from ..run.executors.team import wants_cluster
from ..run.memory import Memory
from ..run.other_patches import refuse_context_windows
from ..run.prepare import layout_of, levels_of, prepare
from ..run.workers import cluster
from ..timeline.hand_over import SOURCE_SHOWS, Start, received
from . import advice, dry_latent
from .dry_model import Unknown
from .dry_run import DryRun
from .graph import PATCHES, Graph
from .labels import labels
from .report import RUNNING, log
from .server import running_prompts, running_server

ANY_SCHEDULE = [1.0, 0.5, 0.0]


def _layout(dry: DryRun) -> Layout:
    latent_format, length = dry.bare.model.latent_format, dry.latent.latent["samples"].shape[2]
    size = [side // latent_format.spacial_downscale_ratio for side in dry.latent.pixels or (0, 0)]
    channels = latent_format.latent_channels
    shape = (1, channels, length, *size) if dry.family.axis else (length, channels, *size)
    return layout_of(dry.model, [torch.Size(max(side, 1) for side in shape)], dry.conds)


def _redraws(dry: DryRun) -> bool:
    """Below full noise the latent must be a video, unless an earlier sampler has begun it."""
    for node in dry.graph.upstream(dry.node, dry_latent.INPUTS):
        if "latent_image" in dry.graph.inputs(node) and (own := DryRun(dry.graph, node)).adds_noise:
            return levels_of(own.model, own.sigmas())[0] < SOURCE_SHOWS
    return False


def _start(dry: DryRun, layout: Layout) -> Start:
    samples, mask = dry.latent.latent["samples"], dry.latent.latent.get("noise_mask")
    if not dry.family.axis:
        return Start(samples, samples, None)
    return received(Start(torch.ones(1), samples, mask), layout, first_level=1.0)


def _plan(dry: DryRun) -> dict[str, Any]:
    refuse_context_windows(dry.model.model_options)
    layout, conds = _layout(dry), {"positive": dry.conds}
    start = _start(dry, layout)
    try:
        sigmas, start = (
            dry.sigmas(),
            replace(start, redraws=_redraws(dry), continues=not dry.adds_noise),
        )
    except Unknown:
        sigmas = ANY_SCHEDULE
    plan = prepare(dry.model, layout, conds, sigmas, start).plan
    if wants_cluster(dry.model, plan) and not dry.graph.has_several_devices(dry.node):
        cluster.require_ray()
        cluster.address()
    weights, needs = dry.bare.weight_bytes, None
    if weights and dry.latent.pixels:
        needs = Memory(plan, layout).needs(dry.model.model, weights, {})
    data = advice.chart_for(dry, plan, needs).data(labels(dry, plan))
    return data | advice.WITHOUT_STEPS if sigmas is ANY_SCHEDULE else data


def _view(dry: DryRun) -> dict[str, Any]:
    try:
        by_name = {} if dry.bare.weight_bytes else {"assumed": dry.family.name}
        return {"plan": _plan(dry), **by_name}
    except Unknown as unknown:
        return {
            "message": f"The plan appears when the workflow runs. A preview cannot tell {unknown}."
        }
    except InputError as error:
        return {"error": advice.blamed(dry, error)}
    except ValueError as error:
        return {"error": str(error)}
    except Exception:  # the workflow may be only half wired
        log.debug("Diff-VF: no preview for node %s.", dry.node, exc_info=True)
        return {}


def previews(prompt: dict[str, Any]) -> list[dict[str, Any]]:
    """One view for each sampler, with the Diff-VF nodes that show it."""
    graph = Graph(prompt)
    ends = [node for node in graph.samplers() if graph.patches(node)]
    shown = {node for sampler in ends for node in graph.patches(sampler)}
    ends += [node for node in prompt if graph.kind(node) in PATCHES and node not in shown]
    return [
        {
            "sampler": node,
            "nodes": [node] if graph.kind(node) in PATCHES else graph.patches(node),
            **graph.signatures(node),
            **_view(DryRun(graph, node)),
        }
        for node in ends
    ]


async def _respond(request: web.Request) -> web.Response:
    try:
        views = await asyncio.to_thread(previews, await request.json())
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
