"""The charts of a workflow that has not run yet, and the route that serves them."""

import asyncio
from typing import Any

import torch
from aiohttp import web

from ..editing.hand_over import SOURCE_SHOWS, Start
from ..models.layout import Layout
from ..sampling.prepare import keyframes_of, levels_of, prepare
from .chart import Chart
from .dry_run import DryRun
from .graph import PATCHES, Graph
from .report import log, running_server


def _chart(dry: DryRun) -> Chart:
    family = dry.family
    shape: Any = (1, 1, family.timebase.latents(dry.frames), 1, 1)
    layout = Layout(family, (shape,), 0, (), dry.conds[0].get("frame_rate"))
    sigmas = dry.sigmas()
    # Below full noise the latent must be a video, unless an earlier sampler has begun it.
    redraws = levels_of(dry.model, sigmas)[0] < SOURCE_SHOWS and dry.adds_noise
    start = Start(torch.empty(0), torch.empty(0), None, redraws=redraws)
    return Chart(
        prepare(
            dry.model,
            layout,
            {"positive": dry.conds},
            sigmas,
            start,
            keyframes_of(dry.conds, start, layout),
        )
    )


def _view(dry: DryRun) -> dict[str, Any]:
    try:
        return {"plan": _chart(dry).data(dry.prompts()), "assumed": dry.assumed}
    except ValueError as error:
        return {"error": str(error), "assumed": dry.assumed}
    except Exception:
        # The workflow may be half wired, or take a value from a node that has to run first.
        log.debug("Diff-VF: no preview for node %s.", dry.node, exc_info=True)
        return {}


def previews(prompt: dict[str, Any]) -> list[dict[str, Any]]:
    """One view for each sampler, with the Diff-VF nodes that show it."""
    graph, views, shown = Graph(prompt), [], set[str]()
    patches = [node for node in prompt if graph.kind(node) in PATCHES]
    # Nodes that lead to no sampler show the plan of the longest chain that they are in.
    for node in graph.samplers() + sorted(patches, key=lambda n: -len(graph.patches(n))):
        if own := [n for n in graph.patches(node) if n not in shown]:
            shown.update(own)
            views.append({"nodes": own, **_view(DryRun(graph, node))})
    return views


async def _respond(request: web.Request) -> web.Response:
    try:
        views = await asyncio.to_thread(previews, await request.json())
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise web.HTTPBadRequest(text="Send a workflow in ComfyUI's API format.") from None
    return web.json_response(views)


def add_route() -> None:
    if server := running_server():
        server.routes.post("/diffvf/preview")(_respond)
