"""The text of each prompt span, which a sampler has only as an embedding."""

from ..plan.parts import Span
from ..plan.plan import Plan
from ..timeline.dialogue import said_once
from ..timeline.spans import span_of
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
