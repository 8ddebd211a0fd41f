"""The text of each prompt span, which a sampler has only as an embedding."""

from ..editing.dialogue import said_once
from ..editing.spans import span_of
from ..method.plan import Plan
from ..method.timeline import Span
from .dry_model import Unknown
from .dry_run import DryRun


def labels(dry: DryRun, plan: Plan) -> dict[Span, str]:
    """Empty, if a prompt has to be computed."""
    try:
        conds = dry.conds
    except Unknown:
        return {}
    frames = plan.job.model.timebase.frames(plan.job.length)
    every = [*conds, *said_once(conds, frames, plan.job.fps)]
    return {span: cond["cross_attn"] for cond in every if (span := span_of(cond))}
