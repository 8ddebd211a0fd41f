"""The plan that a sampler will follow, found before it runs."""

from contextlib import suppress
from dataclasses import replace

import torch

from ..models.layout import Layout
from ..plan.plan import Plan
from ..run.other_patches import refuse_context_windows
from ..run.prepare import layout_of, levels_of, prepare
from ..run.source import require_length
from ..timeline.hand_over import SOURCE_SHOWS, Start, received
from . import dry_latent
from .countdown import work_of
from .dry_model import Unknown
from .dry_run import DryRun

ANY_SCHEDULE = [1.0, 0.5, 0.0]


def layout_for(dry: DryRun) -> Layout:
    latent_format, length = dry.bare.model.latent_format, dry.latent.latent["samples"].shape[2]
    size = [side // latent_format.spacial_downscale_ratio for side in dry.latent.pixels or (0, 0)]
    channels = latent_format.latent_channels
    shape = (1, channels, length, *size) if dry.family.axis else (length, channels, *size)
    layout = layout_of(dry.model, [torch.Size(max(side, 1) for side in shape)], dry.conds)
    # As in a run, Control Video's latent has no reference yet.
    sources = map(dry.graph.kind, dry.graph.upstream(dry.node, dry_latent.INPUTS))
    return replace(layout, references=0) if "DiffVFControlVideo" in sources else layout


def _redraws(dry: DryRun) -> bool:
    """Below full noise the latent must be a video, unless an earlier sampler has begun it."""
    for node in dry.graph.upstream(dry.node, dry_latent.INPUTS):
        if "latent_image" in dry.graph.inputs(node) and (first := dry.of(node)).adds_noise:
            return levels_of(first.model, first.sigmas())[0] < SOURCE_SHOWS
    return False


def _start(dry: DryRun, layout: Layout) -> Start:
    samples, mask = dry.latent.latent["samples"], dry.latent.latent.get("noise_mask")
    if not dry.family.axis:
        return Start(samples, samples, None)
    return received(Start(torch.ones(1), samples, mask), layout, first_level=1.0)


def plan_for(dry: DryRun) -> tuple[Plan, bool]:
    """And whether its schedule is the real one."""
    refuse_context_windows(dry.model.model_options)
    layout = layout_for(dry)
    start, sigmas = _start(dry, layout), ANY_SCHEDULE
    with suppress(Unknown):
        start = replace(start, redraws=_redraws(dry), continues=not dry.adds_noise)
        sigmas = dry.sigmas()
    plan = prepare(dry.model, layout, {"positive": dry.conds}, sigmas, start, dry.sampler()).plan
    sources = (dry.graph.source(node, ("source",)) for node in dry.graph.patches(dry.node))
    if plan.settings.guidance and (source := next(filter(None, sources), None)):
        with suppress(Unknown):
            require_length(dry_latent.latent_from(dry, source).latent["samples"].shape[2], layout)
    return plan, sigmas is not ANY_SCHEDULE


def later_work(dry: DryRun) -> tuple[float, int]:
    """That of the samplers after this one, at its pace, and how many of them cannot be counted."""
    later = set(dry.graph.downstream(dry.node)).intersection(dry.graph.samplers())
    works = []
    for other in map(dry.of, filter(dry.graph.patches, later)):
        with suppress(Unknown, ValueError):
            plan, has_steps = plan_for(other)
            same_size = dry.latent.pixels and other.latent.pixels == dry.latent.pixels
            if has_steps and (same_size or not other.adds_noise):
                works.append(sum(map(work_of, plan.evaluations)) * _prompts(other) / _prompts(dry))
    return sum(works), len(later) - len(works)


def _prompts(dry: DryRun) -> int:
    """That each call runs."""
    scales = (dry.known(node, "cfg") for node in dry.graph.upstream(dry.node, ("guider",)))
    return 1 if next(filter(None, scales), 1) == 1 else 2
