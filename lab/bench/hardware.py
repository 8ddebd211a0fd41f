"""Real sizes: our overhead around a model that is free, and Wan with random weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import comfy.model_management
import torch

from .. import host, rivals
from ..host import run
from ..rivals import CHAINING, CONTEXT_WINDOWS
from .cost import STEPS, TIMED
from .meters import peak_bytes
from .section import Results, Rows, Section, plain_report, table
from .wan import FULL_1_3B, FULL_14B, SCALED, WINDOW, WINDOW_FRAMES, Size

FREE = Size(24, 8, 512, (90, 160), heads=2, blocks=1)  # at 720p
LATENTS = 4 * WINDOW  # 333 frames
SPARSE_NODE = "BlockSparseAttention"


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


@contextmanager
def _capped(gigabytes: int | None) -> Iterator[None]:
    """As ComfyUI's --reserve-vram would leave that much of the device."""
    manager = comfy.model_management
    spare = max(manager.get_total_memory() - gigabytes * 2**30, 0) if gigabytes else 0
    manager.unload_all_models()
    with patch.object(manager, "EXTRA_RESERVED_VRAM", manager.EXTRA_RESERVED_VRAM + spare):
        yield


def _attention_patches(model: Any) -> dict[str, Any]:
    """Model Sparse Attention needs a newer ComfyUI, which COMFYUI_PATH can name."""
    if SPARSE_NODE not in host.registry():
        return {"dense": model}
    sparse = run(SPARSE_NODE, model=model, selection={"selection": "sol-attn"})
    return {"dense": model, "sparse": sparse}


def _speeds(size: Size, model: Any, steps: int) -> dict[str, float]:
    """Chaining is timed as its clips alone, without the VAE between them."""
    patched = rivals.patches(model, WINDOW_FRAMES)
    size.sample(model, 1, 1)  # loads it, so that no method pays for that
    seconds = {name: size.sample(patched[name], LATENTS, steps) for name in TIMED}
    seconds[CHAINING] = rivals.clips_in_a_chain(LATENTS, WINDOW) * size.sample(model, WINDOW, steps)
    rival = seconds.pop(CONTEXT_WINDOWS)
    return {name: rival / taken for name, taken in seconds.items()} | {"Its seconds": rival}


def _full_size(seed: int) -> Rows:
    """At 480p on a GPU. Without one, a scale model shows only that the section runs."""
    gpu, rows = torch.cuda.is_available(), {}
    sizes = {"1.3B": FULL_1_3B, "14B": FULL_14B} if gpu else {"No GPU": SCALED["1.3B, 480p"]}
    for name, size in sizes.items():
        dtype = torch.float16 if gpu else torch.float32
        model = size.model(dtype, comfy.model_management.get_torch_device())
        for memory, gigabytes in {"all memory": None, "16 GB": 16}.items():
            with _capped(gigabytes):
                for attention, patched in _attention_patches(model).items():
                    rows[f"{name}, {memory}, {attention}"] = _speeds(size, patched, STEPS)
    return rows


OVERHEAD = Section(1, _overhead, _overhead_report)
FULL_SIZE = Section(1, _full_size, partial(plain_report, "Speed ÷ Context Windows'"))
