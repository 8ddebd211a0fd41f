"""How well an early filmstrip foretells the video, and what a filmstrip costs."""

import time
from pathlib import Path
from typing import Any

import torch
from comfy.latent_formats import Wan21
from torch import Tensor

from .. import host, trial
from ..toy import reading
from ..toy.models import TOYS, Toy
from ..trial import Task
from .section import Results, Rows, Section, table

SEEDS_SIDE_BY_SIDE = 6
SCHEDULES = ({"steps": 4, "cfg": 1.0}, {"steps": 20, "cfg": 5.0})
COLUMNS = {"Correlation": 2, "Matched to its video": 2, "Same subject": 2}
SIZES = {"480p, 20 s": (81, 60, 104), "720p, 60 s": (241, 90, 160)}
REPEATS = 10


def _predictions(toy: Toy, seed: int, schedule: dict[str, Any]) -> list[Tensor]:
    """After each step. The last is the video."""
    found: list[Tensor] = []

    def keep(step: dict[str, Tensor]) -> Tensor:
        found.append(Wan21().process_out(step["denoised"]).cpu())
        return step["denoised"]

    model = trial.preset(toy)
    model.set_model_sampler_post_cfg_function(keep)
    Task.from_text(toy, seed, 4 * toy.window).sample(model, **schedule)
    return found[-schedule["steps"] :]  # the reference clip's come first


def _foretelling(toy: Toy, early: Tensor, final: Tensor) -> dict[str, float]:
    """Correlations are of what sets each seed apart: its pictures less those of the mean seed."""
    apart = [(own - own.mean(0)).flatten(1) for own in map(reading.pictures, (early, final))]
    pairs = torch.corrcoef(torch.cat(apart))[: len(early), len(early) :]
    subjects = [toy.read(own).identity.mode(1).values for own in (early, final)]
    figures = pairs.diagonal(), pairs.argmax(1) == torch.arange(len(early)), torch.eq(*subjects)
    return {name: float(own.float().mean()) for name, own in zip(COLUMNS, figures, strict=True)}


def _auditions(seed: int) -> Rows:
    rows = {}
    for toy in TOYS.values():
        for schedule in SCHEDULES:
            # Seeds three apart have the same prompt.
            seeds = (seed + 3000 * n for n in range(SEEDS_SIDE_BY_SIDE))
            runs = [_predictions(toy, own, schedule) for own in seeds]
            steps = [torch.cat(each) for each in zip(*runs, strict=True)]
            for done in (1, 2) if len(steps) < 10 else (1, 2, 5):
                name = f"{toy.name}: {done} of {len(steps)}"
                rows[name] = _foretelling(toy, steps[done - 1], steps[-1])
    return rows


def _cost(seed: int) -> Rows:
    model, rows = trial.preset(TOYS["hills"]), {}
    filmstrip = host.engine("ui.filmstrip").Filmstrip.of(model, needed=True)
    assert filmstrip
    for name, shape in SIZES.items():
        video = torch.randn(1, 16, *shape)
        started = time.perf_counter()
        sizes = [len(filmstrip(video)["image"]) for _ in range(REPEATS)]
        seconds = (time.perf_counter() - started) / REPEATS
        rows[name] = {"milliseconds": 1000 * seconds, "kilobytes": sizes[0] / 1000}
    return rows


def _auditions_report(results: Results, folder: Path) -> str:
    return table(["Model", "Steps run", *COLUMNS], results.lines(COLUMNS))


def _cost_report(results: Results, folder: Path) -> str:
    lines = results.lines({"milliseconds": 0, "kilobytes": 0})
    return table(["Video", "Milliseconds on one CPU core", "Kilobytes sent"], lines)


AUDITIONS = Section(3, _auditions, _auditions_report)
FILMSTRIP = Section(1, _cost, _cost_report)
