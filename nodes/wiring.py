"""Losses that leave no trace in a node's inputs, so that only the workflow's wires show them."""

from collections.abc import Iterator
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import is_link

from ..engine.models.names import PICTURES_IN_THE_PROMPT


def _workflow(node: type[io.ComfyNode]) -> dict[str, Any]:
    """Empty where a node is called without the server."""
    return (node.hidden and node.hidden.prompt) or {}


def _links(entry: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((name, value) for name, value in entry["inputs"].items() if is_link(value))


def refuse_a_loaded_latent(node: type[io.ComfyNode]) -> None:
    workflow = _workflow(node)
    entry = workflow and workflow.get(node.hidden.unique_id)
    while entry and (link := dict(_links(entry)).get("samples")):
        entry = workflow.get(link[0])
    if entry and entry["class_type"] == "LoadLatent":
        raise ValueError(
            "Save Latent keeps no frame rate, frame count or sound. Set fps. If the latent was "
            "made from a file, connect its sound to audio too, and set frames to its length."
        )


def refuse_dropped_pictures(node: type[io.ComfyNode]) -> None:
    workflow = _workflow(node)
    used = [link for entry in workflow.values() for _, link in _links(entry)]
    for number, entry in workflow.items():
        prefixes = PICTURES_IN_THE_PROMPT.get(entry["class_type"], ())
        has_pictures = any(name.startswith(prefixes) for name, _ in _links(entry))
        if has_pictures and [number, 1] in used and [number, 0] not in used:
            raise ValueError(
                f"The pictures of {entry['class_type']} (#{number}) travel in its positive, which "
                "is not connected, so the model would never see them. Join it and this timeline "
                "with Conditioning (Combine)."
            )
