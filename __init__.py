"""Diff-VF for ComfyUI: long videos from short-video models, with no training."""

from typing import Any

WEB_DIRECTORY = "./js"


def comfy_entrypoint() -> Any:
    # Imported late, so that `engine.paper` can be used without ComfyUI.
    from .nodes import Extension

    return Extension()
