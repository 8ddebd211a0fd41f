"""From what a sampler was given to its plan. It needs no weights, so the preview uses it too."""

from collections.abc import Sequence
from typing import Any

from comfy.model_base import BaseModel
from torch import Tensor

from ..editing import spans
from ..method.plan import Job, Plan
from ..method.planning import make_plan
from ..method.settings import Settings
from ..models.family import IMAGE_KEYS, Cond
from ..models.layout import Layout
from ..models.levels import is_flow, noise_level
from . import source

KEY = "diffvf"  # of the Settings in a model's options, and of our wrappers


def prepare(
    patcher: Any,
    layout: Layout,
    conds: dict[str, list[Cond]],
    sigmas: Sequence[float],
    mask: Tensor | None = None,
) -> Plan:
    settings: Settings = patcher.model_options[KEY]
    model_sampling = patcher.get_model_object("model_sampling")
    # A mask function, as in Differential Diffusion, may free latents that the mask keeps.
    free = layout.free(None if "denoise_mask_function" in patcher.model_options else mask)
    guidance = settings.guidance
    job = Job(
        layout.family,
        is_flow(model_sampling),
        spans.parts(conds, layout.family.timebase, layout.length),
        [noise_level(model_sampling, sigma) for sigma in sigmas],
        kept=frozenset(latent for latent in range(layout.length) if not free[latent]),
        has_image=any(IMAGE_KEYS & cond.keys() for entries in conds.values() for cond in entries),
        kept_look_noisy=type(patcher.model).scale_latent_inpaint is BaseModel.scale_latent_inpaint,
        source_is_enough=not guidance or source.is_enough(guidance.source, layout, mask),
    )
    return make_plan(settings, job)
