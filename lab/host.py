"""ComfyUI in this process, with the pack loaded as a custom node and every node callable by id."""

import asyncio
import importlib.util
import inspect
import sys
from functools import cache
from typing import Any

import nodes
import torch

from . import PACK


@cache
def registry() -> dict[str, Any]:
    async def load() -> None:
        await nodes.init_public_apis()
        await nodes.init_builtin_extra_nodes()
        for node in await import_pack().comfy_entrypoint().get_node_list():
            nodes.NODE_CLASS_MAPPINGS[node.GET_SCHEMA().node_id] = node

    asyncio.run(load())
    return nodes.NODE_CLASS_MAPPINGS


def import_pack() -> Any:
    """As `diffvf`, whatever the checkout's folder is called."""
    if "diffvf" not in sys.modules:
        spec = importlib.util.spec_from_file_location("diffvf", PACK / "__init__.py")
        assert spec and spec.loader
        sys.modules["diffvf"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["diffvf"])
    return sys.modules["diffvf"]


def engine(module: str) -> Any:
    """One of the pack's modules, such as `plan.timebase`."""
    import_pack()
    return importlib.import_module(f"diffvf.engine.{module}")


def outputs(node_id: str, **inputs: Any) -> tuple[Any, ...]:
    """Runs a node as the server would, with each widget that is left out at its default."""
    node = registry()[node_id]
    for name, (kind, *options) in node.INPUT_TYPES().get("required", {}).items():
        choices = kind if isinstance(kind, list) else options and options[0].get("options")
        if options and "default" in options[0]:
            inputs.setdefault(name, options[0]["default"])
        elif choices:
            inputs.setdefault(name, choices[0])
    with torch.inference_mode():
        result = getattr(node(), node.FUNCTION)(**inputs)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    return result if isinstance(result, tuple) else result.result


def run(node_id: str, **inputs: Any) -> Any:
    """A node's first output."""
    return outputs(node_id, **inputs)[0]
