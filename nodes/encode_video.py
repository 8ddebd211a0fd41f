from typing import Any

from comfy_api.latest import io

from ..engine.video.encoding import encoded
from ..engine.video.picture import LONGEST_SIDE
from . import inputs


class EncodeVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFEncodeVideo",
            display_name="Encode Long Video",
            category=inputs.CATEGORY,
            description="Encodes a video file of any length in flat memory. The latent remembers "
            "the file's length, rate, colours and sound for Decode Long Video.",
            search_aliases=["diff-vf", "vae encode", "video to latent", "load video"],
            inputs=[
                io.Video.Input("video", tooltip="From Load Video or Trim Video."),
                io.Vae.Input("vae", tooltip="The video model's VAE."),
                io.Int.Input(
                    "short_side",
                    default=0,
                    min=0,
                    max=LONGEST_SIDE,
                    step=2,
                    optional=True,
                    tooltip="Scales the picture so that its shorter side has this many pixels, "
                    "such as 720, and keeps its shape. 0 is the file's own size.",
                ),
                io.Vae.Input(
                    "audio_vae",
                    optional=True,
                    tooltip="For LTX-2 and MiniMax H3: lets the model hear the file's sound.",
                ),
                inputs.rate(
                    "The frame rate that the model sees, such as 16 for Wan. Decode Long Video "
                    "blends the result back to the file's rate. 0 takes every frame as it is.",
                    optional=True,
                ),
            ],
            outputs=[io.Latent.Output(tooltip="For a sampler, or for Extend or Redo.")],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls, video: Any, vae: Any, short_side: int = 0, audio_vae: Any = None, fps: float = 0.0
    ) -> io.NodeOutput:
        return io.NodeOutput(encoded(video, vae, short_side, audio_vae, fps))
