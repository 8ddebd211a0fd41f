from typing import Any

from comfy_api.latest import io

from ..engine.plan.settings import Fuse
from . import inputs
from .patching import patched

BLEND = "blend"


class LocalGlobalFuse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFLocalGlobalFuse",
            display_name="Local-Global Fuse",
            category=inputs.CATEGORY,
            description="Sets how firmly the subject is held across the video. It needs Temporal "
            "Extended Sampler.",
            search_aliases=["diff-vf", "fusion", "drift", "consistency"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "strength",
                    Fuse.strength,
                    "Higher drifts less, and moves less. It is how much the reference clip or "
                    "the dilated clips count in pure noise (α).",
                ),
                inputs.decay(
                    Fuse.decay,
                    "Higher lets details differ more along the video, since strength "
                    "then fades sooner. 0 holds it (c_s).",
                ),
                io.Combo.Input(
                    "mode",
                    options=[BLEND],
                    default=BLEND,
                    tooltip="blend is the published way (Eq. 8), and the only one.",
                    **inputs.RARE,
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    def validate_inputs(cls, mode: str | None = BLEND) -> bool | str:
        """Workflows of 0.1.0 and 0.2.0 may hold `correct`, which runs as `blend`."""
        return mode in (BLEND, "correct", None) or f"mode is {mode}. Set it to {BLEND}."

    @classmethod
    @inputs.limited
    def execute(cls, model: Any, strength: float, decay: float, mode: str = BLEND) -> io.NodeOutput:
        return io.NodeOutput(patched(model, fuse=Fuse(strength, decay)))
