"""Each mechanism in a default, taken out alone."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .. import host, trial
from ..toy.models import HILLS, Toy
from ..trial import Task
from .quality import DIGITS, Case
from .section import Results, Rows, Section, table

TEXT, IMAGE, LONG_TEXT = Case(False, 4, 8, 1), Case(True, 4, 8, 1), Case(False, 12, 4, 1)


@dataclass(frozen=True)
class Ablation:
    case: Case
    change: Callable[[], AbstractContextManager[Any]] = nullcontext
    preset: str = "balanced"
    sampler: str = "euler"
    at_the_end: bool = False  # the image is the last frame


def _replacing(name: str, value: Any) -> Callable[[], AbstractContextManager[Any]]:
    return partial(patch, f"diffvf.engine.{name}", value)


def _bands_with(name: str, value: Any, case: Case = TEXT) -> Ablation:
    return Ablation(case, _replacing(f"plan.bands.{name}", value))


def _true_distance(pattern: Any, distance: int, queries: int) -> int:
    return distance


def _without(part: str, **values: Any) -> Callable[[], AbstractContextManager[Any]]:
    """The preset with other values in one part. A node cannot ask for its own defaults."""
    expand = host.engine("plan.presets").expand

    def changed(*given: Any) -> Any:
        settings = expand(*given)
        return replace(settings, **{part: replace(getattr(settings, part), **values)})

    return _replacing("plan.presets.expand", changed)


@contextmanager
def _each_anchor_once() -> Iterator[None]:
    """As many distinct anchors as before. The band gets the keys that their repeats took."""
    with (
        _without("fuse", strength=1 / 3)(),
        _replacing("plan.bands.REPEATS", 1)(),
        _replacing("plan.geometry.REPEATS", 1)(),
    ):
        yield


def _ablations() -> dict[str, Ablation]:
    windows = partial(Ablation, TEXT, preset="windows")
    return {
        "Text: `balanced`": Ablation(TEXT),
        "Text: no anchors": Ablation(TEXT, _without("fuse", strength=0.0)),
        "Text: no hybrid noise": Ablation(TEXT, _without("noise", fresh=1.0)),
        "Text: all anchors in every block": _bands_with("EARLY_BLOCKS", 0),
        "Text: no anchors in early blocks": _bands_with("EARLY_ANCHORS", 0),
        "Text: each anchor once": Ablation(TEXT, _each_anchor_once),
        "Text: anchors at their true distance": _bands_with("_Pattern._in_reach", _true_distance),
        "Text: a centred band": _bands_with("AHEAD", 0.5),
        "12×: `balanced`": Ablation(LONG_TEXT),
        "12×: passes share no anchors": Ablation(
            LONG_TEXT, _replacing("plan.geometry.REPEATS", math.inf)
        ),
        "Image: `balanced`": Ablation(IMAGE),
        "Image: the picture in every block": _bands_with("GIVEN_FROM", 0, IMAGE),
        "End image: `balanced`": Ablation(IMAGE, at_the_end=True),
        "End image: the picture is no anchor": Ablation(
            IMAGE, _replacing("models.layout.Layout.given", lambda *_: set()), at_the_end=True
        ),
        "Windows: `windows`": windows(),
        "Windows: no hybrid noise": windows(_without("noise", fresh=1.0)),
        "Windows: no lead-in": windows(_without("windows", lead_in=False)),
        "Windows: flat weights": windows(_without("windows", weighting="flat")),
        "Windows, lcm: `windows`": windows(sampler="lcm"),
        "Windows, lcm: plain noise at each step": windows(
            _without("noise", every_step=0.0), sampler="lcm"
        ),
    }


def _measure(toy: Toy, seed: int) -> Rows:
    rows = {}
    for name, own in _ablations().items():
        if own.at_the_end and toy is not HILLS:  # the other model knows only a first frame
            continue
        task = own.case.task(toy, seed, own.case.times)
        if own.at_the_end:
            task = Task.from_image(toy, seed, task.length, end=True)
        with own.change():
            model = trial.preset(toy, own.preset)
            latents = task.sample(model, steps=own.case.steps, sampler_name=own.sampler)
        rows[name] = task.scores(latents)
    return rows


def _report(results: Results, folder: Path) -> str:
    """Each ablation's change from the preset above it, seed by seed."""
    lines, preset = [], ""
    for row in results.rows:
        preset = row if row.endswith("`") else preset
        less = None if row == preset else preset
        cells = (results.cell(row, score, digits, less=less) for score, digits in DIGITS.items())
        lines.append([*row.split(": "), *cells])
    return table(["Task", "Method", *map(str.capitalize, DIGITS)], lines)


def section(toy: Toy) -> Section:
    return Section(16, partial(_measure, toy), _report)
