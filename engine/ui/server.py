"""ComfyUI's server, if there is one, and the workflow that it is running."""

import sys
from dataclasses import dataclass
from typing import Any, Self

from comfy_execution.utils import get_executing_context

from .graph import Graph

RECENT = 100


def running_server() -> Any:
    """None where ComfyUI is used as a library."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


def running_prompts() -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """By id, each workflow that is running now, with the extra data that it was queued with."""
    running, _ = running_server().prompt_queue.get_current_queue_volatile()
    return {prompt_id: (prompt, extra) for _, prompt_id, prompt, extra, *_ in running}


def succeeded(since: float) -> dict[str, Graph]:
    """By id, the workflows that have ended well after a time."""
    found = {}
    for prompt_id, entry in running_server().prompt_queue.get_history(max_items=RECENT).items():
        events = dict(entry["status"]["messages"])
        if events.get("execution_success", {}).get("timestamp", 0) >= int(1000 * since):
            found[prompt_id] = Graph(entry["prompt"][2])
    return found


@dataclass(frozen=True)
class Queued:
    prompt_id: str
    graph: Graph
    node: str  # the one that is running
    workflow: str | None  # its id in the editor
    client: str | None

    @classmethod
    def now(cls) -> Self | None:
        server, context = running_server(), get_executing_context()
        if not (server and context and (found := running_prompts().get(context.prompt_id))):
            return None
        prompt, extra = found
        workflow = (extra.get("extra_pnginfo") or {}).get("workflow", {}).get("id")
        return cls(context.prompt_id, Graph(prompt), context.node_id, workflow, server.client_id)
