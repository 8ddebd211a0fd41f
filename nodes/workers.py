from typing import Any

from comfy_api.latest import io

from ..engine.plan import settings
from . import inputs
from .patching import patched


class Workers(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFWorkers",
            display_name="Workers (Ray)",
            category=inputs.CATEGORY,
            description="Shares a long video among the machines that run worker.py. The cluster "
            "is the one in your RAY_ADDRESS: a workflow cannot name another.",
            search_aliases=["diff-vf", "ray", "multi gpu", "distributed", "cluster"],
            inputs=[
                inputs.model(),
                io.Int.Input(
                    "min_passes",
                    default=settings.Workers.min_passes,
                    min=1,
                    max=256,
                    optional=True,
                    tooltip="Raise it to your number of GPUs if the chart says that some would be "
                    "idle. It makes another video from the same seed, and more work in all.",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(cls, model: Any, min_passes: int = settings.Workers.min_passes) -> io.NodeOutput:
        return io.NodeOutput(patched(model, workers=settings.Workers(min_passes)))
