"""What a sampler will be given, found by running only nodes that need no weights."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import comfy.samplers
import nodes
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import CurrentNodeContext

from ..models import names
from ..models.family import Cond, Family
from ..models.table import FAMILIES, family_of
from ..plan.errors import InputError, Origin
from ..run.other_patches import SPARSE_ATTENTION
from .dry_latent import DryLatent, frames_of_file, latent_from, rate_of_file
from .dry_model import BareModel, Unknown, bare_model
from .graph import MODEL_INPUTS, PATCHES, Graph

MODEL_NODES = (*PATCHES, "ModelSamplingSD3", *names.CONTEXT_WINDOWS)
PROMPT_NODES = (
    *("DiffVFPromptSpan", "DiffVFPromptTimeline", "DiffVFKeyframe", "ConditioningCombine"),
    *names.PROMPT_NODES,
)
VALUE_NODES = (
    *("BasicScheduler", "BetaSamplingScheduler", *names.SCHEDULE_NODES),
    *("ManualSigmas", "SplitSigmas", "SplitSigmasDenoise", "ComfyMathExpression"),
    *("KSamplerSelect", "SamplerEulerAncestral", "SamplerDPMPP_SDE", "SamplerDPMPP_2M_SDE"),
)
MOST_STEPS = 1000  # planning takes their square
MOST_PROMPTS = 20_000  # each Conditioning (Combine) can double them
FRAME_COUNT = FRAME_RATE = 2  # among the outputs of Get Image Size and Get Video Components
PROMPT_INPUTS = ("guider", "positive", "conditioning")
# What a prompt node gets in the place of each input that has no bearing on the plan.
STAND_INS = {"negative": [], "image": [None], "prefix": ""} | dict.fromkeys(
    ("vae", "latent", "pictures", "clip_vision_output")
)


class Stopped(Exception):
    """The client has gone, or the time is up."""


class _Words:
    """A text encoder whose embedding is the text."""

    def tokenize(self, text: str) -> str:
        return text

    def encode_from_tokens_scheduled(self, text: str) -> list[Any]:
        return [[text, {}]]


@dataclass
class DryRun:
    """For a sampler, or for a Diff-VF node that leads to none."""

    graph: Graph
    node: str
    must_stop: Callable[[], bool] = lambda: False
    outputs: dict[str, Any] = field(default_factory=dict)  # by node, so that each runs once

    def of(self, node: str) -> Self:
        return replace(self, node=node)

    @cached_property
    def bare(self) -> BareModel:
        *_, loader = self.graph.upstream(self.node, MODEL_INPUTS)
        values = (self.graph.input(loader, name) for name in self.graph.inputs(loader))
        bare = bare_model(value for value in values if isinstance(value, str))
        makes_pictures = bare.model.latent_format.latent_dimensions == 2
        if makes_pictures and type(bare.model).__name__ not in FAMILIES:
            raise Unknown("whether the model has motion layers")
        return bare

    @cached_property
    def model(self) -> Any:
        """ComfyUI's own model without its network, patched by the real nodes."""
        model = ModelPatcher(self.bare.model, torch.device("cpu"), torch.device("cpu"))
        for node in reversed(list(self.graph.upstream(self.node, MODEL_INPUTS))):
            if self.graph.kind(node) in MODEL_NODES:
                model = self.run(node, model=model, source={"samples": torch.empty(0)})[0]
            elif self.graph.kind(node) == "BlockSparseAttention":  # the node needs the network
                model.add_callback_with_key(CallbacksMP.ON_PREPARE_STATE, SPARSE_ATTENTION, id)
        return model

    @property
    def family(self) -> Family:
        return family_of(self.bare.model)

    @cached_property
    def latent(self) -> DryLatent:
        source = self.graph.source(self.node, ("latent_image",))
        if source is None:
            raise Unknown("the length, until a sampler and its latent are connected")
        return latent_from(self, source)

    @property
    def adds_noise(self) -> bool:
        sources = map(self.graph.kind, self.graph.upstream(self.node, ("noise",)))
        switch = self.graph.input(self.node, "add_noise")
        return switch not in ("disable", False) and "DisableNoise" not in sources

    def sigmas(self) -> list[float]:
        if "sigmas" in self.graph.inputs(self.node):
            return self.value(self.node, "sigmas").tolist()
        widgets = ("steps", "sampler_name", "scheduler", "denoise")
        steps, *rest = (self.value(self.node, name) for name in widgets)
        first, last = (self.value(self.node, name) for name in ("start_at_step", "end_at_step"))
        if steps is None:
            raise Unknown("the steps")
        sigmas = comfy.samplers.KSampler(self.model, steps, "cpu", *rest).sigmas.tolist()
        return sigmas[first : None if last is None else last + 1]

    def sampler(self) -> comfy.samplers.Sampler | None:
        if name := self.known(self.node, "sampler_name"):
            return comfy.samplers.sampler_object(name)
        return self.known(self.node, "sampler")

    @cached_property
    def conds(self) -> list[Cond]:
        """The positive prompts as a guider holds them, with the text for the embedding."""
        entries = self._prompts(self.node)
        return [{"model_conds": {}, **extras, "cross_attn": text} for text, extras in entries]

    def _prompts(self, start: str) -> list[Any]:
        for node in self.graph.upstream(start, PROMPT_INPUTS):
            kind, inputs = self.graph.kind(node), self.graph.inputs(node)
            if kind in PROMPT_NODES and node not in self.outputs:
                linked = (name for name in inputs if name.startswith(PROMPT_INPUTS))
                given = {name: self._prompts(self.graph.input(node, name)[0]) for name in linked}
                # A prefix is the same on every line, and would hide how the lines differ.
                self.outputs[node] = self.run(node, **given, **STAND_INS, clip=_Words())
            if kind in PROMPT_NODES:
                if len(prompts := self.outputs[node][0]) > MOST_PROMPTS:
                    raise Unknown("a plan for so many prompts")
                return prompts
            if "clip" in inputs or kind == "CLIPTextEncode":
                text = self.graph.input(node, "text") or self.graph.input(node, "prompt")
                return [[text if isinstance(text, str) else "", {}]]
        return [["", {}]]

    def known(self, node: str, name: str) -> Any:
        """An input's value, or None if only a run can tell."""
        with suppress(Unknown):
            return self.value(node, name)
        return None

    def value(self, node: str, name: str, what: str = "") -> Any:
        value = self._value(node, name, what)
        if name == "steps" and value and value > MOST_STEPS:
            raise Unknown("so many steps")
        return value

    def _value(self, node: str, name: str, what: str) -> Any:
        value = self.graph.input(node, name)
        if not is_link(value):
            return value
        source, output = value
        if pixels := names.PIXELS_PER_LATENT.get(self.graph.kind(source)):
            # A scheduler reads the shape. A real latent of that size could fill the memory.
            frames, *size = (self.value(source, own) for own in ("length", "height", "width"))
            shape = (self.family.timebase.latents(frames), *(side // pixels for side in size))
            return {"samples": torch.empty(1, 1, *shape, device="meta")}
        if (self.graph.kind(source), output) == ("GetImageSize", FRAME_COUNT):
            return frames_of_file(self, source)
        if (self.graph.kind(source), output) == ("GetVideoComponents", FRAME_RATE):
            return rate_of_file(self, source)
        if self.graph.kind(source) not in VALUE_NODES:
            raise Unknown(what or f"the value of {name}")
        if source not in self.outputs:
            model = self.of(source).model if "model" in self.graph.inputs(source) else None
            self.outputs[source] = self.run(source, model=model)
        return self.outputs[source][output]

    def run(self, node: str, **given: Any) -> Any:
        """Runs the real node, with those of `given` that it takes in place of its own inputs."""
        definition = nodes.NODE_CLASS_MAPPINGS[self.graph.kind(node)]
        declared = definition.INPUT_TYPES()
        taken = {**declared["required"], **declared.get("optional", {})}
        inputs = {name: value for name, value in given.items() if name in taken}
        for name in self.graph.inputs(node).keys() - given.keys():
            group, _, member = name.partition(".")  # as in a Math Expression's `values.a`
            if member:
                inputs.setdefault(group, {})[member] = self.value(node, name)
            elif name in taken:
                inputs[name] = self.value(node, name)
        if self.must_stop():
            raise Stopped
        try:
            with CurrentNodeContext("preview", node):
                return getattr(definition(), definition.FUNCTION)(**inputs)
        except ValueError as error:
            raise InputError(str(error), Origin(node=node)) from None
