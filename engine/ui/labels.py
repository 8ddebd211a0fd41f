"""The text of each prompt span, which a sampler has only as an embedding."""

from collections import Counter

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
    return _shared_text_last(
        {span: cond["cross_attn"] for cond in every if (span := span_of(cond))}
    )


def _shared_text_last(prompts: dict[Span, str]) -> dict[Span, str]:
    """A label shows only its first words, which should tell it from the others."""
    counts = Counter(line for prompt in prompts.values() for line in set(prompt.splitlines()))

    def label(lines: list[str]) -> str:
        shared = " ".join(line for line in lines if counts[line] == len(prompts))
        rest = " ".join(line for line in lines if counts[line] < len(prompts))
        return f"{rest} (in every prompt: {shared})" if rest and shared else rest or shared

    return {span: label(prompt.splitlines()) for span, prompt in prompts.items()}
