"""Queueing workflows on a ComfyUI server, over HTTP."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

Link = list[Any]  # [node id, output index]


class Graph(dict[str, dict[str, Any]]):
    """A workflow in ComfyUI's API format."""

    def add(self, class_type: str, **inputs: Any) -> Link:
        """Returns the new node's first output."""
        node_id = str(len(self) + 1)
        while node_id in self:
            node_id += "0"
        self[node_id] = {"class_type": class_type, "inputs": inputs}
        return [node_id, 0]


class WorkflowError(RuntimeError):
    """The server refused a workflow, or a node in it failed."""


@dataclass(frozen=True)
class Result:
    seconds: float  # as the server measured them
    outputs: dict[str, dict[str, Any]]  # by node id
    cached: frozenset[str]  # the nodes whose results the server already had


class Client:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.session = requests.Session()
        self.session.trust_env = False  # the server is the user's own, not behind their proxy

    def get(self, path: str, **query: str) -> requests.Response:
        response = self.session.get(self.url + path, params=query, timeout=60)
        response.raise_for_status()
        return response

    def post(self, path: str, body: Any) -> requests.Response:
        return self.session.post(self.url + path, json=body, timeout=60)

    def has(self, node_id: str) -> bool:
        return node_id in self.get(f"/object_info/{node_id}").json()

    def defaults(self, node_id: str) -> dict[str, Any]:
        """The default of each widget that a node requires."""
        required = self.get(f"/object_info/{node_id}").json()[node_id]["input"]["required"]
        return {name: own["default"] for name, (_, own) in required.items() if "default" in own}

    def is_up(self) -> bool:
        try:
            return self.get("/queue").ok
        except requests.RequestException:
            return False

    def queue(self, graph: dict[str, Any]) -> str:
        response = self.post("/prompt", {"prompt": graph})
        # The server also accepts a workflow in which only some outputs are valid.
        if not response.ok or response.json()["node_errors"]:
            raise WorkflowError(f"ComfyUI refused the workflow: {response.text}")
        return response.json()["prompt_id"]

    def wait(self, prompt_id: str) -> Result:
        while not (history := self.get(f"/history/{prompt_id}").json()):
            time.sleep(0.05)
        events = dict(history[prompt_id]["status"]["messages"])
        if error := events.get("execution_error"):
            raise WorkflowError(f"{error['node_type']} failed: {error['exception_message']}")
        if "execution_interrupted" in events:
            raise WorkflowError("The workflow was cancelled.")
        elapsed = events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]
        cached = frozenset(events["execution_cached"]["nodes"])
        return Result(elapsed / 1000, history[prompt_id]["outputs"], cached)

    def run(self, graph: dict[str, Any]) -> Result:
        return self.wait(self.queue(graph))

    def download(self, file: dict[str, str], path: Path) -> None:
        """Copies a file that a node lists in its outputs."""
        with self.session.get(self.url + "/view", params=file, stream=True, timeout=60) as response:
            response.raise_for_status()
            with path.open("wb") as copy:
                copy.writelines(response.iter_content(1 << 20))

    def log(self) -> list[tuple[str, str]]:
        """The server's latest log entries, as (time, text)."""
        return [(line["t"], line["m"]) for line in self.get("/internal/logs/raw").json()["entries"]]
