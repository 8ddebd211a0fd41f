"""Prompt spans as ComfyUI conditioning, and which conds each part of the timeline gets."""

from collections.abc import Sequence
from typing import Any, NoReturn

import comfy.conds

from ..method.timebase import Timebase
from ..method.timeline import Part, Span, split
from ..models.family import Cond, Family

KEY = "diffvf_span"
# The keys of a cond that belong to its prompt alone.
TEXT_KEYS = {
    "cross_attn",
    "attention_mask",
    "pooled_output",
    "strength",
    "text",
    "uuid",
    "model_conds",
}


class _Mark(comfy.conds.CONDConstant):
    """Diff-VF takes this off before each call. Alone, ComfyUI would average the prompts."""

    def process_cond(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "These prompts have times, but the model has no Diff-VF node to apply them. Put "
            "Long Video (Diff-VF) between the model and this sampler."
        )


def with_span(conditioning: list[Any], span: Span) -> list[Any]:
    return [
        [text, {**extras, "model_conds": {**extras.get("model_conds", {}), KEY: _Mark(span)}}]
        for text, extras in conditioning
    ]


def span_of(cond: Cond) -> Span | None:
    mark = cond["model_conds"].get(KEY)
    return mark and mark.cond


def for_part(conds: Sequence[Cond], part: Part) -> list[Cond]:
    """The conds whose span covers `part`, or else those that have no span."""
    spanned = [cond for cond in conds if span_of(cond) in part.spans]
    return spanned or [cond for cond in conds if span_of(cond) is None]


def differ_only_in_text(conds: Sequence[Cond], family: Family) -> bool:
    """Whether the spans among `conds` have the same pictures, controls, LoRAs and masks."""
    if not any(map(span_of, conds)):
        return True
    textual = TEXT_KEYS.union(family.tokens.text_keys if family.tokens else ())
    first, *others = ({k: v for k, v in cond.items() if k not in textual} for cond in conds)
    return all(
        own.keys() == first.keys()
        and all(
            value is first[key] or comfy.conds.is_equal(value, first[key])
            for key, value in own.items()
        )
        for own in others
    )


def parts(conds: dict[str, list[Cond]], timebase: Timebase, length: int) -> list[Part]:
    """The timeline of the guider's named cond lists, each of which must cover all of it."""
    spans = [span for entries in conds.values() for cond in entries if (span := span_of(cond))]
    timeline = split(set(spans), timebase, length)
    for name, entries in conds.items():
        for part in timeline:
            if entries and not for_part(entries, part):
                edges = (part.latents.start, part.latents.stop)
                start, end = (timebase.frames(edge) / spans[0].fps for edge in edges)
                raise ValueError(
                    f"No {name} prompt covers {start:.2f} s to {end:.2f} s. Extend a span over "
                    "that gap, or combine the spans with a prompt that has no span."
                )
    return timeline
