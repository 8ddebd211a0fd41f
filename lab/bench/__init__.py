"""Measures Diff-VF against its rivals, for docs/benchmarks.md."""

import argparse
import hashlib
import json
import logging
import os
from pathlib import Path

import comfy.utils
import torch
from tqdm import tqdm

from .. import PACK
from ..toy.models import TOYS
from . import (
    ablations,
    cost,
    direction,
    enhancement,
    files,
    hardware,
    quality,
    skipping,
    storyboard,
    watching,
    weights,
    workers,
)
from .section import FIRST_SEED, Results, Section

CHOSEN_ON = ("hills", "shapes")  # any other model is only reported on
SECTIONS: dict[str, Section] = {
    "flops": cost.FLOPS,
    "time": cost.TIME,
    "memory": cost.MEMORY,
    "weights": weights.SECTION,
    "set-up": cost.SET_UP,
    "skipping": skipping.SECTION,
    **{f"quality-{name}": quality.section(toy) for name, toy in TOYS.items()},
    **{f"direction-{name}": direction.section(toy) for name, toy in TOYS.items()},
    **{f"ablations-{name}": ablations.section(TOYS[name]) for name in CHOSEN_ON},
    "storyboard": storyboard.SECTION,
    "enhancement": enhancement.SECTION,
    "files": files.SECTION,
    "files-full-size": files.ON_A_GPU,
    "auditions": watching.AUDITIONS,
    "filmstrip": watching.FILMSTRIP,
    "workers": workers.TWO,
    "workers-simulated": workers.SIMULATED,
    "overhead": hardware.OVERHEAD,
    "full-size": hardware.FULL_SIZE,
}


def _fingerprint() -> str:
    """Changes with the code and the model, so that a checkpoint never outlives what it measured."""
    folders = ("engine", "nodes", "lab")
    files = [toy.file for toy in TOYS.values()]
    files += sorted(file for name in folders for file in (PACK / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _measure(name: str, count: int, checkpoints: Path) -> Results:
    """Every row runs on a seed before the next seed does, so that load affects all rows alike."""
    results = []
    for seed in tqdm(range(FIRST_SEED, FIRST_SEED + count), name):
        file = checkpoints / f"{name}-{seed}.json"
        if not file.exists():
            file.with_suffix(".part").write_text(json.dumps(SECTIONS[name].measure(seed)))
            file.with_suffix(".part").replace(file)
        results.append(json.loads(file.read_text()))
    return Results(results)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("dev.py bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--seeds", type=int, help="videos per row, instead of each section's own")
    parser.add_argument("--out", type=Path, default=Path(os.environ["DIFFVF_CACHE"], "bench"))
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(
            f"no section is called {', '.join(unknown)}; choose from {', '.join(SECTIONS)}"
        )

    torch.set_num_threads(1)  # steadier times; the lab model is too small to gain from more
    comfy.utils.PROGRESS_BAR_ENABLED = False
    logging.disable(logging.WARNING)
    checkpoints = options.out / _fingerprint()
    checkpoints.mkdir(parents=True, exist_ok=True)
    for name in options.sections or SECTIONS:
        results = _measure(name, options.seeds or SECTIONS[name].seeds, checkpoints)
        text = SECTIONS[name].report(results, options.out)
        (options.out / f"{name}.md").write_text(text, encoding="utf-8")
        print(f"\n## {name}\n\n{text}\n")
    print(f"Tables and pictures are in {options.out}")
