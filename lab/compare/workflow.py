"""A user's API-format workflow: checking it, and making the variants that are compared."""

import json
import uuid
from collections.abc import Collection, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from ..client import Graph

LONG_VIDEO = "DiffVFLongVideo"
# Nodes that save images as a video, with the name of their frame rate.
IMAGE_SAVERS = {
    **dict.fromkeys(("SaveWEBM", "SaveAnimatedWEBP", "SaveAnimatedPNG"), "fps"),
    "VHS_VideoCombine": "frame_rate",
}
SAVERS = ("SaveVideo", *IMAGE_SAVERS)


class UsageError(Exception):
    """Something that the user must correct; the message says how."""


def _read(path: Path) -> Graph:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}") from error
    nodes = content.values() if isinstance(content, dict) else [None]
    if not all(isinstance(node, dict) and {"class_type", "inputs"} <= set(node) for node in nodes):
        raise UsageError(
            f"{path} is not in API format. Open the workflow in ComfyUI and choose "
            "File > Export (API); Save and plain Export write the UI format."
        )
    return Graph(content)


def _sources(graph: Graph, node_id: str) -> set[str]:
    """The nodes that are wired to this one's inputs."""
    links = (value for value in graph[node_id]["inputs"].values() if isinstance(value, list))
    return {link[0] for link in links if link and str(link[0]) in graph}


def _ancestry(graph: Graph, node_id: str) -> set[str]:
    """This node and all that it depends on."""
    found, latest = set[str](), {node_id}
    while latest:
        found |= latest
        latest = {source for node in latest for source in _sources(graph, node)} - found
    return found


class Workflow:
    """The part of a workflow that leads to its video, which a Save Video node then saves."""

    def __init__(self, path: Path) -> None:
        whole = _read(path)
        long_videos = {key for key, node in whole.items() if node["class_type"] == LONG_VIDEO}
        if not long_videos:
            raise UsageError(
                f"{path} has no Long Video (Diff-VF) node. Put one between each model and its "
                "sampler, and export the workflow again."
            )
        savers = {key: _ancestry(whole, key) for key in whole if whole[key]["class_type"] in SAVERS}
        candidates = [key for key in savers if savers[key] & long_videos]
        if not candidates:
            raise UsageError(
                f"{path} has no video output after its Long Video node. End it with one of "
                f"{', '.join(SAVERS)}."
            )
        self.output = max(candidates, key=lambda key: len(savers[key]))
        self.graph = graph = Graph({key: whole[key] for key in whole if key in savers[self.output]})
        self.long_videos = sorted(long_videos & graph.keys())
        self._refuse_separate_nodes()
        self._save_as_mp4()
        self.timed = {key for key in graph if _ancestry(graph, key) & long_videos}
        sources = {source for key in self.timed for source in _sources(graph, key)}
        self.timed |= {key for key in sources if graph[key]["class_type"] == "RandomNoise"}
        self.prepared = sources - self.timed  # the same for every variant, and so left to the cache

    def _refuse_separate_nodes(self) -> None:
        for key, node in self.graph.items():
            kind = node["class_type"]
            if kind.startswith("DiffVF") and kind != LONG_VIDEO and "model" in node["inputs"]:
                raise UsageError(
                    f"Node {key} ({kind}) would change every preset and cannot run beside Context "
                    "Windows. Bypass it, and export the workflow again."
                )

    def _save_as_mp4(self) -> None:
        saver = self.graph[self.output]
        video = saver["inputs"].get("video")
        if rate := IMAGE_SAVERS.get(saver["class_type"]):
            images, fps = saver["inputs"].get("images"), saver["inputs"].get(rate)
            video = self.graph.add("CreateVideo", images=images, fps=fps)
        options = {"filename_prefix": "diffvf-compare/run", "format": "mp4", "codec": "auto"}
        self.graph[self.output] = {"class_type": "SaveVideo", "inputs": {"video": video, **options}}

    def require_nodes(self, installed: Collection[str]) -> None:
        if LONG_VIDEO not in installed:
            raise UsageError(
                "That ComfyUI does not have Diff-VF. Put this folder in its custom_nodes folder, "
                "and restart it."
            )
        if missing := {node["class_type"] for node in self.graph.values()} - set(installed):
            raise UsageError(f"That ComfyUI lacks these nodes: {', '.join(sorted(missing))}.")

    def variant(self, seed: int, replacements: Mapping[str, tuple[str, dict[str, Any]]]) -> Graph:
        """The workflow with a (node id, inputs) in place of each Long Video node."""
        graph = deepcopy(self.graph)
        for key, (class_type, inputs) in replacements.items():
            # ComfyUI ignores an unknown input but keys its cache on it, so the timed nodes run.
            common = {"model": graph[key]["inputs"].get("model"), "compare_run": uuid.uuid4().hex}
            graph[key] = {"class_type": class_type, "inputs": inputs | common}
        for key in self.timed:
            inputs = graph[key]["inputs"]
            inputs |= dict.fromkeys(inputs.keys() & {"seed", "noise_seed"}, seed)
        return graph
