"""Runs one of the lab's commands. dev.py starts it, with COMFYUI_PATH set."""

import importlib
import os
import sys
from pathlib import Path

# ComfyUI goes first, so that `nodes` is its module and not the pack's folder.
sys.path[:1] = [os.environ["COMFYUI_PATH"], str(Path(__file__).parent.parent)]

import comfy.cli_args
import torch

# ComfyUI picks its device and its attention when the rest of it is first imported.
comfy.cli_args.args.cpu = not torch.cuda.is_available()
comfy.cli_args.args.fp32_unet = True  # so that the lab models score alike on any device
comfy.cli_args.args.use_pytorch_cross_attention = True
modules = {"train": "toy.train", "compare": "compare.comparison"}
importlib.import_module(f"lab.{modules.get(sys.argv[1], sys.argv[1])}").main(sys.argv[2:])
