from typing import Any

from comfy_api.latest import io

from ..engine.models.table import family_of
from ..engine.plan.timecodes import ranges
from ..engine.timeline.keep import keeping
from . import inputs


class KeepRanges(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFKeepRanges",
            display_name="Extend or Redo",
            category=inputs.CATEGORY,
            description="Keeps parts of a video and has the sampler generate the rest, at the "
            "same length or longer.",
            search_aliases=[
                "diff-vf",
                "extend video",
                "continue video",
                "retake",
                "temporal inpaint",
            ],
            inputs=[
                io.Model.Input(
                    "model", tooltip="Only read, to learn how many frames a latent holds."
                ),
                io.Latent.Input(
                    "latent", tooltip="The existing video, from Encode Long Video or a sampler."
                ),
                io.String.Input(
                    "keep",
                    default="0s-end",
                    tooltip="The time ranges to keep, such as '0-2s, 0:06-end' or "
                    "'frames 0-29, 40-end'.",
                ),
                inputs.fps(
                    "Turns seconds into frames. With a rate typed, the model gets every frame of "
                    "a file, which is otherwise resampled so that new frames move at its speed."
                ),
                inputs.frames(
                    "length_frames", 0, "The length of the new video. 0 is the existing length."
                ),
            ],
            outputs=[
                io.Latent.Output(tooltip="For the sampler, with a noise mask over what is new.")
            ],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls, model: Any, latent: dict[str, Any], keep: str, fps: float, length_frames: int
    ) -> io.NodeOutput:
        family = family_of(model.model)
        return io.NodeOutput(keeping(latent, family, ranges(keep), fps, length_frames))
