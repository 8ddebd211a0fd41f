"""What a sampler will be given, found by running only nodes that need no weights."""

import re
from functools import cache, cached_property
from typing import Any

import comfy.samplers
import comfy.supported_models
import nodes
import torch
from comfy.model_patcher import ModelPatcher
from comfy_execution.graph_utils import is_link

from ..editing.spans import span_of
from ..method.timeline import Span
from ..models import names
from ..models.family import Cond, Family
from ..models.table import family_of
from .graph import MODEL_INPUTS, PATCHES, Graph

MODEL_NODES = (*PATCHES, "ModelSamplingSD3")
PROMPT_NODES = (
    "DiffVFPromptSpan",
    "DiffVFPromptTimeline",
    "ConditioningCombine",
    *names.PROMPT_NODES,
)
SCHEDULE_NODES = (
    *("BasicScheduler", "BetaSamplingScheduler", *names.SCHEDULE_NODES),
    *("ManualSigmas", "SplitSigmas", "SplitSigmasDenoise"),
)
PROMPT_INPUTS = ("guider", "positive", "conditioning")
LATENT_INPUTS = ("latent_image", "video_latent", "latent", "samples", "pixels", "image")
ASSUMED_CLIPS, ASSUMED_STEPS = 3, 20


class Unknown(Exception):
    """Only a real run can tell."""


class _Words:
    """A text encoder whose embedding is the text."""

    def tokenize(self, text: str) -> str:
        return text

    def encode_from_tokens_scheduled(self, text: str) -> list[Any]:
        return [[text, {}]]


@cache  # ComfyUI logs a line for every model that it builds
def _without_network(name: str) -> Any:
    config = getattr(comfy.supported_models, name)({"disable_unet_model_creation": True})
    model = config.get_model({})
    model.diffusion_model = torch.nn.Identity()
    return model


class DryRun:
    """For a sampler, or for a Diff-VF node that leads to none. Guesses go in `assumed`."""

    def __init__(self, graph: Graph, node: str) -> None:
        self.graph, self.node = graph, node
        self.assumed: list[str] = []

    @cached_property
    def model(self) -> Any:
        """ComfyUI's own model without its network, patched by the real nodes."""
        chain = list(self.graph.upstream(self.node, MODEL_INPUTS))
        files = " ".join(v for v in self.graph.inputs(chain[-1]).values() if isinstance(v, str))
        named = [
            name for pattern, name in names.FILE_NAMES.items() if re.search(pattern, files.lower())
        ]
        bare = _without_network(named[0] if named else names.USUAL_MODEL)
        self.assumed.append(f"{family_of(bare).name}{' (by the file name)' * bool(named)}")
        model = ModelPatcher(bare, torch.device("cpu"), torch.device("cpu"))
        for node in reversed(chain):
            if self.graph.kind(node) in MODEL_NODES:
                model = self._run(node, model=model, source={"samples": torch.empty(0)})[0]
        return model

    @property
    def family(self) -> Family:
        return family_of(self.model.model)

    @cached_property
    def frames(self) -> int:
        family = self.family
        for node in self.graph.upstream(self.node, LATENT_INPUTS):
            if self.graph.kind(node) == "DiffVFKeepRanges":
                self.assumed.append("nothing kept")
            length = self.graph.input(node, "length") or self.graph.input(node, "length_frames")
            if length and isinstance(length, int):
                return length
            if length:
                break
        latents = family.timebase.latents(ASSUMED_CLIPS * (family.trained_frames or 0))
        self.assumed.append(f"{family.timebase.frames(latents)} frames")
        return family.timebase.frames(latents)

    @property
    def adds_noise(self) -> bool:
        sources = map(self.graph.kind, self.graph.upstream(self.node, ("noise",)))
        switch = self.graph.input(self.node, "add_noise")
        return switch not in ("disable", False) and "DisableNoise" not in sources

    def sigmas(self) -> list[float]:
        try:
            if "sigmas" in self.graph.inputs(self.node):
                return self._value(self.node, "sigmas").tolist()
            widgets = ("steps", "sampler_name", "scheduler", "denoise")
            steps, *rest = (self._value(self.node, name) for name in widgets)
            first, last = (self._value(self.node, n) for n in ("start_at_step", "end_at_step"))
            if steps is None:
                raise Unknown
        except Unknown:
            steps, rest, first, last = ASSUMED_STEPS, ["euler", "simple"], None, None
            self.assumed.append(f"{steps} steps")
        sigmas = comfy.samplers.KSampler(self.model, steps, "cpu", *rest).sigmas.tolist()
        return sigmas[first : None if last is None else last + 1]

    @cached_property
    def conds(self) -> list[Cond]:
        """The positive prompts as a guider holds them, with `text` for the embedding."""
        entries = self._prompts(self.node)
        return [{"model_conds": {}, **extras, "text": text} for text, extras in entries]

    def prompts(self) -> dict[Span, str]:
        """The text of each span, or nothing if one of them has to be computed."""
        try:
            return {span: cond["text"] for cond in self.conds if (span := span_of(cond))}
        except Unknown:
            return {}

    def _prompts(self, start: str) -> list[Any]:
        for node in self.graph.upstream(start, PROMPT_INPUTS):
            kind, inputs = self.graph.kind(node), self.graph.inputs(node)
            if kind == "CLIPTextEncode":
                text = self.graph.input(node, "text")
                return [[text if isinstance(text, str) else "", {}]]
            if kind in PROMPT_NODES:
                links = {
                    n: self.graph.input(node, n) for n in inputs if n.startswith(PROMPT_INPUTS)
                }
                given = {name: self._prompts(link[0]) for name, link in links.items()}
                # A prefix is the same on every line, and would hide how the lines differ.
                return self._run(node, **given, negative=[], clip=_Words(), prefix="")[0]
        return [["", {}]]

    def _value(self, node: str, name: str) -> Any:
        value = self.graph.input(node, name)
        if not is_link(value):
            return value
        source, output = value
        if pixels := names.PIXELS_PER_LATENT.get(self.graph.kind(source)):
            # A scheduler reads the shape. A real latent of that size could fill the memory.
            frames, *size = (self._value(source, n) for n in ("length", "height", "width"))
            shape = (self.family.timebase.latents(frames), *(side // pixels for side in size))
            return {"samples": torch.empty(1, 1, *shape, device="meta")}
        if self.graph.kind(source) not in SCHEDULE_NODES:
            raise Unknown
        return self._run(source, model=self._model_at(source))[output]

    def _model_at(self, node: str) -> Any:
        return DryRun(self.graph, node).model if "model" in self.graph.inputs(node) else None

    def _run(self, node: str, **given: Any) -> Any:
        """Runs the real node, with those of `given` that it takes in place of its own inputs."""
        definition = nodes.NODE_CLASS_MAPPINGS[self.graph.kind(node)]
        declared = definition.INPUT_TYPES()
        taken = {**declared["required"], **declared.get("optional", {})}
        inputs = {name: value for name, value in given.items() if name in taken}
        for name in self.graph.inputs(node).keys() & taken.keys() - given.keys():
            inputs[name] = self._value(node, name)
        return getattr(definition(), definition.FUNCTION)(**inputs)
