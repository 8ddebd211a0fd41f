"""ComfyUI's own model classes at a tiny size, with random weights."""

from functools import cache
from pathlib import Path

import comfy.model_management
import comfy.model_patcher
import comfy.supported_models
import torch

from lab.tiny import CONFIGS, unfilled
from lab.vaes import fill

from .encoders import FaceReader


def build(name, dtype=torch.float32, seed=0, **changes):
    """A new model, for tests that change it."""
    model = unfilled(name, dtype, **changes)
    if hasattr(model.diffusion_model, "motion_encoder"):
        model.diffusion_model.motion_encoder = FaceReader()
    fill(model.diffusion_model, seed)
    device = comfy.model_management.get_torch_device()
    return comfy.model_patcher.ModelPatcher(model, device, offload_device=torch.device("cpu"))


def named_in(path, model_options=None):
    """A loader, for a file that holds only a tiny model's name."""
    model = build(Path(path).read_text())
    model.cached_patcher_init = named_in, (path,)
    return model


_built = cache(build)


def tiny(name):
    """A clone of a model that is built once."""
    # ComfyUI takes a dropped clone of a living model for a leak, and collects garbage on each load.
    loaded = comfy.model_management.current_loaded_models
    loaded[:] = [entry for entry in loaded if not entry.is_dead()]
    return _built(name).clone()


@cache
def deep(name):
    """With several blocks, so that what text, references and sound attend to reaches the video."""
    config = CONFIGS[name]["unet_config"]
    if "depth" in config:
        return build(name, depth=2, depth_single_blocks=2)
    model = build(name, num_layers=max(config["num_layers"], 3))
    if name.startswith("ltx"):
        # At its real base of 10,000, the model's own float32 angles are good only to a thousandth.
        network, rates = (
            model.model.diffusion_model,
            model.model.diffusion_model.freq_grid_generator,
        )
        network.freq_grid_generator = lambda base, *rest: rates(100.0, *rest)
    return model


def text(seed=0, width=32, **extras):
    generator = torch.Generator().manual_seed(seed)
    pooled = torch.randn(1, 8, generator=generator)
    return [[torch.randn(1, 7, width, generator=generator), {"pooled_output": pooled, **extras}]]


def empty(latents, batch=1, channels=16, size=4):
    return {"samples": torch.zeros(batch, channels, latents, size, size)}


def random_latent(latents, seed=5, batch=1, size=4):
    generator = torch.Generator().manual_seed(seed)
    return {"samples": torch.randn(batch, 16, latents, size, size, generator=generator)}
