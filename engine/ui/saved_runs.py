"""What the workflow knows of a saved run: its name, its seeds, and whether its video is saved."""

import asyncio
import logging
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

from aiohttp import web
from comfy_execution.graph_utils import is_link

from ..run.resume import store
from ..run.resume.fingerprint import fingerprint
from .graph import AUDITION, RESEEDING, SEEDS, UPLOADS, Graph
from .server import Queued, running_prompts, running_server, succeeded

POLL_SECONDS = 0.5
# They leave the model as it is, so either may be changed or bypassed before a run goes on.
NEUTRAL = ("DiffVFResume", "DiffVFWorkers")
UNNAMED = ("latent_image", "video-preview")  # a run is also named by the latent itself


def name_of(graph: Graph, sampler: str) -> str | None:
    """A digest of the nodes behind `sampler`, whatever their ids and titles."""

    def described(value: Any) -> object:
        if is_link(value):
            return output(*value)
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)

    @cache
    def output(node: str, socket: int) -> object:
        kind, inputs = graph.kind(node), graph.inputs(node)
        if kind in NEUTRAL:
            return described(inputs["model"])
        names = sorted(name for name in inputs.keys() - UNNAMED if (kind, name) not in UPLOADS)
        return fingerprint(kind, socket, [(name, described(inputs[name])) for name in names])

    # A node that another node expanded into is not in the workflow.
    return str(output(sampler, 0)) if sampler in graph.prompt else None


class SavedRun:
    """Keeps a description beside a run's steps, so that it can be offered after a restart."""

    def __init__(self, folder: Path, queued: Queued) -> None:
        self.folder, self.queued = folder, queued
        self.description: dict[str, Any] = {"prompt": queued.prompt_id}
        self.label = queued.prompt_id
        graph, node = queued.graph, queued.node
        if node in graph.prompt:
            self.label += f" {graph.signature(node, AUDITION)}"
            self.description["video"] = graph.signature(node, RESEEDING)
            self.description["seeds"] = _seeds(graph, node)

    def mention_interrupted_runs(self) -> None:
        """A seed changes after each run, unless it is set not to."""
        for other in store.descriptions().values():
            is_reseeded = other.get("seeds") != self.description.get("seeds")
            is_same_video = other.get("video") == self.description.get("video")
            if is_same_video and is_reseeded and not other.get("auditions"):
                logging.getLogger("Diff-VF").warning(
                    "Diff-VF: this workflow has an interrupted run with the seed %s. To go on with "
                    "it, cancel, and press Resume on Save and Resume, or set that seed.",
                    " and ".join(value for _, _, value in other["seeds"]),
                )

    def describe(self, **facts: object) -> None:
        store.describe(self.folder, self.description | facts)

    def keep_until_the_video_is_saved(self) -> None:
        """A second try takes the latent from ComfyUI's cache, so only the history tells of it."""
        store.protect(self.folder, self.label)

        def watch() -> None:
            latest = None
            while self.folder.exists():
                time.sleep(POLL_SECONDS)
                ended = list(running_server().prompt_queue.get_history(max_items=1))
                if ended != latest:
                    latest = ended
                    discard_saved()

        threading.Thread(target=watch, daemon=True).start()


def _seeds(graph: Graph, sampler: str) -> list[list[str]]:
    """The node, input and value of each seed behind `sampler`, with an earlier sampler's first."""
    seeded = (node for node in graph.ancestors(sampler, ()) if graph.inputs(node).keys() & SEEDS)
    typed = dict.fromkeys(filter(None, map(graph.seed_input, seeded)))
    return [[node, name, str(graph.inputs(node)[name])] for node, name in reversed(typed)]


def discard_saved() -> None:
    for folder, (label, since) in store.unsaved().items():
        for prompt_id, graph in succeeded(since).items():
            signatures = {graph.signature(node, AUDITION) for node in graph.samplers()}
            if {prompt_id, *signatures} & set(label.split()):
                store.discard(folder)


def _offers() -> list[dict[str, Any]]:
    discard_saved()
    running = running_prompts()
    shown = (run for run in store.descriptions().values() if "wording" in run)
    return [run for run in shown if run["prompt"] not in running]


async def offered(request: web.Request) -> web.Response:
    """The auditions and interrupted runs that are on the disk, oldest first."""
    return web.json_response(await asyncio.to_thread(_offers))
