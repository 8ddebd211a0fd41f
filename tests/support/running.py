"""Patching and sampling through the real nodes, and watching what the model receives."""

from contextlib import contextmanager
from dataclasses import dataclass

import torch
from comfy.patcher_extension import WrappersMP
from torch.utils._pytree import tree_leaves, tree_map_only

from lab.host import run

from .models import text

WINDOW = 17  # five Wan latents


def long_video(model, preset="balanced", window_frames=WINDOW, **inputs):
    return run("DiffVFLongVideo", model=model, preset=preset, window_frames=window_frames, **inputs)


def windowed(model, **inputs):
    return long_video(model, "windows", **inputs)


def windows(model, window_frames=WINDOW, **inputs):
    return run("DiffVFWeightedWindowSampler", model=model, window_frames=window_frames, **inputs)


def dilated(model, **inputs):
    """Every dilated clip, on every step."""
    extended = run("DiffVFTemporalExtendedSampler", model=model, max_noise=1.0)
    return run("DiffVFLocalGlobalFuse", model=extended, decay=0.0, **inputs)


def sample(model, latent, positive=None, negative=None, **inputs):
    inputs = {"seed": 3, "steps": 3, "cfg": 1.0, "sampler_name": "euler", **inputs}
    conds = {"positive": positive or text(0), "negative": negative or text(1)}
    return run("KSampler", model=model, latent_image=latent, scheduler="simple", **conds, **inputs)[
        "samples"
    ]


@dataclass
class Seen:
    """One model call."""

    slots: list | None  # in the sampled tensor; None if it was not windowed
    x: torch.Tensor
    sigma: float
    conds: dict

    @property
    def is_pass(self):
        """Of the video in bands, as opposed to a window or a reference clip."""
        return "diffvf_pass" in self.conds and self.conds["diffvf_pass"].reading is None

    @property
    def is_dilated(self):
        return self.slots != list(range(self.slots[0], self.slots[0] + len(self.slots)))


def of_the_video(calls):
    """Without those that make and read reference clips."""
    return [call for call in calls if call.is_pass] or calls


def spied(model, answer=None):
    """A clone of `model` and the list that its calls go to. `answer(seen)` replaces its x0."""
    calls = []

    def spy(executor, x, sigma, c_concat, c_crossattn, control, options, **conds):
        window = options.get("context_window")
        named = {"c_concat": c_concat, "c_crossattn": c_crossattn, "control": control, **conds}
        own, named = tree_map_only(torch.Tensor, torch.Tensor.cpu, (x.clone(), named))
        calls.append(Seen(window and list(window.index_list), own, float(sigma[0]), named))
        if answer:
            return answer(calls[-1]).to(x.device)
        return executor(x, sigma, c_concat, c_crossattn, control, options, **conds)

    clone = model.clone()
    clone.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "spy", spy)
    return clone, calls


@contextmanager
def passes(model):
    """The input shape of each pass through the network, watched without any patch."""
    shapes = []
    network = model.model.diffusion_model
    hook = network.register_forward_pre_hook(
        lambda _, args: shapes.append(tree_leaves(args)[0].shape)
    )
    try:
        yield shapes
    finally:
        hook.remove()


def advanced(model, latent, start, end, steps=4, add_noise=None, **conds):
    """One of the samplers of a split schedule."""
    return run(
        "KSamplerAdvanced",
        model=model,
        add_noise=add_noise or ("disable" if start else "enable"),
        noise_seed=0 if start else 3,
        steps=steps,
        cfg=1.0,
        sampler_name="euler",
        scheduler="simple",
        **{"positive": text(0), "negative": text(1), **conds},
        latent_image=latent,
        start_at_step=start,
        end_at_step=end,
        return_with_leftover_noise="enable" if end < steps else "disable",
    )


def with_two_models(model, negative_model, latent, sigmas):
    """Through the stock guider that runs the negative prompt on a model of its own."""
    conds = {"positive": text(0), "negative": text(1)}
    guider = run("DualModelGuider", model=model, model_negative=negative_model, **conds, cfg=3.0)
    return run(
        "SamplerCustomAdvanced",
        noise=run("RandomNoise"),
        guider=guider,
        sampler=run("KSamplerSelect"),
        sigmas=torch.tensor(sigmas),
        latent_image=latent,
    )["samples"]
