"""Not shipped: two small trained video models, and the demo and benchmarks that run on them."""

from pathlib import Path
from typing import Any

PACK = Path(__file__).parent.parent


def comfy_entrypoint() -> Any:
    """In `custom_nodes`, this folder adds the loaders of the lab's text encoder and VAE."""
    from .toy.loaders import Extension

    return Extension()
