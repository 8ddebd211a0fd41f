"""Sampling a lab model through the stock KSampler, and scoring the result."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import comfy.sd
import torch
from comfy.latent_formats import Wan21
from torch import Tensor

from . import host
from .host import run
from .toy import codec, scores
from .toy.models import Toy
from .toy.reading import Reading
from .toy.subject import ACTIONS, SIZE

Conditioning = list[Any]
Latent = dict[str, Any]

TIMEBASE = host.engine("models.wan").WAN.timebase  # the lab models are small Wans
SHIFT = 5.0
FEWEST_TO_READ = 3  # latents: a reading measures the pan between two, after the first
DEFAULTS = {"sampler_name": "euler", "scheduler": "simple", "steps": 20, "cfg": 1.0}


@cache
def model(toy: Toy) -> Any:
    return run("ModelSamplingSD3", model=comfy.sd.load_diffusion_model(str(toy.file)), shift=SHIFT)


def preset(toy: Toy, name: str = "balanced", **inputs: Any) -> Any:
    return run("DiffVFLongVideo", model=model(toy), preset=name, window_frames=toy.frames, **inputs)


def last_frame(latent: int) -> int:
    return TIMEBASE.frames_of(latent)[-1]


def prompt(actions: Tensor) -> Conditioning:
    return [[codec.embed(actions), {}]]


def encoded(video: Tensor) -> Latent:
    return {"samples": Wan21().process_out(codec.encode(video))}


def true_videos(toy: Toy, seed: int, latents: int, count: int = 1) -> tuple[Tensor, Any]:
    generator = torch.Generator().manual_seed(seed)
    scenes = toy.world.random_scenes(count, TIMEBASE.frames(latents), generator)
    return toy.world.render(toy.world.in_daylight(scenes)), scenes


@dataclass(frozen=True)
class Task:
    """What a sampler is given, apart from the model."""

    toy: Toy
    seed: int
    actions: Tensor
    positive: Conditioning
    negative: Conditioning
    latent: Latent
    image: Tensor | None = None  # the start image, as cells [B, 3, 1, SIZE, SIZE]

    @classmethod
    def from_text(cls, toy: Toy, seed: int, latents: int, count: int = 1) -> Self:
        actions = (seed + torch.arange(count)) % len(ACTIONS)
        empty = {"samples": torch.zeros(count, 16, latents, SIZE // 2, SIZE // 2)}
        return cls(toy, seed, actions, prompt(actions), prompt(torch.tensor([len(ACTIONS)])), empty)

    @classmethod
    def from_image(
        cls, toy: Toy, seed: int, latents: int, image: Tensor | None = None, end: bool = False
    ) -> Self:
        """Through the stock node, at the start or the `end`. The default image is a true one."""
        text = cls.from_text(toy, seed, latents)
        image = true_videos(toy, seed, 1)[0] if image is None else image
        pixels = codec.to_pixels(image)[0]
        conds = host.outputs(
            "WanFirstLastFrameToVideo" if end else "WanImageToVideo",
            positive=text.positive,
            negative=text.negative,
            vae=codec.LabVAE(),
            width=pixels.shape[2],
            height=pixels.shape[1],
            length=TIMEBASE.frames(latents),
            **{"end_image" if end else "start_image": pixels},
        )
        return cls(toy, seed, text.actions, conds[0], conds[1], conds[2], image)

    @property
    def length(self) -> int:
        return self.latent["samples"].shape[2]

    @cached_property
    def original(self) -> Reading | None:
        if self.image is None:
            return None
        still = self.image.expand(-1, -1, TIMEBASE.frames(FEWEST_TO_READ), -1, -1)
        return self.toy.read(encoded(still)["samples"])

    def sample(self, patched: Any, **inputs: Any) -> Tensor:
        conds = {"positive": self.positive, "negative": self.negative, "latent_image": self.latent}
        result = run("KSampler", model=patched, seed=self.seed, **conds, **DEFAULTS | inputs)
        return result["samples"]

    def scores(self, latents: Tensor) -> dict[str, float]:
        found = scores.scores(self.toy.read(latents), self.actions, self.toy.window, self.original)
        return {name: float(values.mean()) for name, values in found.items()}
