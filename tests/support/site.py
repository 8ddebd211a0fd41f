"""A ComfyUI folder in which every shipped workflow is valid, and how to run one at a tiny size."""

import copy
import json
import shutil
from fractions import Fraction
from pathlib import Path

import safetensors.torch
import torch
from PIL import Image

from lab import PACK, footage, server
from lab.toy.models import HILLS

SUPPORT = Path(__file__).parent
WORKFLOWS = sorted((PACK / "workflows").glob("*.json"))
RELEASED = sorted((SUPPORT.parent / "released").glob("*/*.json"))
LAB_WORKFLOWS = sorted((PACK / "lab" / "workflows").glob("*.json"))
LAB_DEMO = PACK / "lab" / "workflows" / "Lab demo.json"
INPUT_FRAMES = 161
SMALL = {"width": 64, "height": 64, "short_side": 64, "megapixels": 0.01, "steps": 4}
LOADERS = (
    *("UNETLoader", "CheckpointLoaderSimple", "VAELoader"),
    *("CLIPLoader", "DualCLIPLoader", "CLIPVisionLoader", "LTXAVTextEncoderLoader"),
    *("LTXVAudioVAELoader", "LatentUpscaleModelLoader"),
)


def read(path):
    return json.loads(path.read_text("utf-8"))


def workflow(name):
    return next(path for path in WORKFLOWS if path.stem.startswith(name))


def build(base):
    server.install(base)
    pack = shutil.copytree(SUPPORT, base / "custom_nodes" / "stand-ins")
    shutil.copy(SUPPORT / "stand_ins.py", pack / "__init__.py")
    shutil.copytree(PACK / "lab", pack / "lab")
    # Only the files that a workflow offers to download, so that a missing link fails validation.
    for node in (node for path in WORKFLOWS + RELEASED for node in read(path)["nodes"]):
        for model in node["properties"].get("models", ()):
            (folder := base / "models" / model["directory"]).mkdir(exist_ok=True)
            safetensors.torch.save_file({"placeholder": torch.zeros(1)}, folder / model["name"])
    Image.fromarray(footage.picture(0, 32, 32)).save(base / "input" / "example.png")
    footage.Footage(INPUT_FRAMES, 32, 32, Fraction(16)).write(base / "input" / "your_video.mp4")


def shrunk(prompt):
    """The same length in frames, with tiny pictures and few steps."""
    prompt = copy.deepcopy(prompt)
    for node in prompt.values():
        for name, most in SMALL.items():
            if isinstance(node["inputs"].get(name), int | float):
                node["inputs"][name] = min(node["inputs"][name], most)
    return prompt


def with_stand_ins(prompt):
    def swapped(node):
        inputs = node["inputs"]
        file = next(iter(inputs.values()))
        given = {"images": inputs["images"]} if "images" in inputs else {"file": file}
        return {"class_type": "Tiny" + node["class_type"], "inputs": given}

    heavy = (*LOADERS, "SAM3_VideoTrack")

    return {n: swapped(node) if node["class_type"] in heavy else node for n, node in prompt.items()}


def with_the_lab_model(prompt):
    """In the place of Wan 2.1, with every other setting as it is."""
    loaders = {
        "UNETLoader": ("UNETLoader", {"unet_name": HILLS.file.name, "weight_dtype": "default"}),
        "CLIPLoader": ("LabTextEncoder", {}),
        "VAELoader": ("LabVAE", {}),
    }
    prompt = copy.deepcopy(prompt)
    for node in prompt.values():
        if node["class_type"] in loaders:
            node["class_type"], node["inputs"] = loaders[node["class_type"]]
    return prompt
