"""What only the whole workflow shows: its saved frame rate, likely mistakes, and whom to blame."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..plan.plan import Plan
from ..run.memory import Needs
from ..timeline import cues, speech
from . import dry_latent
from .chart import Chart
from .dry_model import Unknown
from .dry_run import DryRun, NodeError
from .graph import Graph

SAME_RATE = 0.01  # in fps: a typed rate is rounded
SAVERS = ("CreateVideo", "DiffVFDecodeVideo", "SaveWEBM", "SaveAnimatedWEBP")
# The input to change, for errors that name none.
BY_SUBJECT = {
    r"keyframes? (is )?at": "seconds",
    r"^(A|No|The) (\w+ )?prompt|^Line \d": "timeline start_seconds",
    r"sigmas": "max_shift sigmas scheduler",
    r"frames|latent": "length",
}


# The parts of a chart that depend on the schedule.
WITHOUT_STEPS: dict[str, Any] = {"cost": "", "calls": [], "curves": {}}


def chart_for(dry: DryRun, plan: Plan, needs: Needs | None) -> Chart:
    after = map(dry.graph.kind, dry.graph.downstream(dry.node))
    if needs and not {"VAEDecode", "VAEDecodeTiled"}.isdisjoint(after):
        needs = replace(needs, ram=needs.ram + needs.frames)
    return Chart(plan, needs, saved_fps(dry), dry_latent.saved_frames(dry), tuple(notes(dry, plan)))


def saved_fps(dry: DryRun) -> float | None:
    """The rate that a node after the sampler saves at, if one is typed there."""
    for node in dry.graph.downstream(dry.node):
        if dry.graph.kind(node) in SAVERS:
            with suppress(Unknown):
                return dry.value(node, "fps") or None
    return None


def notes(dry: DryRun, plan: Plan) -> Iterator[str]:
    job, fps = plan.job, saved_fps(dry)
    if fps and abs(fps - job.fps) > SAME_RATE and (job.keyframes or len(job.parts) > 1):
        yield (
            f"Times are counted at {job.fps:g} fps, and the video is saved at {fps:g}. Set fps to "
            f"{fps:g} where the times are typed."
        )
    if any(span.start.share for part in job.parts for span in part.spans):
        yield "The shots have no times, so they share the video's length evenly."
    if plan.geometry.window < plan.geometry.length:
        yield from _untimed_prompts(dry, plan)
        for other in _unpatched_samplers(dry.graph, dry.node):
            yield (
                f"{dry.graph.title(other)} has no Diff-VF node on its model, so it gets the whole "
                "video at once. Give that model a Long Video node too."
            )


def _untimed_prompts(dry: DryRun, plan: Plan) -> Iterator[str]:
    if any(part.spans for part in plan.parts):
        return
    texts = [cond["cross_attn"] for cond in dry.conds]
    if plan.job.model.audio and any(map(speech.spoken_seconds, texts)):
        yield "Every part of the video will say the prompt's line. Time it with Prompt Timeline."
    if any(map(cues.lists_shots, texts)):
        yield "Every part of the video will replay the prompt's shots. Use Prompt Timeline."


def _unpatched_samplers(graph: Graph, sampler: str) -> list[str]:
    """Those that work on the same latent, before or after."""
    before = set(graph.upstream(sampler, dry_latent.INPUTS))

    def shares_the_job(other: str) -> bool:
        first, second = (other, sampler) if other in before else (sampler, other)
        return _is_one_job(graph, first, second)

    return [own for own in graph.samplers() if not graph.patches(own) and shares_the_job(own)]


def _is_one_job(graph: Graph, first: str, second: str) -> bool:
    chain = list(graph.upstream(second, dry_latent.INPUTS))
    return first in chain and "DiffVFKeepRanges" not in map(graph.kind, chain[: chain.index(first)])


def blamed(dry: DryRun, error: ValueError) -> str:
    """The message, after the node to change."""
    if isinstance(error, NodeError):
        return f"{dry.graph.title(error.node)}: {error}"
    message, graph = str(error), dry.graph
    names = re.findall(r"\w+_\w+|\bloop\b", message)
    subjects = (own for pattern, own in BY_SUBJECT.items() if re.search(pattern, message))
    for name in (*names, *next(subjects, "").split()):
        having = [node for node in graph.ancestors(dry.node) if name in graph.inputs(node)]
        quoted = [node for node in having if f" {graph.input(node, name)}" in message]
        if having:
            return f"{graph.title((quoted or having)[0])}, {name}: {message}"
    return message
