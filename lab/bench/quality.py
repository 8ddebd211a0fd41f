"""Every method on the same prompts and start images, under several samplers and lengths."""

from functools import partial
from pathlib import Path
from typing import NamedTuple, override

from .. import rivals, trial
from ..rivals import CHAINING, CONTEXT_WINDOWS
from ..toy.models import Toy
from ..trial import Task
from . import pictures
from .section import FIRST_SEED, Results, Rows, Section, table

NATIVE = "One native clip"
NATIVE_CLIPS = 2  # for each seed, since one short clip says little about motion
DIGITS = {
    **{"identity": 2, "drift": 3, "motion": 2, "pan": 2},
    **{"seam": 1, "ghost": 3, "novelty": 1, "scenery": 1},
}
# What each score is a ratio to.
BASES = {
    "drift": CHAINING,
    "motion": NATIVE,
    "pan": NATIVE,
    "seam": CONTEXT_WINDOWS,
    "ghost": NATIVE,
    "novelty": CONTEXT_WINDOWS,
}
OURS = ("`balanced`", "`fast`")


class Case(NamedTuple):
    from_image: bool
    times: int  # the length, in windows
    steps: int
    cfg: float
    videos: int = 0

    @override
    def __str__(self) -> str:
        source = "Image" if self.from_image else "Text"
        return f"{source}, {self.times}×, {self.steps} steps, CFG {self.cfg:g}"

    def task(self, toy: Toy, seed: int, times: int) -> Task:
        make = Task.from_image if self.from_image else Task.from_text
        return make(toy, seed, times * toy.window)

    def includes(self, method: str) -> bool:
        """The lesser rivals run only in the cheapest cases."""
        if method in (*OURS, CONTEXT_WINDOWS, CHAINING):
            return True
        if method == "`paper`" or (self.times, self.steps) != (4, 4):
            return False
        return self.from_image == (method == rivals.RETAINING)


CASES = [
    Case(from_image, times, steps, cfg, videos)
    for steps, cfg, lengths in ((4, 1, {4: 32, 12: 12}), (20, 5, {4: 8, 12: 2}))
    for from_image in (False, True)
    for times, videos in lengths.items()
]


def _native(toy: Toy, case: Case, seed: int) -> dict[str, float]:
    tasks = [case.task(toy, seed + 1000 * n, 1) for n in range(NATIVE_CLIPS)]
    scores = [t.scores(t.sample(trial.model(toy), steps=case.steps, cfg=case.cfg)) for t in tasks]
    names = DIGITS.keys() - {"novelty", "scenery"}  # those two look a whole clip back
    return {name: sum(own[name] for own in scores) / len(scores) for name in names}


def _measure(toy: Toy, seed: int) -> Rows:
    rows = {}
    for case in (case for case in CASES if seed < FIRST_SEED + case.videos):
        rows[f"{case}: {NATIVE}"] = _native(toy, case, seed)
        task = case.task(toy, seed, case.times)
        for name, method in rivals.methods(toy).items():
            if case.includes(name):
                latents = method(task, steps=case.steps, cfg=case.cfg)
                rows[f"{case}: {name}"] = task.scores(latents)
    return rows


def _ratios(results: Results) -> str:
    def line(case: Case, preset: str) -> list[str]:
        row = f"{case}: {preset}"
        wrong = (results.cell(f"{case}: {name}", "identity") for name in (preset, CHAINING, NATIVE))
        cells = (results.cell(row, score, over=f"{case}: {base}") for score, base in BASES.items())
        return [str(case), preset, *wrong, *cells]

    header = ["Case", "Preset", "Wrong", "Chaining's", "Native", *map(str.capitalize, BASES)]
    return table(header, (line(case, preset) for preset in OURS for case in CASES))


def _report(toy: Toy, results: Results, folder: Path) -> str:
    shown = ("`balanced`", "`fast`", CONTEXT_WINDOWS, rivals.RETAINING, rivals.CHAINING)
    task, methods = Task.from_image(toy, 1000, 4 * toy.window), rivals.methods(toy)
    videos = {name: methods[name](task, steps=8, cfg=5.0) for name in shown}
    pictures.strip(videos, folder / f"frames-{toy.name}.png", every=toy.window)
    caption = "A tiny lab model at four times its length. The subject should keep its look."
    pictures.animation(videos, caption, folder / f"{toy.name}.gif")
    every_method = table(["Case", "Method", *map(str.capitalize, DIGITS)], results.lines(DIGITS))
    return f"{_ratios(results)}\n\n{every_method}"


def section(toy: Toy) -> Section:
    return Section(
        max(case.videos for case in CASES), partial(_measure, toy), partial(_report, toy)
    )
