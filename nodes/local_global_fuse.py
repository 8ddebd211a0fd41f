from typing import Any

from comfy_api.latest import io

from ..engine.method.settings import Fuse, Fusion
from . import inputs
from .patching import patched


class LocalGlobalFuse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFLocalGlobalFuse",
            display_name="Local-Global Fuse",
            category=inputs.CATEGORY,
            description="Sets how much the anchors or dilated clips count (Eq. 8-9). Needs "
            "Temporal Extended Sampler.",
            search_aliases=["diff-vf", "fusion", "drift", "consistency"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "strength",
                    Fuse.strength,
                    "Higher drifts less, and moves less. It is the anchors' share of what a frame "
                    "attends to, or the weight of the dilated clips, in pure noise (α).",
                ),
                inputs.decay(
                    Fuse.decay, "How fast that weight falls as the noise clears (c_s). 0 holds it."
                ),
                inputs.choice(
                    "mode",
                    Fuse.mode,
                    "blend: run every dilated clip and mix it in (Eq. 8). correct: run a "
                    "few, and take only their scene and colours, which leaves motion alone. "
                    "The colours do not decay.",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    def execute(
        cls, model: Any, strength: float, decay: float, mode: str = Fuse.mode
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, fuse=Fuse(strength, decay, Fusion(mode))))
