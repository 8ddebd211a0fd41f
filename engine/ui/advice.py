"""What only the whole workflow shows: its saved frame rate, likely mistakes, and whom to blame."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..plan.errors import InputError
from ..plan.plan import Plan
from ..run.memory import Needs
from ..timeline import cues, speech
from . import dry_latent
from .chart import Chart
from .dry_run import DryRun
from .graph import INCIDENTAL, RESEEDING, Graph

SAME_RATE = 0.01  # in fps: a typed rate is rounded
SAVERS = ("CreateVideo", "DiffVFDecodeVideo", "SaveWEBM", "SaveAnimatedWEBP")
# The parts of a chart that depend on the schedule.
WITHOUT_STEPS: dict[str, Any] = {"cost": "", "calls": [], "curves": {}}


def chart_for(dry: DryRun, plan: Plan, needs: Needs | None) -> Chart:
    after = map(dry.graph.kind, dry.graph.downstream(dry.node))
    if needs and not {"VAEDecode", "VAEDecodeTiled"}.isdisjoint(after):
        needs = replace(needs, ram=needs.ram + needs.frames)
    return Chart(plan, needs, saved_fps(dry), saved_frames(dry), tuple(notes(dry, plan)))


def signatures(dry: DryRun) -> dict[str, str]:
    """Equal for a workflow in the editor and in the queue, unless it has been edited since."""
    saved = f" {saved_fps(dry) or 0:g} {saved_frames(dry)}"
    return {
        "signature": dry.graph.signature(dry.node, INCIDENTAL) + saved,
        "wording": dry.graph.signature(dry.node, RESEEDING) + saved,
    }


def saved_fps(dry: DryRun) -> float | None:
    """The rate that a node after the sampler saves at, if one is typed there."""
    savers = (node for node in dry.graph.downstream(dry.node) if dry.graph.kind(node) in SAVERS)
    return next((dry.known(node, "fps") or None for node in savers), None)


def saved_frames(dry: DryRun) -> int | None:
    """Where Decode Long Video trims the video, if it does."""
    after = dry.graph.downstream(dry.node)
    decoders = (node for node in after if dry.graph.kind(node) == "DiffVFDecodeVideo")
    return next((dry.known(node, "frames") or None for node in decoders), None)


def notes(dry: DryRun, plan: Plan) -> Iterator[str]:
    job, fps = plan.job, saved_fps(dry)
    whole, usual_fps = job.saved
    if fps and abs(fps - usual_fps) > SAME_RATE and (job.keyframes or len(job.parts) > 1):
        yield (
            f"Times are counted at {usual_fps:g} fps, and the video is saved at {fps:g}. Set fps "
            f"to {fps:g} where the times are typed."
        )
    if (frames := saved_frames(dry) or 0) > whole:
        yield (
            f"Decode Long Video will refuse to save {frames} frames, since the video has "
            f"{whole}. Lower its frames, or make the video longer."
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


def blamed(dry: DryRun, error: InputError) -> str:
    """The message, after the node to change."""
    graph, origin = dry.graph, error.origin
    having = [node for node in graph.ancestors(dry.node) if origin.input in graph.inputs(node)]
    holding = (
        node for node in having if origin.value and dry.known(node, origin.input) == origin.value
    )
    node = next(filter(None, (origin.node, *holding, *having)), None)
    place = ", ".join(filter(None, (node and graph.title(node), origin.input)))
    return f"{place}: {error}" if node else str(error)
