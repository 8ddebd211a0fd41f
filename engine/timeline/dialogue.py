"""A line is said once. Every window that reads it would say it again, so few are given it."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..models.family import Cond
from ..plan.parts import Span
from ..plan.timecodes import Time
from . import speech
from .spans import LINE_KEY, Spanned, span_of, with_span

SHORTEST_SILENCE = 1.0  # in seconds; less leaves no time to say anything again


@dataclass(frozen=True, eq=False)
class Line:
    seconds: float
    afterward: Cond  # the prompt's text, encoded without the line


def encoded(clip: Any, prompt: str, span: Span, **options: Any) -> list[Any]:
    def encode(text: str) -> list[Any]:
        return clip.encode_from_tokens_scheduled(clip.tokenize(text, **options))

    conditioning = encode(prompt)
    if seconds := speech.spoken_seconds(prompt):
        silent = encode(speech.after_speaking(prompt))
        conditioning = [
            [text, {**extras, LINE_KEY: Line(seconds, {**quiet_extras, "cross_attn": quiet})}]
            for (text, extras), (quiet, quiet_extras) in zip(conditioning, silent, strict=True)
        ]
    return with_span(conditioning, span)


def said_once(conds: Sequence[Cond], frames: int, fps: float) -> list[Cond]:
    return [piece for cond in conds for piece in _split(cond, frames, fps)]


def _split(cond: Cond, frames: int, fps: float) -> Iterator[Cond]:
    line, span = cond.get(LINE_KEY), span_of(cond)
    if not (line and span):
        yield cond
        return
    rate = span.fps or fps
    start, end = (min(frame, frames) / rate for frame in span.frames(fps, frames))
    if end - start < line.seconds + SHORTEST_SILENCE:
        yield cond
        return
    said = Time(start + line.seconds)
    yield Spanned.put(cond, replace(span, end=said))
    afterward = {**cond, **line.afterward, "uuid": uuid.uuid4()}
    yield Spanned.put(afterward, replace(span, start=said, cut=False))
