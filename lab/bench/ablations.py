"""Each mechanism in a default, taken out alone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .. import host, trial
from ..toy.models import Toy
from . import direction
from .quality import DIGITS, Case
from .section import Results, Rows, Section, table

TEXT, IMAGE = Case(False, 4, 4, 1), Case(True, 4, 4, 1)
COLUMNS = DIGITS | {"join": 2}


@dataclass(frozen=True)
class Ablation:
    case: Case
    change: Callable[[], AbstractContextManager[Any]] = nullcontext
    preset: str = "balanced"
    sampler: str = "euler"
    extends: bool = False  # a true clip


def _replacing(name: str, value: Any) -> Callable[[], AbstractContextManager[Any]]:
    return partial(patch, f"diffvf.engine.{name}", value)


def _with(name: str, value: Any, **job: Any) -> Ablation:
    return Ablation(TEXT, _replacing(name, value), **job)


def _without(part: str, **values: Any) -> Callable[[], AbstractContextManager[Any]]:
    """The preset with other values in one part."""
    expand = host.engine("plan.presets").expand

    def changed(*given: Any) -> Any:
        settings = expand(*given)
        return replace(settings, **{part: replace(getattr(settings, part), **values)})

    return _replacing("plan.presets.expand", changed)


def _ablations() -> dict[str, Ablation]:
    windows = partial(Ablation, TEXT, preset="windows")
    return {
        "Text: `balanced`": Ablation(TEXT),
        "Text: no reference": Ablation(TEXT, _without("fuse", strength=0.0)),
        "Text: the reference for every late head": _with("bands.heads.LOOKS_FAR", 0),
        "Text: the reference in early blocks too": _with("bands.heads.EARLY_BLOCKS", 0),
        "Text: keys at no distance": _with(
            "models.rope.Rope.at_any_distance", lambda _, keys, far: keys
        ),
        "Text: a centred band": _with("plan.bands.AHEAD", 0.5),
        "Text: a reference of a whole window": _with("plan.references.CLIP_SHARE", 1),
        "Image: `balanced`": Ablation(IMAGE),
        "Image: no reference": Ablation(IMAGE, _without("fuse", strength=0.0)),
        "Extension: `balanced`": Ablation(TEXT, extends=True),
        "Extension: kept latents as noisy as new ones": _with(
            "run.denoiser.KEPT_LEVEL", 1, extends=True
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
        task = own.case.task(toy, seed, own.case.times)
        task = direction.extension(toy, task) if own.extends else task
        with own.change():
            model = trial.preset(toy, own.preset)
            latents = task.sample(model, steps=own.case.steps, sampler_name=own.sampler)
        rows[name] = direction.kept_scores(task, latents) if own.extends else task.scores(latents)
    return rows


def _report(results: Results, folder: Path) -> str:
    """Each ablation's change from the preset above it, seed by seed."""
    lines, preset = [], ""
    for row in results.rows:
        preset = row if row.endswith("`") else preset
        less = None if row == preset else preset
        cells = (results.cell(row, score, digits, less=less) for score, digits in COLUMNS.items())
        lines.append([*row.split(": "), *cells])
    return table(["Task", "Method", *map(str.capitalize, COLUMNS)], lines)


def section(toy: Toy) -> Section:
    return Section(16, partial(_measure, toy), _report)
