"""The presets against Context Windows, under several samplers and lengths."""

from pathlib import Path
from typing import Any

from .. import trial
from .generation import native
from .section import Results, Rows, Section, table

# The presets that are tried, the video's latents, and the sampler's inputs.
CASES: dict[str, tuple[tuple[str, ...], int, dict[str, Any]]] = {
    "Euler, 20 steps": (("balanced", "fast"), trial.LONG, {}),
    "Euler, 4 steps": (("balanced",), trial.LONG, {"steps": 4}),
    "lcm, 6 steps": (("balanced",), trial.LONG, {"steps": 6, "sampler_name": "lcm"}),
    "Euler, 12 steps, 10× length": (("balanced",), 10 * trial.WINDOW, {"steps": 12}),
}
BASELINES = {
    **dict.fromkeys(("drift", "cost", "seconds", "novelty", "ghost", "seam"), "core"),
    **dict.fromkeys(("motion", "pan"), "native"),
}


def _measure(seed: int) -> Rows:
    rows = {}
    for case, (presets, latents, inputs) in CASES.items():
        rows[f"native: {case}"] = native(seed, **inputs)
        for name, model in {"core": trial.core(), **{p: trial.preset(p) for p in presets}}.items():
            made = trial.generate(model, seed, latents, **inputs)
            rows[f"{name}: {case}"] = made.scores(trial.actions_for(seed))
    return rows


def _report(results: Results, folder: Path) -> str:
    rows = (
        [
            f"`{preset}`, {case}",
            *(
                results.cell(f"{preset}: {case}", score, over=f"{base}: {case}")
                for score, base in BASELINES.items()
            ),
        ]
        for case, (presets, _, _) in CASES.items()
        for preset in presets
    )
    return table(
        ["Preset, sampler", *(f"{s.capitalize()} ÷ {base}" for s, base in BASELINES.items())], rows
    )


SECTION = Section(48, _measure, _report)
