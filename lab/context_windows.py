"""The baseline: core's Context Windows node at its own defaults, scaled to a window."""

from typing import Any

from .client import Client

# By the start of the family's name. These count video frames; the general node counts latents.
DEDICATED = {"Wan": "WanContextWindowsManual", "LTX": "LTXVContextWindows"}
GENERAL = "ContextWindowsManual"


def core_node(
    client: Client, family: Any, window_frames: int, loop: bool = False
) -> tuple[str, dict[str, Any]]:
    """The node's id and every input but `model`, for a row of the pack's table of families."""
    node_id = next((DEDICATED[name] for name in DEDICATED if family.name.startswith(name)), GENERAL)
    schema = client.get(f"/object_info/{node_id}").json()[node_id]["input"]["required"]
    inputs = {name: options["default"] for name, (_, options) in schema.items() if name != "model"}
    length = family.timebase.latents(window_frames) if node_id == GENERAL else window_frames
    overlap = round(length * inputs["context_overlap"] / inputs["context_length"])
    inputs |= {"context_length": length, "context_overlap": overlap}
    if node_id == GENERAL:
        inputs["dim"] = family.axis
    if loop:
        inputs |= {"context_schedule": "looped_uniform", "closed_loop": True}
    return node_id, inputs
