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
            description="Mixes the dilated clips into the windows (Eq. 8-9). Needs Temporal "
            "Extended Sampler.",
            search_aliases=["diff-vf", "fusion", "drift", "consistency"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "strength",
                    Fuse.strength,
                    "The weight of the dilated clips in pure noise (α). Higher drifts less.",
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
