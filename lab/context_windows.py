"""The main rival: ComfyUI's Context Windows nodes, with their defaults scaled to a window."""

from typing import Any

from .client import Client

WAN_NODE = "WanContextWindowsManual"
WAN_OVERLAP = 30 / 81  # its default overlap, as a share of its default length
# By the start of the family's name. These count video frames; the general node counts latents.
DEDICATED = {"Wan": WAN_NODE, "LTX": "LTXVContextWindows", "MiniMax": "MiniMaxH3ContextWindows"}
GENERAL = "ContextWindowsManual"
CHEAPEST: dict[str, Any] = {"context_schedule": "standard_static", "overlap_share": 1 / 4}
LOOPED: dict[str, Any] = {"context_schedule": "looped_uniform", "closed_loop": True}


def scaled(length: int, overlap_share: float = WAN_OVERLAP, **changes: Any) -> dict[str, Any]:
    """The inputs that differ from a node's defaults, for a window of `length` in its own unit."""
    return {"context_length": length, "context_overlap": round(length * overlap_share), **changes}


def rival_node(
    client: Client, family: Any, window_frames: int, loop: bool = False
) -> tuple[str, dict[str, Any]]:
    """The node's id and every input but `model`, for a row of the pack's table of families."""
    dedicated = (node for name, node in DEDICATED.items() if family.name.startswith(name))
    node_id = next(filter(client.has, dedicated), GENERAL)
    inputs = client.defaults(node_id)
    length = family.timebase.latents(window_frames) if node_id == GENERAL else window_frames
    inputs |= scaled(length, inputs["context_overlap"] / inputs["context_length"])
    if node_id == GENERAL:
        inputs["dim"] = family.axis
    if loop and LOOPED.keys() <= inputs.keys():  # MiniMax H3's has one schedule
        inputs |= LOOPED
    return node_id, inputs
