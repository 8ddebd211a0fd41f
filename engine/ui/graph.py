"""Following the links of a workflow in ComfyUI's API format."""

from collections.abc import Iterator
from typing import Any

from comfy_execution.graph_utils import is_link

PATCHES = (
    *("DiffVFLongVideo", "DiffVFHybridNoiseInit", "DiffVFWeightedWindowSampler"),
    *("DiffVFTemporalExtendedSampler", "DiffVFLocalGlobalFuse", "DiffVFSkipResidualGuidance"),
)
PRIMITIVES = {
    f"Primitive{kind}" for kind in ("Int", "Float", "Boolean", "String", "StringMultiline")
}
MODEL_INPUTS = ("guider", "model")


class Graph:
    def __init__(self, prompt: dict[str, Any]) -> None:
        self.prompt = prompt

    def kind(self, node: str) -> str:
        return self.prompt[node]["class_type"]

    def inputs(self, node: str) -> dict[str, Any]:
        return self.prompt[node]["inputs"]

    def input(self, node: str, name: str) -> Any:
        """A widget's value, or a link. Primitives and switches are looked through."""
        value: Any = self.inputs(node).get(name)
        if not is_link(value):
            return value
        if value[0] not in self.prompt:
            return None
        if self.kind(value[0]) in PRIMITIVES:
            return self.input(value[0], "value")
        if self.kind(value[0]) == "ComfySwitchNode":
            switch = self.input(value[0], "switch")
            return self.input(value[0], "on_true" if switch else "on_false")
        return value

    def upstream(self, node: str, names: tuple[str, ...]) -> Iterator[str]:
        """`node`, then the node behind the first of `names` that is linked, and so on."""
        for _ in self.prompt:  # bounded, since a workflow that is being edited may hold a cycle
            yield node
            links = [link for name in names if is_link(link := self.input(node, name))]
            if not links:
                return
            node = links[0][0]

    def patches(self, node: str) -> list[str]:
        """The Diff-VF nodes that the model of `node` has passed through, last first."""
        return [n for n in self.upstream(node, MODEL_INPUTS) if self.kind(n) in PATCHES]

    def samplers(self) -> list[str]:
        return [node for node in self.prompt if "latent_image" in self.inputs(node)]
