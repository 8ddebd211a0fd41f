from typing import Any

from comfy_api.latest import io

from ..engine.method.settings import HALF, Spacing, Weighting, Windows
from ..engine.models.layout import MAX_FRAMES
from . import inputs
from .patching import patched


class WeightedWindowSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFWeightedWindowSampler",
            display_name="Weighted Window Sampler",
            category=inputs.CATEGORY,
            description="Runs the model on overlapping windows and blends them (Eq. 3-5).",
            search_aliases=["diff-vf", "wws", "context windows", "sliding window"],
            inputs=[
                inputs.model(),
                inputs.window_frames(),
                io.Int.Input(
                    "overlap_frames",
                    default=HALF,
                    min=HALF,
                    max=MAX_FRAMES,
                    tooltip="Frames that neighbouring windows share (U - s). -1 is half of the "
                    "window. More is smoother and slower.",
                ),
                inputs.loop(),
                inputs.choice(
                    "weighting",
                    Windows.weighting,
                    "centred: a window counts most at its middle (Eq. 5). flat: a plain "
                    "average (Eq. 4).",
                ),
                inputs.choice(
                    "spacing",
                    Windows.spacing,
                    "stride: a fixed step, with the last window aligned to the end. even: as "
                    "many windows, with the spare overlap shared among them.",
                ),
                io.Boolean.Input(
                    "lead_in",
                    default=Windows.lead_in,
                    tooltip="Drop the first latent of later windows, which the model mistakes "
                    "for the start of a video.",
                    **inputs.RARE,
                ),
                inputs.fraction(
                    "reuse",
                    Windows.reuse,
                    "Skip the model on a step whose result can be extrapolated to within this "
                    "relative error. 0 never skips.",
                    **inputs.RARE,
                ),
                io.Int.Input(
                    "extra_overlap_frames",
                    default=Windows.extra_overlap_frames,
                    min=0,
                    max=MAX_FRAMES,
                    tooltip="More overlap while motion is decided, from noise level 0.95 to "
                    "0.75. It prevents jumps for less than overlap_frames would cost.",
                    **inputs.RARE,
                ),
                io.Int.Input(
                    "band_frames",
                    default=Windows.band_frames,
                    min=0,
                    max=MAX_FRAMES,
                    tooltip="Above 0, the windows move inside the model's attention: each frame "
                    "attends to this many, and nothing is computed twice. Fewer is faster.",
                    optional=True,
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        window_frames: int,
        overlap_frames: int,
        loop: bool = Windows.loop,
        weighting: str = Windows.weighting,
        spacing: str = Windows.spacing,
        lead_in: bool = Windows.lead_in,
        reuse: float = Windows.reuse,
        extra_overlap_frames: int = Windows.extra_overlap_frames,
        band_frames: int = Windows.band_frames,
    ) -> io.NodeOutput:
        windows = Windows(
            window_frames,
            overlap_frames,
            loop,
            Weighting(weighting),
            Spacing(spacing),
            lead_in,
            reuse,
            extra_overlap_frames,
            band_frames,
        )
        return io.NodeOutput(patched(model, windows=windows))
