from typing import Any

from comfy_api.latest import io

from ..engine.plan import settings
from . import inputs
from .patching import patched


class Resume(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFResume",
            display_name="Save and Resume",
            category=inputs.CATEGORY,
            description="Saves each step to disk. After a crash, a cancel or a restart, queue the "
            "same workflow with the same seed, and it goes on to the same video.",
            search_aliases=["diff-vf", "checkpoint", "continue", "crash", "audition", "seed"],
            inputs=[
                inputs.model(),
                io.Int.Input(
                    "audition_steps",
                    default=settings.Resume.audition_steps,
                    min=0,
                    max=100,
                    optional=True,
                    tooltip="Stops each run after this many steps, to compare seeds by their "
                    "filmstrips. Click the best one, and run again to finish it. 0 is off.",
                ),
                io.Float.Input(
                    "max_gigabytes",
                    default=settings.Resume.max_gigabytes,
                    min=0.0,
                    max=100_000.0,
                    step=1.0,
                    optional=True,
                    tooltip="The disk space that all saved runs may take. The oldest go first.",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        model: Any,
        audition_steps: int = settings.Resume.audition_steps,
        max_gigabytes: float = settings.Resume.max_gigabytes,
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, resume=settings.Resume(audition_steps, max_gigabytes)))
