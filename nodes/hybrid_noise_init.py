from typing import Any

from comfy_api.latest import io

from ..engine.method.settings import Noise, Shuffle
from . import inputs
from .patching import patched


class HybridNoiseInit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFHybridNoiseInit",
            display_name="Hybrid Noise Init",
            category=inputs.CATEGORY,
            description="Starts every part of a long video from related noise (Eq. 1-2).",
            search_aliases=["diff-vf", "hni", "freenoise", "shared noise"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "fresh_noise",
                    Noise.fresh,
                    "The share of new noise in later clips (w). Lower keeps the look steadier; "
                    "higher repeats less.",
                ),
                inputs.choice(
                    "shuffle",
                    Noise.shuffle,
                    "The order of the reused noise. spread: no model call sees a frame of it "
                    "twice. paper: Eq. 2 as printed.",
                ),
                inputs.fraction(
                    "every_step",
                    Noise.every_step,
                    "How much of this relation the noise of lcm, ancestral and SDE samplers "
                    "gets at each step. At 0 they erase the effect.",
                    **inputs.RARE,
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        fresh_noise: float,
        shuffle: str = Noise.shuffle,
        every_step: float = Noise.every_step,
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, noise=Noise(fresh_noise, Shuffle(shuffle), every_step)))
