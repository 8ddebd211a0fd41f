from typing import Any

from comfy_api.latest import io

from ..engine.video.decoding import decoded
from . import inputs, wiring

CRF = 16


class DecodeVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFDecodeVideo",
            display_name="Decode Long Video",
            category=inputs.CATEGORY,
            description="Decodes a latent of any length to a video, in flat memory and with its "
            "sound. It takes the place of VAE Decode and Create Video.",
            search_aliases=["diff-vf", "vae decode", "latent to video", "create video"],
            inputs=[
                io.Latent.Input("samples", tooltip="From the sampler."),
                io.Vae.Input("vae", tooltip="The video model's VAE."),
                io.Vae.Input(
                    "audio_vae",
                    optional=True,
                    tooltip="For LTX-2 and MiniMax H3: decodes the sound that the model made.",
                ),
                io.Audio.Input(
                    "audio", optional=True, tooltip="Sound to use instead of any other."
                ),
                inputs.fps("The saved video's frame rate.", optional=True),
                io.Int.Input(
                    "crf",
                    default=CRF,
                    min=0,
                    max=51,
                    tooltip="Lower gives a larger file that is closer to the decoded frames. "
                    "0 is lossless, which some players cannot play.",
                    **inputs.RARE,
                ),
                inputs.frames(
                    "frames",
                    0,
                    "Save only the first this many, for a length that the VAE cannot make. "
                    "0 saves all. Trim a file before Encode Long Video instead.",
                    **inputs.RARE,
                ),
            ],
            outputs=[
                io.Video.Output(
                    tooltip="For Save Video, one for each item of a batch.", is_output_list=True
                )
            ],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        samples: dict[str, Any],
        vae: Any,
        audio_vae: Any = None,
        audio: Any = None,
        fps: float = 0.0,
        crf: int = CRF,
        frames: int = 0,
    ) -> io.NodeOutput:
        if not fps:
            wiring.refuse_a_loaded_latent(cls)
        return io.NodeOutput(decoded(samples, vae, audio_vae, audio, fps, crf, frames))
