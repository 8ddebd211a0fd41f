"""Restoring spoiled videos of four times the model's length."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import rivals, trial
from ..host import run
from ..toy import scores
from ..toy.degrade import DEGRADATIONS
from ..toy.models import SHAPES
from ..trial import Task
from . import pictures
from .meters import noise_levels
from .section import Results, Rows, Section, table

TOY = SHAPES
DENOISE = 0.7
DENOISES, STRENGTHS = (0.07, 0.15, 0.25, 0.4), (1.0, 0.8, 0.6)
RIVAL_STEPS = 4  # at these denoises it gains nothing from more
DEFAULT, SOURCE = "Default (Euler, 20 steps)", "The source"


def _rival(denoise: float) -> str:
    return f"{rivals.CONTEXT_WINDOWS}, denoise {denoise}"


def _variants(source: dict[str, Any]) -> dict[str, tuple[Any, dict[str, Any]]]:
    def guided(**inputs: Any) -> Any:
        return run("DiffVFSkipResidualGuidance", model=trial.preset(TOY), source=source, **inputs)

    rival = rivals.context_windows(trial.model(TOY), TOY.frames)
    return {
        DEFAULT: (guided(), {}),
        "Euler, 4 steps": (guided(), {"steps": 4}),
        **{name: (guided(), {"sampler_name": name}) for name in ("dpmpp_2m", "lcm")},
        **{f"strength {s}": (guided(strength=s), {}) for s in STRENGTHS[1:]},
        "Eq. 10 as printed": (guided(mode="paper"), {}),
        **{_rival(own): (rival, {"denoise": own, "steps": RIVAL_STEPS}) for own in DENOISES},
    }


def _measure(seed: int) -> Rows:
    task = Task.from_text(TOY, seed, 4 * TOY.window)
    clean, scenes = trial.true_videos(TOY, seed, task.length)
    rows = {}
    for kind, spoil in DEGRADATIONS.items():
        source = trial.encoded(spoil(clean))
        own = replace(task, positive=trial.prompt(scenes.action), latent=source)
        before = float(scores.fidelity(source["samples"], clean))
        rows[f"{kind}: {SOURCE}"] = {"gain": 0, "steps run": 0, **own.scores(source["samples"])}
        for name, (model, inputs) in _variants(source).items():
            with noise_levels(model) as levels:
                latents = own.sample(model, **{"denoise": DENOISE, **inputs})
            gain = float(scores.fidelity(latents, clean)) - before
            found = own.scores(latents)
            rows[f"{kind}: {name}"] = {"gain": gain, "steps run": len(levels), **found}
    return rows


def _draw_curves(results: Results, file: Path) -> None:
    sweeps = {
        "Diff-VF, by strength": [DEFAULT, *(f"strength {s}" for s in STRENGTHS[1:])],
        "Context Windows, by denoise": list(map(_rival, DENOISES)),
    }

    def point(row: str) -> pictures.Point:
        return results.mean(row, "ghost"), results.mean(row, "gain")

    panels: dict[str, dict[str, list[pictures.Point]]] = {kind: {} for kind in DEGRADATIONS}
    for kind, curves in panels.items():
        for label, names in sweeps.items():
            curves[label] = [point(f"{kind}: {name}") for name in names]
    pictures.curves(panels, ("ghost (left is more real)", "gain in fidelity, dB"), file)


def _report(results: Results, folder: Path) -> str:
    _draw_curves(results, folder / "fidelity-realism.png")

    def line(name: str) -> list[str]:
        cost = results.cell(f"blurred: {name}", "steps run", 0)
        rows = [f"{kind}: {name}" for kind in DEGRADATIONS]
        gains = (results.cell(row, "gain", 1) for row in rows)
        return [name, cost, *gains, " / ".join(f"{results.mean(row, 'ghost'):.4f}" for row in rows)]

    names = dict.fromkeys(row.split(": ", 1)[1] for row in results.rows)
    gain_titles = (f"Gain, {kind}" for kind in DEGRADATIONS)
    header = ["Method", "Steps run", *gain_titles, "Ghost, in that order"]
    return table(header, map(line, names))


SECTION = Section(4, _measure, _report)
