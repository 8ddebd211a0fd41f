"""The main rival: ComfyUI's Context Windows nodes, with their defaults scaled to a window."""

from typing import Any

from .client import Client

# By the start of the family's name. These count video frames; the general node counts latents.
DEDICATED = {"Wan": "WanContextWindowsManual", "LTX": "LTXVContextWindows"}
GENERAL = "ContextWindowsManual"
CHEAPEST: dict[str, Any] = {"context_schedule": "standard_static", "overlap_share": 1 / 4}
LOOPED: dict[str, Any] = {"context_schedule": "looped_uniform", "closed_loop": True}


def wan_inputs(
    window_frames: int, overlap_share: float = 30 / 81, **changes: Any
) -> dict[str, Any]:
    """Wan Context Windows' inputs that differ from its defaults, which are for 81 frames."""
    overlap = round(window_frames * overlap_share)
    return {"context_length": window_frames, "context_overlap": overlap, **changes}


def rival_node(
    client: Client, family: Any, window_frames: int, loop: bool = False
) -> tuple[str, dict[str, Any]]:
    """The node's id and every input but `model`, for a row of the pack's table of families."""
    node_id = next((DEDICATED[name] for name in DEDICATED if family.name.startswith(name)), GENERAL)
    inputs = client.defaults(node_id)
    length = family.timebase.latents(window_frames) if node_id == GENERAL else window_frames
    overlap = round(length * inputs["context_overlap"] / inputs["context_length"])
    inputs |= {"context_length": length, "context_overlap": overlap}
    if node_id == GENERAL:
        inputs["dim"] = family.axis
    if loop:
        inputs |= LOOPED
    return node_id, inputs
