from typing import Any

from comfy.clip_vision import Output
from comfy.sd import VAE
from comfy_api.latest import Input, io

from ..engine.models.controls.inputs import Options
from ..engine.timeline.control import Control, at_rate, with_control
from ..engine.video.clip import CLIP, Clip
from . import inputs


class ControlVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFControlVideo",
            display_name="Control Video",
            category=inputs.CATEGORY,
            description="Leads SCAIL, VACE, Fun Control or Wan Animate with a video file of any "
            "length, in flat memory and at the model's frame rate. Decode Long Video gets the "
            "file's sound.",
            search_aliases=["diff-vf", "motion transfer", "pose video", "scail", "vace"],
            inputs=[
                io.Conditioning.Input("positive", tooltip="A prompt, or a Prompt Timeline."),
                io.Conditioning.Input(
                    "negative", tooltip="The negative prompt. If there is none, the positive."
                ),
                io.Vae.Input("vae", tooltip="The video model's VAE."),
                io.Latent.Input("latent", tooltip="An empty latent. It sets the size and length."),
                io.Video.Input(
                    "video",
                    tooltip="Poses, depth, edges or footage, as the model expects, from Load Video "
                    "or Trim Video. It is cropped to the latent's shape.",
                ),
                io.Video.Input(
                    "mask_video",
                    optional=True,
                    tooltip="VACE and Wan Animate: white is made anew, and black is kept. SCAIL-2: "
                    "each person in a colour.",
                ),
                io.Image.Input(
                    "reference_image",
                    optional=True,
                    tooltip="Who or what the video shows. On Wan 2.1 Fun Control, its first frame.",
                ),
                io.Image.Input(
                    "reference_mask",
                    optional=True,
                    tooltip="SCAIL-2: the people of reference_image, in mask_video's colours.",
                ),
                io.ClipVisionOutput.Input(
                    "clip_vision_output",
                    optional=True,
                    tooltip="For models that read the picture through CLIP Vision too.",
                ),
                io.Boolean.Input(
                    "replacement",
                    default=False,
                    optional=True,
                    tooltip="SCAIL-2: keep the video's scene, and replace only its people.",
                ),
                io.Float.Input(
                    "strength",
                    default=1.0,
                    min=0.0,
                    max=10.0,
                    step=0.01,
                    optional=True,
                    tooltip="SCAIL and VACE: how strongly the video leads.",
                ),
                inputs.rate(
                    "The new video's frame rate, to which the files are resampled. 0 is the "
                    "model's.",
                    optional=True,
                ),
                io.Video.Input(
                    "face_video", optional=True, tooltip="Wan Animate: a close crop of the face."
                ),
                io.Video.Input(
                    "background_video",
                    optional=True,
                    tooltip="Wan Animate: the scene to keep, with the person blacked out.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive", tooltip="For the sampler."),
                io.Conditioning.Output(display_name="negative", tooltip="For the sampler."),
                io.Latent.Output(display_name="latent", tooltip="It carries the file's sound."),
            ],
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        positive: list[Any],
        negative: list[Any],
        vae: VAE,
        latent: dict[str, Any],
        video: Input.Video,
        mask_video: Input.Video | None = None,
        clip_vision_output: Output | None = None,
        fps: float = 0.0,
        face_video: Input.Video | None = None,
        background_video: Input.Video | None = None,
        **options: Any,
    ) -> io.NodeOutput:
        videos = {"video": video, "mask_video": mask_video}
        videos |= {"face_video": face_video, "background_video": background_video}
        clips = {name: Clip.of(given) for name, given in videos.items() if given}
        control = Control(clips, vae, Options(**options), inputs.origin("video"))
        extras = {"clip_vision_output": clip_vision_output} if clip_vision_output else {}
        conds = (with_control(prompt, control, extras) for prompt in (positive, negative))
        return io.NodeOutput(*conds, {**at_rate(latent, fps), CLIP: clips["video"]})
