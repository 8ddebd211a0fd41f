from typing import Any

from comfy_api.latest import io

from ..engine.plan.settings import HALF, Spacing, Weighting, Windows
from . import inputs
from .patching import patched


class WeightedWindowSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFWeightedWindowSampler",
            display_name="Weighted Window Sampler",
            category=inputs.CATEGORY,
            description="Makes a long video in overlapping parts of the length that the model "
            "knows, and blends them.",
            search_aliases=["diff-vf", "wws", "context windows", "sliding window"],
            inputs=[
                inputs.model(),
                inputs.window_frames(),
                inputs.frames(
                    "overlap_frames",
                    HALF,
                    "More gives smoother joins, and is slower. -1 is half of the window. "
                    "It is the frames that neighbouring windows share (U - s).",
                ),
                inputs.loop(),
                inputs.choice(
                    "weighting",
                    Windows.weighting,
                    "centred fades one window into the next. flat averages them, which may show a "
                    "step (Eq. 5 and 4).",
                ),
                inputs.choice(
                    "spacing",
                    Windows.spacing,
                    "even makes all joins alike. stride keeps a fixed step, so the last join "
                    "overlaps more.",
                ),
                io.Boolean.Input(
                    "lead_in",
                    default=Windows.lead_in,
                    tooltip="Prevents a flash at each join, by dropping the latent that the model "
                    "mistakes for the start of a video.",
                    **inputs.RARE,
                ),
                inputs.fraction(
                    "reuse",
                    Windows.skip_tolerance,
                    "Higher is faster and less exact: it skips steps whose result can be foreseen "
                    "to within this relative error. 0 never skips.",
                    **inputs.RARE,
                ),
                inputs.frames(
                    "extra_overlap_frames",
                    Windows.extra_overlap_frames,
                    "Prevents jumps at joins for less than overlap_frames would cost, by "
                    "overlapping more only while motion is decided.",
                    **inputs.RARE,
                ),
                inputs.frames(
                    "band_frames",
                    Windows.band_frames,
                    "Above 0 is faster than overlapping windows: a frame attends to at most "
                    "this many neighbours. Fewer is faster still. 0 means overlapping windows.",
                    optional=True,
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        model: Any,
        window_frames: int,
        overlap_frames: int,
        loop: bool = Windows.loop,
        weighting: str = Windows.weighting,
        spacing: str = Windows.spacing,
        lead_in: bool = Windows.lead_in,
        reuse: float = Windows.skip_tolerance,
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
