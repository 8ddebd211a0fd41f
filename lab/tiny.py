"""ComfyUI's own model classes at a tiny size, with random weights."""

import json
from pathlib import Path
from typing import Any

import comfy.supported_models
import torch

CONFIGS = json.loads(Path(__file__).with_name("tiny_configs.json").read_text("utf-8"))


def unfilled(name: str, dtype: torch.dtype = torch.float32, **changes: Any) -> Any:
    """A BaseModel whose weights are not set yet."""
    entry = CONFIGS[name]
    kind = getattr(comfy.supported_models, entry["supported_model"])
    config = kind(entry["unet_config"] | changes)
    config.set_inference_dtype(dtype, None)
    return config.get_model({})
