"""Scaling over Ray workers: two real ones, and eight timed stand-ins behind a slow link."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import comfy.sd
import comfy.utils
import torch
from comfy.patcher_extension import WrappersMP

from .. import PACK, cluster
from ..host import engine, run
from .section import Results, Rows, Section, table
from .wan import TO_TIME, WINDOW, WINDOW_FRAMES, Size

STEPS, LATENTS, MANY = 4, 12 * WINDOW, 8
SECONDS_PER_LATENT = 1.0  # Wan 14B at 720p, at the FLOP rate of the full-size table's GPU
AT_720P = Size(128, 8, 512, (90, 160), heads=1, blocks=1, text_width=4096)
WIDE = replace(TO_TIME, text_width=4096)  # the width that ComfyUI's loader expects
SLOW_LINK = (
    "ip link set lo mtu 1500 up && "
    'tc qdisc add dev lo root tbf rate 1gbit burst 1mb latency 50ms && exec "$@"'
)


def _on_a_cluster(stack: ExitStack, size: Size, workers: int, dtype: torch.dtype) -> Any:
    """A model from a file that the workers have too. The process that samples is one more."""
    base = Path(stack.enter_context(TemporaryDirectory()))
    (file := base / "models/diffusion_models/wan.safetensors").parent.mkdir(parents=True)
    comfy.utils.save_torch_file(size.model().model.diffusion_model.state_dict(), str(file))
    stack.enter_context(cluster.head(base))
    stack.enter_context(cluster.machine(base, "--workers", str(workers)))
    model = comfy.sd.load_diffusion_model(str(file), {"dtype": dtype})
    model.model.manual_cast_dtype = None  # as on a GPU; a CPU would always compute in float32
    return run("DiffVFLongVideo", model=model, window_frames=WINDOW_FRAMES)


def _two(seed: int) -> Rows:
    with ExitStack() as stack:
        alone = _on_a_cluster(stack, WIDE, 1, torch.float32)
        shared = run("DiffVFWorkers", model=alone)
        WIDE.sample(shared, WINDOW + 1, 1)  # so that no row pays for loading
        rows = {"One": alone, "Two": shared}
        return {name: {"seconds": WIDE.sample(own, LATENTS, STEPS)} for name, own in rows.items()}


def _two_report(results: Results, folder: Path) -> str:
    lines = (
        [row, results.cell(row, "seconds", 1), results.cell("One", "seconds", over=row)]
        for row in results.rows
    )
    return table(["One-core processes", "Seconds", "Speed"], lines)


def _work_of(model: Any) -> float:
    """The seconds that the stand-in would take in one process, from the plan's calls."""
    planning, latent = engine("run.prepare"), torch.zeros(1, 16, LATENTS, 1, 1)
    start = engine("timeline.hand_over").Start(latent, latent, None)
    layout = planning.layout_of(model, [latent.shape], [])
    plan = planning.prepare(model, layout, {"positive": []}, [1.0, 0.0], start).plan
    return STEPS * SECONDS_PER_LATENT * sum(len(call.latents) for call in plan.windows)


def main(arguments: list[str]) -> None:
    """The simulation, in the network namespace that `_many` has made."""

    def stand_in(pace: float, executor: Any, model: Any, conds: Any, x: Any, *rest: Any) -> Any:
        """For all that a worker would do on its GPU."""
        time.sleep(pace * x.shape[2])
        return [x] * len(conds)

    def paced(model: Any, pace: float) -> Any:
        model = model.clone()
        model.add_wrapper(WrappersMP.CALC_COND_BATCH, partial(stand_in, pace))
        return model

    with ExitStack() as stack:
        alone = _on_a_cluster(stack, AT_720P, MANY - 1, torch.bfloat16)
        shared = run("DiffVFWorkers", model=alone, min_passes=MANY)
        figures = {"usual plan": _work_of(alone), "same plan": _work_of(shared)}
        AT_720P.sample(paced(shared, 0), LATENTS, 1)  # so that the timed run loads nothing
        seconds = AT_720P.sample(paced(shared, SECONDS_PER_LATENT), LATENTS, STEPS)
        print(json.dumps(figures | {"seconds": seconds}))


def _many(seed: int) -> Rows:
    """Loopback is the link, so both directions share its gigabit."""
    if sys.platform != "linux":
        return {}
    within = ["unshare", "--net", "--map-root-user", "sh", "-c", SLOW_LINK, "sh"]
    output = subprocess.check_output([*within, sys.executable, PACK / "lab", "bench.workers"])
    return {f"{MANY}": json.loads(output.splitlines()[-1])}


def _many_report(results: Results, folder: Path) -> str:
    header = ["Simulated workers", "Seconds", "Efficiency", "Speed ÷ one worker's usual plan"]
    lines = []
    for row, own in results.per_seed[0].items():
        efficiency = own["same plan"] / MANY / own["seconds"]
        speed = own["usual plan"] / own["seconds"]
        lines.append([row, f"{own['seconds']:.0f}", f"{efficiency:.0%}", f"{speed:.2f}"])
    return table(header, lines)


TWO = Section(1, _two, _two_report)
SIMULATED = Section(1, _many, _many_report)
