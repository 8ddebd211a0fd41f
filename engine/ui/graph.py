"""Following the links of a workflow in ComfyUI's API format."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

import nodes
from comfy_execution.graph_utils import is_link

PATCHES = (
    *("DiffVFLongVideo", "DiffVFHybridNoiseInit", "DiffVFWeightedWindowSampler"),
    *("DiffVFTemporalExtendedSampler", "DiffVFLocalGlobalFuse", "DiffVFSkipResidualGuidance"),
    *("DiffVFResume", "DiffVFWorkers"),
)
PRIMITIVES = {
    f"Primitive{kind}" for kind in ("Int", "Float", "Boolean", "String", "StringMultiline")
}
MODEL_INPUTS = ("guider", "model")
SEEDS = ("seed", "noise_seed")
# Inputs that change between two runs of one video, of one prompt, and of one plan.
AUDITION = {"audition_steps", "video-preview"}
# These name a new file on each run, and none in the editor.
UPLOADS = {("RecordAudio", "audio"), ("WebcamCapture", "image"), ("Load3D", "image")}
RESEEDING = {*AUDITION, *SEEDS, *UPLOADS}
INCIDENTAL = {*RESEEDING, "text", "prompt"}  # wildcards make a new text each time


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
            if (source := self.source(node, names)) is None:
                return
            node = source

    def source(self, node: str, names: tuple[str, ...]) -> str | None:
        """The node behind the first of `names` that is linked."""
        return next((link[0] for name in names if is_link(link := self.input(node, name))), None)

    def ancestors(self, node: str, ignored: Collection[object] = INCIDENTAL) -> list[str]:
        """`node` and all that it depends on, nearest first."""
        found = [node]
        for own in found:
            links = (link for name, link in self.inputs(own).items() if name not in ignored)
            sources = (link[0] for link in links if is_link(link) and link[0] in self.prompt)
            found += [source for source in dict.fromkeys(sources) if source not in found]
        return found

    def downstream(self, node: str) -> list[str]:
        """All that depends on `node`, nearest first."""
        users: dict[str, list[str]] = {}
        for user in self.prompt:
            for link in filter(is_link, self.inputs(user).values()):
                users.setdefault(link[0], []).append(user)
        found = [node]
        for own in found:
            found += [user for user in dict.fromkeys(users.get(own, ())) if user not in found]
        return found[1:]

    def signature(self, node: str, ignored: Collection[object]) -> str:
        described = [
            (own, self.kind(own), name, float(value) if isinstance(value, int) else value)
            for own in sorted(self.ancestors(node, ignored))
            for name, value in sorted(self.inputs(own).items())
            if name not in ignored and (self.kind(own), name) not in ignored
        ]
        return hashlib.sha256(repr(described).encode()).hexdigest()[:16]

    def seed_input(self, sampler: str) -> tuple[str, str] | None:
        """The node and the input where the sampler's seed is typed."""
        for node in self.upstream(sampler, ("noise", *SEEDS)):
            for name in (*SEEDS, "value"):
                if isinstance(self.inputs(node).get(name), int):
                    return node, name
        return None

    def title(self, node: str) -> str:
        usual = nodes.NODE_DISPLAY_NAME_MAPPINGS.get(self.kind(node), self.kind(node))
        return f"{self.prompt[node].get('_meta', {}).get('title') or usual} #{node}"

    def patches(self, node: str) -> list[str]:
        """The Diff-VF nodes that the model of `node` has passed through, last first."""
        return [n for n in self.upstream(node, MODEL_INPUTS) if self.kind(n) in PATCHES]

    def has_several_devices(self, node: str) -> bool:
        return "MultiGPU_WorkUnits" in map(self.kind, self.upstream(node, MODEL_INPUTS))

    def samplers(self) -> list[str]:
        return [node for node in self.prompt if "latent_image" in self.inputs(node)]
