from typing import Any

from comfy_api.latest import io

from ..engine.plan.settings import Clips, Dilation
from . import inputs
from .patching import patched


class TemporalExtendedSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFTemporalExtendedSampler",
            display_name="Temporal Extended Sampler",
            category=inputs.CATEGORY,
            description="Makes distant parts of the video agree, by showing them to the model "
            "together. It needs Local-Global Fuse.",
            search_aliases=["diff-vf", "tes", "dilated", "context stride"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "max_noise",
                    Dilation.max_noise,
                    "Higher holds the subject from an earlier step, and 1 from the first. It is "
                    "the noise level at which this begins (t/T).",
                ),
                inputs.fraction(
                    "min_noise",
                    Dilation.min_noise,
                    "Higher is faster with overlapping windows, and lets details differ. It is "
                    "the noise level at which this ends (t/T).",
                ),
                inputs.choice(
                    "clips",
                    Dilation.clips,
                    "With overlapping windows, spread lets every clip see the first frame, and "
                    "suits torch.compile. paper is the published way (Eq. 6).",
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(
        cls, model: Any, max_noise: float, min_noise: float, clips: str = Dilation.clips
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, dilation=Dilation(max_noise, min_noise, Clips(clips))))
