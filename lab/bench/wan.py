"""Wan with random weights: at full size, or as a scale model with a real one's proportions."""

import time
from dataclasses import dataclass
from typing import Any

import comfy.model_patcher
import comfy.supported_models
import torch

from ..host import run

WINDOW, WINDOW_FRAMES = 21, 81
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Size:
    """Dividing the first four by one number leaves each part's share of the arithmetic as it is."""

    width: int
    feed_forward: int
    text: int  # tokens
    latent: tuple[int, int]  # height and width; a token is 2 × 2
    heads: int
    blocks: int
    text_width: int = 32

    def model(
        self, dtype: torch.dtype = torch.float32, device: torch.device = CPU, channels: int = 16
    ) -> Any:
        sizes = {"dim": self.width, "ffn_dim": self.feed_forward, "text_dim": self.text_width}
        counts = {"num_heads": self.heads, "num_layers": self.blocks, "in_dim": channels}
        config = comfy.supported_models.WAN21_T2V(
            {"image_model": "wan2.1", "model_type": "t2v", **sizes, **counts}
        )
        config.set_inference_dtype(dtype, None)
        model = config.get_model({})
        for weight in model.diffusion_model.parameters():  # the device may not hold them all
            weight.data.copy_(torch.empty_like(weight, device=device).normal_(std=0.02))
        return comfy.model_patcher.ModelPatcher(model, device, CPU)

    def prompt(self) -> list[Any]:
        return [[torch.randn(1, self.text, self.text_width), {}]]

    def sample(self, model: Any, latents: int, steps: int, positive: Any = None) -> float:
        """At CFG 1. Returns the seconds that it took."""
        conds = {"positive": positive or self.prompt(), "negative": self.prompt()}
        latent = {"samples": torch.zeros(1, 16, latents, *self.latent)}
        inputs = {"steps": steps, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
        started = time.perf_counter()
        result = run("KSampler", model=model, latent_image=latent, **conds, **inputs)
        seconds = time.perf_counter() - started
        if not result["samples"].isfinite().all():
            raise RuntimeError("The sampled latent is not finite.")
        return seconds


FULL_1_3B = Size(1536, 8960, 512, (60, 104), heads=12, blocks=30, text_width=4096)  # at 480p
FULL_14B = Size(5120, 13824, 512, (60, 104), heads=40, blocks=40, text_width=4096)
SCALED = {
    "1.3B, 480p": Size(48, 280, 16, (14, 14), heads=2, blocks=5),  # a 32nd
    "14B, 720p": Size(80, 216, 8, (14, 16), heads=2, blocks=5),  # a 64th
}
# Both are 14B at 480p, which is half attention.
TO_TIME = Size(384, 1037, 38, (18, 26), heads=3, blocks=5)  # a 13th, with heads of the real size
TO_WEIGH = Size(256, 691, 26, (16, 18), heads=4, blocks=2)  # a 20th
