"""Restoring spoiled videos of four times the model's length."""

from pathlib import Path
from typing import Any

from .. import metrics, trial
from ..degrade import DEGRADATIONS
from ..host import run
from . import pictures
from .section import Results, Rows, Section, table

DENOISE = 0.7
DENOISES, STRENGTHS = (0.07, 0.15, 0.25, 0.4, DENOISE), (1.0, 0.8, 0.6)
DEFAULT, SOURCE = "Default: Euler, 20 steps", "The source"


def _variants(source: dict[str, Any]) -> dict[str, tuple[Any, dict[str, Any]]]:
    def guided(model: Any, **inputs: Any) -> Any:
        return run("DiffVFSkipResidualGuidance", model=model, source=source, **inputs)

    ours = guided(trial.preset())
    every_step = run("DiffVFTemporalExtendedSampler", model=ours, max_noise=1.0)
    return {
        DEFAULT: (ours, {}),
        **{f"Euler, {steps} steps": (ours, {"steps": steps}) for steps in (4, 12, 30)},
        **{name: (ours, {"sampler_name": name}) for name in ("dpmpp_2m", "uni_pc", "lcm")},
        **{f"strength {s}": (guided(trial.preset(), strength=s), {}) for s in STRENGTHS[1:]},
        "With hybrid noise": (run("DiffVFHybridNoiseInit", model=ours), {}),
        "With dilated clips on every step": (every_step, {}),
        "Eq. 10 as printed": (guided(trial.preset(), mode="paper"), {}),
        **{f"Context Windows, denoise {d}": (trial.core(), {"denoise": d}) for d in DENOISES},
    }


def _measure(seed: int) -> Rows:
    clean, scenes = trial.true_videos(seed)
    rows = {}
    for kind, spoil in DEGRADATIONS.items():
        source = trial.encoded(spoil(clean))
        made = {SOURCE: trial.Trial(source["samples"], 0, 0)}
        for name, (model, inputs) in _variants(source).items():
            inputs = {"denoise": DENOISE, **inputs}
            made[name] = trial.sample(model, seed, trial.prompt(scenes.action), source, **inputs)
        before = float(metrics.fidelity(source["samples"], clean))
        for name, result in made.items():
            gain = float(metrics.fidelity(result.latents, clean)) - before
            rows[f"{kind}: {name}"] = {"gain": gain, **result.scores(scenes.action)}
    return rows


def _report(results: Results, folder: Path) -> str:
    sweeps = {
        "Diff-VF, by strength": [DEFAULT, *(f"strength {s}" for s in STRENGTHS[1:])],
        "Context Windows, by denoise": [f"Context Windows, denoise {d}" for d in DENOISES[:-1]],
    }
    panels = {
        kind: {
            label: [
                (results.mean(f"{kind}: {n}", "ghost"), results.mean(f"{kind}: {n}", "gain"))
                for n in names
            ]
            for label, names in sweeps.items()
        }
        for kind in DEGRADATIONS
    }
    pictures.curves(
        panels,
        ("ghost (left is more real)", "gain in fidelity, dB"),
        folder / "fidelity-realism.png",
    )

    def line(name: str) -> list[str]:
        cost = results.cell(
            f"blurred: {name}", "cost", over=f"blurred: Context Windows, denoise {DENOISE}"
        )
        rows = [f"{kind}: {name}" for kind in DEGRADATIONS]
        gains = (results.cell(row, "gain", 1) for row in rows)
        return [name, cost, *gains, " / ".join(f"{results.mean(row, 'ghost'):.4f}" for row in rows)]

    names = dict.fromkeys(row.split(": ", 1)[1] for row in results.rows)
    header = [
        "Method",
        "Cost ÷ core",
        *(f"Gain, {kind}" for kind in DEGRADATIONS),
        "Ghost, in that order",
    ]
    return table(header, map(line, names))


SECTION = Section(6, _measure, _report)
