from typing import Any

from comfy_api.latest import io

from ..engine.plan.parts import Span
from ..engine.timeline.cues import cues
from ..engine.timeline.dialogue import encoded
from . import inputs, wiring


class PromptTimeline(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFPromptTimeline",
            display_name="Prompt Timeline",
            category=inputs.CATEGORY,
            description="Encodes a list of timed prompts or numbered shots, typed or pasted.",
            search_aliases=["diff-vf", "prompt travel", "prompt schedule", "storyboard"],
            inputs=[
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.String.Input(
                    "timeline",
                    multiline=True,
                    default="0s: a dog sleeps\n0:05 it wakes up",
                    tooltip="Begin each prompt with its start (5s, 0:05 or 80f), a range or "
                    "'Shot 2:'. Write '10s cut:' to begin a new shot. Text above the first time "
                    "goes into every prompt. SRT and WebVTT work too.",
                ),
                inputs.fps(),
                inputs.fade_seconds(),
                io.String.Input(
                    "prefix",
                    multiline=True,
                    default="",
                    optional=True,
                    placeholder="prefix",
                    tooltip="Put before every prompt. Describe the subject and the style here.",
                ),
                inputs.keep_cast(),
                io.Image.Input(
                    "pictures",
                    optional=True,
                    tooltip="For MiniMax H3, whose prompts name pictures as <Picture 1>, "
                    "<Picture 2> and so on: those pictures, as one batch.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(tooltip="For a sampler whose model has a Diff-VF node.")
            ],
            hidden=[io.Hidden.prompt],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        clip: Any,
        timeline: str,
        fps: float,
        fade_seconds: float,
        prefix: str = "",
        keep_cast: bool = False,
        pictures: Any = None,
    ) -> io.NodeOutput:
        wiring.refuse_dropped_pictures(cls)
        conditioning = []
        options = {} if pictures is None else {"images": pictures.split(1)}
        for cue in cues(timeline, fps):
            origin = inputs.origin("timeline", cue.line)
            span = Span(cue.start, cue.end, fps, fade_seconds, cue.cut, keep_cast, origin)
            conditioning += encoded(clip, " ".join([*prefix.split(), cue.prompt]), span, **options)
        return io.NodeOutput(conditioning)
