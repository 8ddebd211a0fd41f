import math
from typing import Any

from comfy_api.latest import io

from ..engine.plan.parts import Span
from ..engine.plan.timecodes import Time
from ..engine.timeline.spans import with_span
from . import inputs


class PromptSpan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFPromptSpan",
            display_name="Prompt Span",
            category=inputs.CATEGORY,
            description="Applies a prompt to part of the video. Join spans with Conditioning "
            "(Combine).",
            search_aliases=["diff-vf", "prompt travel", "prompt schedule", "timed prompt"],
            inputs=[
                io.Conditioning.Input(
                    "conditioning", tooltip="The prompt, with any images or controls."
                ),
                inputs.seconds("start_seconds", 0.0, "When the prompt begins."),
                inputs.seconds(
                    "end_seconds", 0.0, "When the prompt ends. 0 is the end of the video."
                ),
                inputs.fps(),
                inputs.fade_seconds(),
                io.Boolean.Input(
                    "cut",
                    default=False,
                    optional=True,
                    tooltip="Begin a new shot: nothing carries over, unless keep_cast is on.",
                ),
                inputs.keep_cast(),
            ],
            outputs=[
                io.Conditioning.Output(tooltip="For a sampler whose model has a Diff-VF node.")
            ],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        conditioning: list[Any],
        start_seconds: float,
        end_seconds: float,
        fps: float,
        fade_seconds: float,
        cut: bool = False,
        keep_cast: bool = False,
    ) -> io.NodeOutput:
        start, end = Time(start_seconds), Time(end_seconds or math.inf)
        span = Span(start, end, fps, fade_seconds, cut, keep_cast, inputs.origin())
        return io.NodeOutput(with_span(conditioning, span))
