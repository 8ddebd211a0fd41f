from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..engine.timeline import keyframes
from . import inputs


class Keyframe(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        chained = "For the sampler, or for the next Keyframe."
        return io.Schema(
            node_id="DiffVFKeyframe",
            display_name="Keyframe",
            category=inputs.CATEGORY,
            description="Shows this picture at this second. Chain any number, in any order. At "
            "0 s it takes the place of the model's image-to-video node.",
            search_aliases=["diff-vf", "storyboard", "image to video", "last frame", "add guide"],
            inputs=[
                io.Conditioning.Input("positive", tooltip="A prompt, or a Prompt Timeline."),
                io.Conditioning.Input(
                    "negative", tooltip="The negative prompt. If there is none, the positive."
                ),
                io.Vae.Input("vae", tooltip="The video model's VAE."),
                io.Latent.Input("latent", tooltip="The latent, which sets the size and length."),
                io.Image.Input("image", tooltip="One picture. It is cropped to the video's shape."),
                inputs.seconds(
                    "seconds", 0.0, "When the video shows it. At a cut, it opens the new shot."
                ),
                io.ClipVisionOutput.Input(
                    "clip_vision_output",
                    optional=True,
                    tooltip="For models that read their first picture through CLIP Vision too, "
                    "such as Wan 2.1. It holds for the whole video.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive", tooltip=chained),
                io.Conditioning.Output(display_name="negative", tooltip=chained),
                io.Latent.Output(display_name="latent", tooltip=chained),
            ],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        positive: list[Any],
        negative: list[Any],
        vae: Any,
        latent: dict[str, Any],
        image: Tensor,
        seconds: float,
        clip_vision_output: Any = None,
    ) -> io.NodeOutput:
        keyframe = keyframes.Keyframe(image, vae, seconds, inputs.origin("seconds"))
        extras = {"clip_vision_output": clip_vision_output} if clip_vision_output else {}
        conds = (keyframes.with_keyframe(own, keyframe, extras) for own in (positive, negative))
        return io.NodeOutput(*conds, latent)
