"""A ComfyUI folder in which every shipped workflow is valid, and how to run one at a tiny size."""

import copy
import json
import shutil
from pathlib import Path

import av
import numpy
import safetensors.torch
import torch
from PIL import Image

from lab import PACK, server

SUPPORT = Path(__file__).parent
WORKFLOWS = sorted((PACK / "workflows").glob("*.json"))
LAB_DEMO = PACK / "lab" / "workflows" / "Lab demo.json"
INPUT_FRAMES = 161
LOADERS = (
    *("UNETLoader", "CheckpointLoaderSimple", "VAELoader"),
    *("CLIPLoader", "DualCLIPLoader", "CLIPVisionLoader"),
)


def read(path):
    return json.loads(path.read_text("utf-8"))


def build(base):
    server.install(base)
    pack = shutil.copytree(SUPPORT, base / "custom_nodes" / "stand-ins")
    shutil.copy(SUPPORT / "stand_ins.py", pack / "__init__.py")
    # Only the files that a workflow offers to download, so that a missing link fails validation.
    for node in (node for path in WORKFLOWS for node in read(path)["nodes"]):
        for model in node["properties"].get("models", ()):
            (folder := base / "models" / model["directory"]).mkdir(exist_ok=True)
            safetensors.torch.save_file({"placeholder": torch.zeros(1)}, folder / model["name"])
    pictures = numpy.random.default_rng(0).integers(0, 255, (INPUT_FRAMES, 32, 32, 3), numpy.uint8)
    Image.fromarray(pictures[0]).save(base / "input" / "example.png")
    with av.open(base / "input" / "your_video.mp4", "w") as video:
        stream = video.add_stream("h264", rate=16, width=32, height=32)
        for picture in pictures:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        video.mux(stream.encode())


def shrunk(prompt):
    """The same length in frames, with tiny pictures and few steps."""
    prompt = copy.deepcopy(prompt)
    for node in prompt.values():
        for name, most in {"width": 64, "height": 64, "steps": 4}.items():
            if name in node["inputs"]:
                node["inputs"][name] = min(node["inputs"][name], most)
    return prompt


def with_stand_ins(prompt):
    def swapped(node):
        file = next(iter(node["inputs"].values()))
        return {"class_type": "Tiny" + node["class_type"], "inputs": {"file": file}}

    return {
        n: swapped(node) if node["class_type"] in LOADERS else node for n, node in prompt.items()
    }


def saved_frames(base, result):
    """The length of each video that a run saved."""
    files = [file for output in result.outputs.values() for file in output.get("images", ())]
    lengths = []
    for file in files:
        with av.open(base / "output" / file["subfolder"] / file["filename"]) as video:
            lengths.append(sum(1 for _ in video.decode(video=0)))
    return lengths
