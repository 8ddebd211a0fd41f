"""Compares Context Windows with each Diff-VF preset, on your own ComfyUI and workflow."""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import comfy.cli_args
import requests

from ..client import Client, WorkflowError
from ..context_windows import rival_node
from . import video_files
from .table import RIVAL, Row, table
from .video_scores import PIXELS, Scorer
from .workflow import LONG_VIDEO, UsageError, Workflow

Nodes = dict[str, tuple[str, dict[str, Any]]]  # what stands in for each Long Video node
WARM_UP_PRESET = "fast"


def families() -> dict[str, Any]:
    """The pack's table of families, by the name that ComfyUI logs as it loads a model."""
    comfy.cli_args.args.cpu = True  # before the imports, or they take GPU memory from the server
    from .. import host

    models = host.engine("models.table")
    return {**models.FAMILIES, "BaseModel": models.UNET, "SDXL": models.UNET}


class Comparison:
    def __init__(self, client: Client, workflow: Workflow, out: Path, family: str | None) -> None:
        self.client, self.workflow, self.out, self.family = client, workflow, out, family
        installed = client.get("/object_info").json()
        workflow.require_nodes(installed)
        self.presets = installed[LONG_VIDEO]["input"]["required"]["preset"][1]["options"]
        self.scorer = Scorer()
        self.rows: list[Row] = []
        self.heading = ""

    def run(self, seeds: Sequence[int]) -> None:
        variants = self.warm_up(seeds[0])
        for seed in seeds:
            for variant, nodes in variants.items():
                if self.rows and self.rows[-1].seconds is None:
                    self.warm_up(seed)  # ComfyUI unloads every model when it runs out of memory
                self.measure(seed, variant, nodes)
            rows = [row for row in self.rows if row.seed == seed]
            if any(row.video for row in rows):
                videos = {row.label: row.video for row in rows}
                video_files.side_by_side(videos, self.out / f"seed-{seed}-side-by-side.mp4")

    def warm_up(self, seed: int) -> dict[str, Nodes]:
        """An untimed run, which loads the models and reveals their family and windows."""
        print("Warming up (not timed)", flush=True)
        own = {key: self.workflow.graph[key]["inputs"] for key in self.workflow.long_videos}
        nodes = {key: (LONG_VIDEO, own[key] | {"preset": WARM_UP_PRESET}) for key in own}
        graph = self.workflow.variant(seed, nodes)
        # These may be wired to other nodes, so only the server knows their values.
        probes = {
            (key, name): graph.add("PreviewAny", source=own[key].get(name, False))[0]
            for key in own
            for name in ("window_frames", "loop")
        }
        old_log = set(self.client.log())
        outputs = self.client.run(graph).outputs
        family = self.loaded_family([line[1] for line in self.client.log() if line not in old_log])
        values = {probe: outputs[node]["text"][0] for probe, node in probes.items()}

        # Context Windows goes last: if it takes the server down, the presets have already run.
        variants: dict[str, Nodes] = {name: {} for name in (*self.presets, RIVAL)}
        for key in own:
            window = int(values[key, "window_frames"]) or family.trained_frames
            loop = values[key, "loop"] == "True"
            for preset in self.presets:
                inputs = own[key] | {"preset": preset, "window_frames": window}
                variants[preset][key] = LONG_VIDEO, inputs
            variants[RIVAL][key] = rival_node(self.client, family, window, loop)
        self.heading = "".join(
            f"Node {key}: {family.name}. Context Windows is {node_id} with {inputs}.\n\n"
            for key, (node_id, inputs) in variants[RIVAL].items()
        )
        return variants

    def loaded_family(self, log: Sequence[str]) -> Any:
        known = families()
        loaded = re.findall(r"Requested to load (\w+)", "".join(log))
        # An image model that makes a start frame loads before the video model.
        name = self.family or next((name for name in reversed(loaded) if name in known), None)
        if name is None:
            raise UsageError(
                f"ComfyUI's log names no video model that Diff-VF lists (it names {loaded}). "
                f"Add --family with the closest of: {', '.join(known)}."
            )
        return known[name]

    def measure(self, seed: int, variant: str, nodes: Nodes) -> None:
        print(f"Seed {seed}: {variant}", flush=True)
        try:
            row = self.sample(seed, variant, nodes)
        except (WorkflowError, requests.RequestException) as error:
            row = Row(seed, variant, note=f"FAILED: {error}")
        self.rows.append(row)
        (self.out / "results.md").write_text(self.heading + table(self.rows), encoding="utf-8")

    def sample(self, seed: int, variant: str, nodes: Nodes) -> Row:
        workflow, video = self.workflow, self.out / f"seed-{seed}-{variant}.mp4"
        result = self.client.run(workflow.variant(seed, nodes))
        self.client.download(result.outputs[workflow.output]["images"][0], video)
        frames = list(video_files.read(video, PIXELS))
        if len(frames) < 2:
            raise UsageError("The workflow makes one frame. Make its latent longer than a window.")
        extra = {workflow.graph[key]["class_type"] for key in workflow.prepared - result.cached}
        note = f"The time includes {', '.join(sorted(extra))}." if extra else ""
        return Row(seed, variant, result.seconds, self.scorer(frames), video, note)


def compare(file: Path, url: str, seeds: Sequence[int], out: Path, family: str | None) -> None:
    workflow, client = Workflow(file), Client(url)
    if not client.is_up():
        raise UsageError(f"No ComfyUI answers at {url}. Start it, or give its address with --url.")
    if family and family not in families():
        raise UsageError(f"--family is {family}, and must be one of: {', '.join(families())}.")
    comparison = Comparison(client, workflow, out, family)
    out.mkdir(parents=True, exist_ok=True)
    try:
        comparison.run(list(dict.fromkeys(seeds)))
    finally:
        if comparison.rows:
            print(f"\n{comparison.heading}{table(comparison.rows)}\nSaved in {out.resolve()}")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("dev.py compare", description=__doc__)
    parser.add_argument("file", type=Path, help="a workflow in API format, with a Long Video node")
    parser.add_argument("--url", default="http://127.0.0.1:8188", help="default: %(default)s")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="default: 0")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("output", time.strftime("compare-%Y%m%d-%H%M%S")),
        help="the folder for the videos and the table; default: a new one in output/",
    )
    parser.add_argument("--family", help="the model's class, such as WAN21; default: from the log")
    options = parser.parse_args(arguments)
    try:
        compare(**vars(options))
    except (UsageError, WorkflowError) as error:
        sys.exit(str(error))
    except requests.RequestException as error:
        sys.exit(f"ComfyUI at {options.url} stopped answering: {error}")
