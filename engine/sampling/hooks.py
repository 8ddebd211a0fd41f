"""How Diff-VF attaches to a model, and the wrapper around each sampler that uses that model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from ..method.settings import Settings
from ..models.family import Cond
from ..models.layout import Layout
from ..models.table import family_of
from .events import Listener
from .hybrid_noise import with_hybrid_noise
from .memory import reserve
from .other_patches import refuse_context_windows, refuse_hidden_timelines
from .prepare import KEY, prepare
from .run import Run
from .version import require_supported_host

LISTENER = "diffvf_listener"


def patched(model: Any, listener: Callable[[], Listener], **parts: Any) -> Any:
    """A clone of `model` whose Settings have `parts` replaced. Each run makes a `listener`."""
    require_supported_host()
    family_of(model.model)
    refuse_context_windows(model.model_options)
    clone = model.clone()
    clone.model_options[KEY] = replace(clone.model_options.get(KEY, Settings()), **parts)
    clone.model_options[LISTENER] = listener
    clone.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, KEY)
    clone.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, KEY, sample)
    return clone


def sample(
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    mask: Tensor | None,
    *args: Any,
    latent_shapes: Sequence[torch.Size],
    **kwargs: Any,
) -> Tensor:
    """The OUTER_SAMPLE wrapper. It installs the other hooks in options that last for one run."""
    guider = executor.class_obj
    patcher, options = guider.model_patcher, guider.model_options
    refuse_context_windows(options)
    proceed = partial(executor, latent_shapes=latent_shapes, **kwargs)
    if len(sigmas) < 2:  # no steps, as after a split at the very end
        return proceed(noise, latent, sampler, sigmas, mask, *args)
    conds = [cond for entries in guider.conds.values() for cond in entries]
    layout = Layout.of(family_of(patcher.model), latent_shapes, conds)
    run = Run(
        partial(prepare, patcher, layout, _copied(guider.conds), sigmas.tolist(), mask),
        layout,
        patcher,
        options[LISTENER](),
    )
    plan = run.plan
    noise, sampler = with_hybrid_noise(plan, layout, noise, sampler)
    if plan.splits:
        layout.require_windowable()
        refuse_hidden_timelines(patcher, options)
        reserving = partial(reserve, plan, layout)
        add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, KEY, reserving, options, True)
    if run.guidance:
        sampler, sigmas = run.guidance.sampler(sampler), run.guidance.respaced(sigmas)
    add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, KEY, run.start, options, True)
    options["context_handler"] = run
    if mask is None or not plan.splits or "denoise_mask_function" in options:
        return proceed(noise, latent, sampler, sigmas, mask, *args)
    # What a mask keeps goes from sampler to sampler clean, and returns bit for bit. ComfyUI would
    # hand it on noisy, and the next sampler would keep that. So a later sampler noises it afresh.
    kept = mask == 0
    if not noise.any():
        drawn = torch.randn(noise.shape, generator=torch.Generator().manual_seed(0))
        noise = drawn.to(noise) * kept.to(noise.device)
    result = proceed(noise, latent, sampler, sigmas, mask, *args)
    return torch.where(kept.to(result.device), latent.to(result), result)


def _copied(conds: dict[str, list[Cond]]) -> dict[str, list[Cond]]:
    """ComfyUI goes on to process its conds in place."""
    return {name: [dict(cond) for cond in entries] for name, entries in conds.items()}
