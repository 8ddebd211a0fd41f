from typing import Any

from comfy_api.latest import io

from ..engine.plan import settings
from . import inputs
from .patching import patched


class LongVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFLongVideo",
            display_name="Long Video (Diff-VF)",
            category=inputs.CATEGORY,
            description="Lets a video model make a video several times its trained length. Put "
            "it before the sampler, and make the latent as long as you want the video.",
            search_aliases=["diff-vf", "context windows", "longer video", "extend video", "loop"],
            inputs=[
                inputs.model(),
                io.Combo.Input(
                    "preset",
                    options=[preset.value for preset in settings.Preset],
                    default=settings.LongVideo.preset.value,
                    tooltip="balanced: holds the subject best. fast: attends to fewer frames, and "
                    "skips steps on long schedules. paper: the published method, literally. "
                    "windows: overlapping windows only, for a model that dislikes the first two.",
                ),
                inputs.window_frames(),
                inputs.loop(),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(
        cls, model: Any, preset: str, window_frames: int, loop: bool = False
    ) -> io.NodeOutput:
        long_video = settings.LongVideo(settings.Preset(preset), window_frames, loop)
        return io.NodeOutput(patched(model, long_video=long_video))
