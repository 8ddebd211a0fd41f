from typing import Any

from comfy_api.latest import io

from ..engine.plan.settings import Guidance, GuidanceMode
from . import inputs
from .patching import patched


class SkipResidualGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFSkipResidualGuidance",
            display_name="Skip Residual Guidance",
            category=inputs.CATEGORY,
            description="Keeps the layout and motion of a source video while the model redraws "
            "its detail.",
            search_aliases=["diff-vf", "enhance", "upscale video", "refine", "video to video"],
            inputs=[
                inputs.model(),
                io.Latent.Input("source", tooltip="The video to enhance, from Encode Long Video."),
                inputs.fraction(
                    "strength",
                    Guidance.strength,
                    "How closely to follow the source. Lower lets the model change more; 0 is off.",
                    optional=True,
                ),
                inputs.decay(
                    Guidance.decay,
                    "In paper mode, higher lets the model change more of the detail (c_r).",
                    **inputs.RARE,
                ),
                inputs.choice(
                    "mode",
                    Guidance.mode,
                    "layout looks alike at any step count and under any sampler. paper grows "
                    "stronger with more steps, and is the published way (Eq. 10).",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        model: Any,
        source: dict[str, Any],
        strength: float = Guidance.strength,
        decay: float = Guidance.decay,
        mode: str = Guidance.mode,
    ) -> io.NodeOutput:
        guidance = Guidance(source["samples"], strength, decay, GuidanceMode(mode))
        return io.NodeOutput(patched(model, guidance=guidance))
