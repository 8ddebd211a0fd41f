"""Real sizes: our overhead around a model that is free, and Wan 1.3B with random weights."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import comfy.model_management
import torch

from .. import rivals
from ..rivals import CONTEXT_WINDOWS
from .cost import TIMED
from .meters import peak_bytes
from .section import Results, Rows, Section, table
from .wan import FULL_1_3B, WINDOW, WINDOW_FRAMES, Size

FREE = Size(24, 8, 512, (90, 160), heads=2, blocks=1)  # at 720p
LATENTS = 4 * WINDOW  # 333 frames
GPU_STEPS = 2
SMALL_LATENT = (4, 8)  # 64 × 32 pixels, for a machine with no GPU


def _overhead(seed: int) -> Rows:
    """On the `windows` preset. The overhead of bands is inside the network, and counts as time."""
    model = FREE.model()
    model.model.diffusion_model.forward = lambda x, *args, **kwargs: x
    rows, patched = {}, rivals.patches(model, WINDOW_FRAMES)
    for latents, steps in ((LATENTS, 8), (10 * LATENTS, 2)):
        latent_bytes = 4 * 16 * latents * FREE.latent[0] * FREE.latent[1]
        for name in (CONTEXT_WINDOWS, "`windows`"):
            work = partial(FREE.sample, patched[name], latents)
            memory = peak_bytes(partial(work, 1)) / latent_bytes
            rows[f"{latents}: {name}"] = {"seconds": work(steps) / steps, "memory": memory}
    return rows


def _overhead_report(results: Results, folder: Path) -> str:
    header = ["Latents", "Method", "Seconds a step", "Peak memory, in latents"]
    return table(header, results.lines({"seconds": 2, "memory": 1}))


def _full_size(seed: int) -> Rows:
    """Two steps at 480p on a GPU, or else one step of very small pictures."""
    gpu = torch.cuda.is_available()
    size = FULL_1_3B if gpu else replace(FULL_1_3B, latent=SMALL_LATENT)
    dtype = torch.float16 if gpu else torch.float32
    model = size.model(dtype, comfy.model_management.get_torch_device())
    size.sample(model, WINDOW if gpu else 1, 1)  # loads it, so that no row pays for that
    rows, patched = {}, rivals.patches(model, WINDOW_FRAMES)
    for name in TIMED:
        if gpu:
            torch.cuda.reset_peak_memory_stats()
        rows[name] = {"seconds": size.sample(patched[name], LATENTS, GPU_STEPS if gpu else 1)}
        if gpu:
            rows[name]["memory"] = torch.cuda.max_memory_allocated() / 2**30
    return rows


def _full_size_report(results: Results, folder: Path) -> str:
    if not torch.cuda.is_available():
        return table(["CPU, one step at 64 × 32", "Seconds"], results.lines({"seconds": 0}))
    header = [f"{torch.cuda.get_device_name()}, two steps at 480p", "Seconds", "Peak GiB"]
    return table(header, results.lines({"seconds": 1, "memory": 2}))


OVERHEAD = Section(1, _overhead, _overhead_report)
FULL_SIZE = Section(1, _full_size, _full_size_report)
