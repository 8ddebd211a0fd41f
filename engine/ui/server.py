"""ComfyUI's server, if there is one, and the workflow that it is running."""

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from comfy_execution.utils import get_executing_context

from .graph import Graph

POLL_SECONDS = 0.5
RECENT = 100


def running_server() -> Any:
    """None where ComfyUI is used as a library."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


def running_prompts() -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """By id, each workflow that is running now, with the extra data that it was queued with."""
    running, _ = running_server().prompt_queue.get_current_queue_volatile()
    return {prompt_id: (prompt, extra) for _, prompt_id, prompt, extra, *_ in running}


def succeeded() -> list[Graph]:
    """The latest workflows that have ended well."""
    entries = running_server().prompt_queue.get_history(max_items=RECENT).values()
    return [Graph(own["prompt"][2]) for own in entries if own["status"]["status_str"] == "success"]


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

    def when_it_ends(self, act: Callable[[set[str]], None]) -> None:
        """Calls `act` with the names of the workflow's events. ComfyUI has no hook for that."""
        queue = running_server().prompt_queue

        def wait() -> None:
            while self.prompt_id in running_prompts():
                time.sleep(POLL_SECONDS)
            for entry in queue.get_history(self.prompt_id).values():
                act({name for name, _ in entry["status"]["messages"]})

        threading.Thread(target=wait, daemon=True).start()
