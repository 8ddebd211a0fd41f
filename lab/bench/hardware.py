"""Costs at real sizes: our overhead around a model that is free, and a full Wan on a GPU."""

import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.supported_models
import torch

from ..host import run
from .memory import peak_bytes
from .section import Results, Rows, Section, table

CORE = "Context Windows"
WAN = {"image_model": "wan2.1", "model_type": "t2v"}
WAN_1_3B = {**WAN, "dim": 1536, "ffn_dim": 8960, "num_heads": 12, "num_layers": 30}


def _wan(config: dict[str, Any], dtype: torch.dtype, device: torch.device) -> Any:
    """Wan with random weights."""
    supported = comfy.supported_models.WAN21_T2V(config)
    supported.set_inference_dtype(dtype, None)
    model = supported.get_model({})
    for weight in model.diffusion_model.parameters():
        weight.data.normal_(std=0.02)
    return comfy.model_patcher.ModelPatcher(model, device, torch.device("cpu"))


def _variants(model: Any) -> dict[str, Any]:
    presets = ("balanced", "fast", "paper")
    ours = {f"`{name}`": run("DiffVFLongVideo", model=model, preset=name) for name in presets}
    return {CORE: run("WanContextWindowsManual", model=model), **ours}


def _sample(model: Any, shape: tuple[int, ...], steps: int, seed: int) -> float:
    """Returns the seconds that it took."""
    text = [[torch.zeros(1, 512, 4096), {}]]
    inputs = {"positive": text, "negative": text, "latent_image": {"samples": torch.zeros(shape)}}
    started = time.perf_counter()
    run(
        "KSampler",
        model=model,
        seed=seed,
        steps=steps,
        cfg=1.0,
        sampler_name="euler",
        scheduler="simple",
        **inputs,
    )
    return time.perf_counter() - started


@cache
def _free_model() -> Any:
    model = _wan(
        {**WAN, "dim": 24, "ffn_dim": 8, "num_heads": 2, "num_layers": 0},
        torch.float32,
        torch.device("cpu"),
    )
    model.model.diffusion_model.forward = lambda x, *args, **kwargs: x
    return model


def _overhead(seed: int) -> Rows:
    rows, variants = {}, _variants(_free_model())
    for latents, steps in ((81, 20), (810, 4)):
        shape = (1, 16, latents, 90, 160)
        # Not `fast`, which would skip most of this model's steps.
        for name in (CORE, "`balanced`"):
            work = partial(_sample, variants[name], shape, seed=seed)
            memory = peak_bytes(partial(work, 1)) / (4 * torch.Size(shape).numel())
            rows[f"{latents} | {name}"] = {"seconds": work(steps) / steps, "memory": memory}
    return rows


def _overhead_report(results: Results, folder: Path) -> str:
    def line(row: str) -> list[str]:
        ratio = results.cell(row, "seconds", over=f"{row.split(' | ')[0]} | {CORE}")
        return [row, results.cell(row, "seconds"), ratio, results.cell(row, "memory", 1)]

    header = ["Latents", "Method", "Seconds a step", "÷ core", "Peak memory, in latents"]
    return table(header, map(line, results.rows))


@cache
def _full_size_model() -> Any:
    model = _wan(WAN_1_3B, torch.float16, comfy.model_management.get_torch_device())
    _sample(model, (1, 16, 21, 60, 104), 1, 0)  # loads it, so that no row pays for that
    return model


def _gpu(seed: int) -> Rows:
    rows = {}
    for name, model in _variants(_full_size_model()).items():
        torch.cuda.reset_peak_memory_stats()
        seconds = _sample(model, (1, 16, 84, 60, 104), 12, seed)
        rows[name] = {"seconds": seconds, "memory": torch.cuda.max_memory_allocated() / 2**30}
    return rows


def _gpu_report(results: Results, folder: Path) -> str:
    rows = (
        [
            row,
            results.cell(row, "seconds", 1),
            results.cell(row, "seconds", over=CORE),
            results.cell(row, "memory"),
        ]
        for row in results.rows
    )
    return table([torch.cuda.get_device_name(), "Seconds", "÷ core", "Peak GiB"], rows)


OVERHEAD = Section(1, _overhead, _overhead_report)
GPU = Section(1, _gpu, _gpu_report)
