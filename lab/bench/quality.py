"""Every method on the same prompts and start images, under several samplers and lengths."""

from functools import partial
from pathlib import Path
from typing import NamedTuple, override

from .. import rivals, trial
from ..rivals import CONTEXT_WINDOWS
from ..toy.models import Toy
from ..trial import Task
from . import pictures
from .meters import noise_levels
from .section import Results, Rows, Section, table

NATIVE = "One native clip"
NATIVE_CLIPS = 3  # for each seed, since one short clip says little about motion
DIGITS = {"identity": 2, "motion": 2, "novelty": 1, "scenery": 1, "seam": 1, "ghost": 3, "drift": 3}
# What each score is a ratio to.
BASES = {**dict.fromkeys(DIGITS, CONTEXT_WINDOWS), "motion": NATIVE}


class Case(NamedTuple):
    from_image: bool
    times: int  # the length, in windows
    steps: int
    cfg: float

    @override
    def __str__(self) -> str:
        source = "Image" if self.from_image else "Text"
        return f"{source}, {self.times}×, {self.steps} steps, CFG {self.cfg:g}"

    def task(self, toy: Toy, seed: int, times: int) -> Task:
        make = Task.from_image if self.from_image else Task.from_text
        return make(toy, seed, times * toy.window)

    def includes(self, method: str) -> bool:
        if method == rivals.CACHED:
            return self.steps > 4  # it skips nothing on a short schedule
        if method in (rivals.STATIC, "`windows`"):
            return self.steps == 4
        if method == rivals.RETAINING:
            return self.from_image
        return method != "`paper`" or self == CASES[0]


# Every level of each factor, from text and from an image. All 16 would take six times as long.
CASES = [
    Case(False, 4, 4, 1),
    Case(False, 4, 4, 5),
    Case(False, 4, 20, 5),
    Case(False, 12, 4, 1),
    Case(True, 4, 4, 1),
    Case(True, 4, 4, 5),
    Case(True, 4, 20, 1),
    Case(True, 12, 4, 1),
]


def _native(toy: Toy, case: Case, seed: int) -> dict[str, float]:
    tasks = [case.task(toy, seed + 1000 * n, 1) for n in range(NATIVE_CLIPS)]
    scores = [t.scores(t.sample(trial.model(toy), steps=case.steps, cfg=case.cfg)) for t in tasks]
    names = DIGITS.keys() - {"novelty", "scenery"}  # those two look a whole clip back
    return {name: sum(own[name] for own in scores) / len(scores) for name in names}


def _measure(toy: Toy, seed: int) -> Rows:
    rows = {}
    for case in CASES:
        rows[f"{case}: {NATIVE}"] = _native(toy, case, seed)
        task = case.task(toy, seed, case.times)
        for name, method in rivals.methods(toy).items():
            if case.includes(name):
                with noise_levels(trial.model(toy)) as levels:
                    latents = method(task, steps=case.steps, cfg=case.cfg)
                rows[f"{case}: {name}"] = {**task.scores(latents), "steps run": len(levels)}
    return rows


def _ratios(results: Results) -> str:
    def line(case: Case, preset: str) -> list[str]:
        row = f"{case}: {preset}"
        cells = (results.cell(row, score, over=f"{case}: {base}") for score, base in BASES.items())
        return [str(case), preset, *cells]

    lines = (line(case, preset) for preset in ("`balanced`", "`fast`") for case in CASES)
    return table(["Case", "Preset", *map(str.capitalize, BASES)], lines)


def _report(toy: Toy, results: Results, folder: Path) -> str:
    shown = ("`balanced`", "`fast`", CONTEXT_WINDOWS, rivals.RETAINING, rivals.CHAINING)
    task, methods = Task.from_image(toy, 1000, 4 * toy.window), rivals.methods(toy)
    videos = {name: methods[name](task, steps=8, cfg=5.0) for name in shown}
    pictures.strip(videos, folder / f"frames-{toy.name}.png", every=toy.window)
    caption = "A tiny lab model at four times its length. The subject should keep its look."
    pictures.animation(videos, caption, folder / f"{toy.name}.gif")
    columns = {**DIGITS, "steps run": 0}
    every_method = table(["Case", "Method", *map(str.capitalize, columns)], results.lines(columns))
    return f"{_ratios(results)}\n\n{every_method}"


def section(toy: Toy) -> Section:
    return Section(12, partial(_measure, toy), partial(_report, toy))
