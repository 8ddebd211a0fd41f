from typing import Any

from comfy_api.latest import io

from ..engine.plan.settings import Fuse, Fusion
from . import inputs
from .patching import patched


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
                    "Higher drifts less, and moves less. It is how much distant frames count in "
                    "pure noise (α).",
                ),
                inputs.decay(
                    Fuse.decay,
                    "Higher lets details differ more along the video, since strength "
                    "then fades sooner. 0 holds it (c_s).",
                ),
                inputs.choice(
                    "mode",
                    Fuse.mode,
                    "With overlapping windows, correct holds scene and colours cheaply, and "
                    "leaves motion alone. blend may slow motion and leave ghosts, and is the "
                    "published way (Eq. 8).",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    def execute(
        cls, model: Any, strength: float, decay: float, mode: str = Fuse.mode
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, fuse=Fuse(strength, decay, Fusion(mode))))
