"""What the workflow knows of a saved run."""

from functools import cache

from comfy_execution.graph_utils import is_link

from ..run.resume.fingerprint import fingerprint
from .graph import Graph

# They leave the model as it is, so either may be changed or bypassed before a run goes on.
NEUTRAL = ("DiffVFResume", "DiffVFWorkers")
UNNAMED = ("latent_image", "video-preview")  # a run is also named by the latent itself


def name_of(graph: Graph, sampler: str) -> str | None:
    """A digest of the nodes behind `sampler`, whatever their ids and titles."""

    def described(value: object) -> object:
        if is_link(value):
            return output(*value)
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)

    @cache
    def output(node: str, socket: int) -> object:
        inputs = graph.inputs(node)
        if graph.kind(node) in NEUTRAL:
            return described(inputs["model"])
        named = [(name, described(inputs[name])) for name in sorted(inputs.keys() - UNNAMED)]
        return fingerprint(graph.kind(node), socket, named)

    # A node that another node expanded into is not in the workflow.
    return str(output(sampler, 0)) if sampler in graph.prompt else None
