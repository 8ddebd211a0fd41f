from typing import Any

from comfy_api.latest import io

from ..engine.plan.parts import Span
from ..engine.plan.timecodes import END
from ..engine.timeline.cues import cues
from ..engine.timeline.dialogue import encoded
from . import inputs


class PromptTimeline(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFPromptTimeline",
            display_name="Prompt Timeline",
            category=inputs.CATEGORY,
            description="Encodes one prompt a line, each from the time that begins its line.",
            search_aliases=["diff-vf", "prompt travel", "prompt schedule", "storyboard"],
            inputs=[
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.String.Input(
                    "timeline",
                    multiline=True,
                    default="0s: a dog sleeps\n0:05 it wakes up",
                    tooltip="One prompt a line, after its start: 5s, 0:05 or 80f. Write "
                    "'10s cut:' to begin a new shot.",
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
        )

    @classmethod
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
        conditioning = []
        options = {} if pictures is None else {"images": pictures.split(1)}
        for cue in cues(timeline, fps):
            span = Span(cue.start, cue.end or END, fps, fade_seconds, cue.cut, keep_cast)
            conditioning += encoded(clip, " ".join([*prefix.split(), cue.prompt]), span, **options)
        return io.NodeOutput(conditioning)
