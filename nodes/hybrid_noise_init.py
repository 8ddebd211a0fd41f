from typing import Any

from comfy_api.latest import io

from ..engine.plan.settings import Noise, Shuffle
from . import inputs
from .patching import patched


class HybridNoiseInit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffVFHybridNoiseInit",
            display_name="Hybrid Noise Init",
            category=inputs.CATEGORY,
            description="Keeps the look of a long video steady, by starting all of its parts from "
            "related noise.",
            search_aliases=["diff-vf", "hni", "freenoise", "shared noise"],
            inputs=[
                inputs.model(),
                inputs.fraction(
                    "fresh_noise",
                    Noise.fresh,
                    "Lower keeps the look steadier, and higher repeats less. It is the share of "
                    "new noise in later parts (w).",
                ),
                inputs.choice(
                    "shuffle",
                    Noise.shuffle,
                    "spread repeats less, since no model call sees the same noise twice. paper is "
                    "the published order (Eq. 2).",
                ),
                inputs.fraction(
                    "every_step",
                    Noise.every_step,
                    "Higher keeps the look steadier under lcm, ancestral and SDE samplers, whose "
                    "own noise erases the effect at 0.",
                    **inputs.RARE,
                ),
            ],
            outputs=inputs.patched_model(),
        )

    @classmethod
    @inputs.limited
    def execute(
        cls,
        model: Any,
        fresh_noise: float,
        shuffle: str = Noise.shuffle,
        every_step: float = Noise.every_step,
    ) -> io.NodeOutput:
        return io.NodeOutput(patched(model, noise=Noise(fresh_noise, Shuffle(shuffle), every_step)))
