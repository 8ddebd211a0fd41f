"""Not shipped: a small trained video model, and the demo and benchmarks that run on it."""

from pathlib import Path
from typing import Any

PACK = Path(__file__).parent.parent
MODEL_FILE = Path(__file__).with_name("lab_wan.safetensors")


def comfy_entrypoint() -> Any:
    """In `custom_nodes`, this folder adds the loaders of the lab's text encoder and VAE."""
    from .loaders import Extension

    return Extension()
