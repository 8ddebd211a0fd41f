"""Prompt spans as ComfyUI conditioning, and which conds each part of the timeline gets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import comfy.conds

from ..models.family import Cond, Family, NamedConds, all_conds
from ..plan.errors import InputError
from ..plan.parts import Part, Span, split
from ..plan.timebase import Timebase
from .marked_conds import Mark

LINE_KEY = "diffvf_line"  # a spoken line; see dialogue.py
# The keys of a cond that belong to its prompt alone.
TEXT_KEYS = {
    *("cross_attn", "attention_mask", "pooled_output", "strength", "uuid", "model_conds"),
    LINE_KEY,
}


class Spanned(Mark):
    """Alone, ComfyUI would average the prompts."""

    key, subject = "diffvf_span", "These prompts have times"


def with_span(conditioning: list[Any], span: Span) -> list[Any]:
    return [[text, Spanned.put(extras, span)] for text, extras in conditioning]


def span_of(cond: Cond) -> Span | None:
    return Spanned.read(cond)


def textual_keys(family: Family) -> set[str]:
    return TEXT_KEYS.union(family.tokens.text_keys if family.tokens else ())


class Prompts:
    """One cond list, indexed so that a long timeline is not searched for every call."""

    def __init__(self, conds: Sequence[Cond]) -> None:
        self.conds = conds
        self.positions: defaultdict[Span | None, list[int]] = defaultdict(list)
        for position, cond in enumerate(conds):
            self.positions[span_of(cond)].append(position)

    def for_part(self, part: Part) -> list[Cond]:
        """The conds whose span covers `part`, or else those that have no span."""
        spanned = sorted(position for span in part.spans for position in self.positions[span])
        return [self.conds[position] for position in spanned or self.positions[None]]


def typed_fps(conds: Sequence[Cond]) -> float | None:
    return next((span.fps for cond in conds if (span := span_of(cond)) and span.fps), None)


def differ_only_in_text(conds: Sequence[Cond], family: Family) -> bool:
    """Whether the spans among `conds` have the same pictures, controls, LoRAs and masks."""
    if not any(map(span_of, conds)):
        return True
    textual = textual_keys(family)
    first, *others = (_without(textual, cond) for cond in conds)
    return all(_same(own, first) for own in others)


def distinct_but_for_text(conds: Sequence[Cond], family: Family) -> list[Cond]:
    """One of each set of `conds` that hold the very same pictures and controls."""
    textual = textual_keys(family)
    return list({tuple(map(id, _without(textual, cond).values())): cond for cond in conds}.values())


def _without(keys: set[str], cond: Cond) -> Cond:
    return {key: value for key, value in cond.items() if key not in keys}


def _same(one: Cond, other: Cond) -> bool:
    if one.keys() != other.keys():
        return False
    return all(one[key] is other[key] or comfy.conds.is_equal(one[key], other[key]) for key in one)


def parts(
    conds: NamedConds, timebase: Timebase, length: int, fps: float, padding: int
) -> list[Part]:
    """The timeline of the guider's named cond lists, each of which must cover all of it."""
    spans = [span for cond in all_conds(conds) if (span := span_of(cond))]
    timeline = split(set(spans), timebase, length, fps, padding)
    frames = timebase.frames(length) - padding
    for name, entries in conds.items():
        prompts = Prompts(entries)
        for n, part in enumerate(timeline):
            if entries and not prompts.for_part(part):
                edges = (part.latents.start, part.latents.stop)
                start, end = (min(timebase.frames(edge), frames) / fps for edge in edges)
                # The prompt before the gap ends too soon, or else the first one starts too late.
                beside = (prompts.for_part(other) for other in timeline[max(n - 1, 0) :])
                span = next(span_of(cond) for found in beside for cond in found)
                assert span
                raise InputError(
                    f"No {name} prompt covers {start:.2f} s to {end:.2f} s. Extend a span over "
                    "that gap, or combine the spans with a prompt that has no span.",
                    span.origin,
                )
    return timeline
