from typing import Any

from comfy_api.latest import io

from ..engine.method.settings import Clips, Dilation
from . import inputs
from .patching import patched


class TemporalExtendedSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFTemporalExtendedSampler",
            display_name="Temporal Extended Sampler",
            category=inputs.CATEGORY,
            description="Shows the model the whole video, as anchors in its attention or as "
            "dilated clips (Eq. 6-7). Needs Local-Global Fuse.",
            search_aliases=["diff-vf", "tes", "dilated", "context stride"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "max_noise",
                    Dilation.max_noise,
                    "Anchors or clips are used below this noise level (t/T). 1 includes the "
                    "first step.",
                ),
                inputs.fraction(
                    "min_noise",
                    Dilation.min_noise,
                    "They stop below this noise level (t/T). Raise it to save calls.",
                ),
                inputs.choice(
                    "clips",
                    Dilation.clips,
                    "spread: every clip is one window long and begins with the video's first "
                    "latent. paper: Eq. 6 as printed.",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    def execute(
        cls, model: Any, max_noise: float, min_noise: float, clips: str = Dilation.clips
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, dilation=Dilation(max_noise, min_noise, Clips(clips))))
