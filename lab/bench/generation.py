"""Every method on one task: a video four times the model's length, in 20 Euler steps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .. import trial
from ..host import run
from ..trial import Trial, generate
from . import pictures
from .memory import peak_bytes
from .section import Results, Rows, Section, table

CORE, NATIVE = "Context Windows", "One native clip"
NATIVE_CLIPS = 4  # a seed; they are short, so one alone says little about motion
SCORES = {
    **{"drift": 3, "morph": 2, "motion": 2, "pan": 2},
    **{"novelty": 2, "ghost": 3, "seam": 2, "prompt": 2},
}


def _long(model: Callable[[], Any], **inputs: Any) -> Callable[[int], Trial]:
    return lambda seed: generate(model(), seed, **inputs)


def _lazy_core() -> Any:
    # At its default threshold of 0.2 it saves less than `fast` does.
    return run("LazyCache", model=trial.core(), reuse_threshold=0.6)


METHODS = {
    "No windows": _long(trial.model),
    CORE: _long(trial.core),
    "Context Windows, LazyCache": _long(_lazy_core),
    "Context Windows, 10 steps": _long(trial.core, steps=10),
    **{f"`{name}`": _long(partial(trial.preset, name)) for name in ("balanced", "fast", "paper")},
    "Windows alone": _long(partial(trial.paper_nodes, "HNI TES")),
    "`paper` without dilated clips": _long(partial(trial.paper_nodes, "TES")),
    "`paper` without hybrid noise": _long(partial(trial.paper_nodes, "HNI")),
    "`paper` with flat windows": _long(partial(trial.paper_nodes, "WWS")),
    "`paper`, w = 0.5": _long(partial(trial.paper_nodes, fresh_noise=0.5)),
    "`paper`, α = 1": _long(partial(trial.paper_nodes, strength=1.0)),
    "`paper`, c_s = 2": _long(partial(trial.paper_nodes, decay=2.0)),
}


def native(seed: int, **inputs: Any) -> dict[str, float]:
    made = generate(trial.model(), seed, trial.WINDOW, NATIVE_CLIPS, **inputs)
    scores = made.scores(trial.actions_for(seed, NATIVE_CLIPS))
    return {name: value for name, value in scores.items() if name not in ("seconds", "novelty")}


def _measure(seed: int) -> Rows:
    generate(trial.model(), seed, steps=1)  # so that no row pays for loading
    actions = trial.actions_for(seed)
    return {
        NATIVE: native(seed),
        **{name: make(seed).scores(actions) for name, make in METHODS.items()},
    }


def _report(results: Results, folder: Path) -> str:
    def line(row: str) -> list[str]:
        peak = f"{peak_bytes(partial(METHODS[row], 0)) / 2**20:.1f}" if row in METHODS else ""
        ratios = [results.cell(row, score, over=CORE) for score in ("cost", "seconds")]
        return [row, *ratios, peak, *(results.cell(row, *score) for score in SCORES.items())]

    shown = {
        name: METHODS[name](1000).latents
        for name in ("`balanced`", "`fast`", CORE, "Windows alone")
    }
    pictures.strip(shown, folder / "frames.png")
    points = {
        row: (results.mean(row, "cost") / results.mean(CORE, "cost"), results.mean(row, "drift"))
        for row in list(METHODS)[1:9]
    }
    pictures.scatter(points, ("cost ÷ Context Windows'", "drift"), folder / "cost-drift.png")
    header = ["Method", "Cost ÷ core", "Time ÷ core", "Peak MiB", *map(str.capitalize, SCORES)]
    return table(header, map(line, results.rows))


SECTION = Section(18, _measure, _report)
