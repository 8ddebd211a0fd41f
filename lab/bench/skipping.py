"""Our step skipping against ComfyUI's LazyCache, both on top of `fast`'s bands."""

from pathlib import Path
from unittest.mock import patch

from .. import trial
from ..host import run
from ..toy import reading, scores
from ..toy.models import SHAPES
from ..trial import Task
from .meters import noise_levels
from .section import Results, Rows, Section, table

INPUTS = {"steps": 20, "cfg": 5.0}
THRESHOLDS = (0.2, 0.6, 1.2)  # LazyCache's default, and two that skip about as much as `fast`


def _measure(seed: int) -> Rows:
    task, fast = Task.from_text(SHAPES, seed, 4 * SHAPES.window), trial.preset(SHAPES, "fast")
    with patch("diffvf.engine.plan.presets.FAST_TOLERANCE", 0.0):
        every_step = reading.frames(task.sample(fast, **INPUTS))
    models = {
        f"LazyCache, {n}": run("LazyCache", model=fast, reuse_threshold=n) for n in THRESHOLDS
    }
    rows = {}
    for name, model in {"Step skipping": fast, **models}.items():  # ours is off beside a cache
        with noise_levels(model, 4 * SHAPES.window) as levels:
            latents = task.sample(model, **INPUTS)
        fidelity = float(scores.fidelity(latents, every_step))
        rows[name] = {"steps run": len(levels), "dB": fidelity, **task.scores(latents)}
    return rows


def _report(results: Results, folder: Path) -> str:
    header = ["Method", "Steps run, of 20", "dB against all steps", "Ghost"]
    return table(header, results.lines({"steps run": 1, "dB": 1, "ghost": 3}))


SECTION = Section(6, _measure, _report)
