"""Arithmetic, time and memory, on scale models of Wan at its own window of 21 latents."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP

from .. import rivals, trial
from ..host import run
from ..rivals import CHAINING, CONTEXT_WINDOWS
from ..toy.models import HILLS
from ..trial import TIMEBASE, Task
from .meters import flops, peak_in_network, processor_seconds
from .section import Results, Rows, Section, plain_report, table
from .wan import SCALED, TO_TIME, TO_WEIGH, WINDOW, WINDOW_FRAMES, Size

STEPS, PROMPTS, FPS = 4, 8, 16
SMALL_MODEL_FRAMES = 1001
SCALE_MODEL, SMALL_MODEL = "Wan at 4×", "`hills` at 1,001 frames"
AT_480P = Size(24, 8, 512, (60, 104), heads=2, blocks=1)
LENGTHS = (4, 12)  # in windows
OURS = ("`balanced`", "`fast`")
COUNTED = (*rivals.PRESETS, CONTEXT_WINDOWS, rivals.STATIC, rivals.UNWINDOWED)
TIMED = (*OURS, CONTEXT_WINDOWS, rivals.STATIC)


def _timeline(size: Size, latents: int, prompts: int = PROMPTS) -> list[Any]:
    """Prompts of equal length, with the default crossfade."""
    seconds, timeline = TIMEBASE.frames_per_latent * latents / FPS / prompts, []
    for n in range(prompts):
        times = {"start_seconds": n * seconds, "end_seconds": (n + 1) * seconds, "fps": FPS}
        timeline += run("DiffVFPromptSpan", conditioning=size.prompt(), **times)
    return timeline


def _count(seed: int) -> Rows:
    """No method skips any of four steps, so a cache would change nothing here."""
    rows: Rows = {name: {} for name in (*COUNTED, CHAINING)}
    for geometry, size in SCALED.items():
        model = size.model()
        patched = rivals.patches(model, WINDOW_FRAMES)
        native = flops(partial(size.sample, model, WINDOW, STEPS))
        rows[CHAINING][f"{geometry}: attention"] = native.attention / native.total
        for times in LENGTHS:
            column, latents = f"{geometry}, {times}×", times * WINDOW
            rows[CHAINING][column] = rivals.clips_in_a_chain(latents, WINDOW) * native.total
            for name in COUNTED:
                if name != rivals.UNWINDOWED or times == LENGTHS[0]:
                    work = partial(size.sample, patched[name], latents, STEPS)
                    rows[name][column] = flops(work).total
        latents = LENGTHS[0] * WINDOW
        for name in (*OURS, "`windows`"):
            work = partial(size.sample, patched[name], latents, STEPS, _timeline(size, latents))
            one_prompt = rows[name][f"{geometry}, {LENGTHS[0]}×"]
            rows[name][f"{geometry}, eight prompts ÷ one"] = flops(work).total / one_prompt
    return rows


def _count_report(results: Results, folder: Path) -> str:
    ratios = [f"{geometry}, {times}×" for geometry in SCALED for times in LENGTHS]
    timelines = [f"{geometry}, eight prompts ÷ one" for geometry in SCALED]

    def line(row: str) -> list[str]:
        relative = (results.cell(row, column, over=CONTEXT_WINDOWS) for column in ratios)
        return [row, *relative, *(results.cell(row, column) for column in timelines)]

    shares = (f"{results.mean(CHAINING, f'{name}: attention'):.0%} for {name}" for name in SCALED)
    text = table(["Method", *ratios, *timelines], map(line, results.rows))
    return f"{text}\n\nAttention's share of one native clip: {' and '.join(shares)}."


def _time(seed: int) -> Rows:
    """On a scale model of Wan, and on one so small that overhead is most of its time."""
    model, task = TO_TIME.model(), Task.from_text(HILLS, seed, TIMEBASE.latents(SMALL_MODEL_FRAMES))
    TO_TIME.sample(model, WINDOW, 1)  # so that no row pays for loading
    task.sample(trial.preset(HILLS), steps=1)
    scaled, small = rivals.patches(model, WINDOW_FRAMES), rivals.methods(HILLS)
    return {
        name: {
            SCALE_MODEL: processor_seconds(
                partial(TO_TIME.sample, scaled[name], 4 * WINDOW, STEPS)
            ),
            SMALL_MODEL: processor_seconds(partial(small[name], task, steps=STEPS)),
        }
        for name in TIMED
    }


def _time_report(results: Results, folder: Path) -> str:
    def line(row: str) -> list[str]:
        speeds = (
            results.cell(CONTEXT_WINDOWS, name, over=row) for name in (SCALE_MODEL, SMALL_MODEL)
        )
        return [row, results.cell(row, SCALE_MODEL, 1), *speeds]

    header = ["Method", "Seconds, Wan", f"Speed, {SCALE_MODEL}", f"Speed, {SMALL_MODEL}"]
    return table(header, map(line, results.rows))


class _Reached(Exception):
    """The first call of the model."""


def _set_up(seed: int) -> Rows:
    """Image-to-video at 480p, from the sampler's start to its first call."""

    def stop(*given: Any, **named: Any) -> None:
        raise _Reached

    model = run("DiffVFLongVideo", model=AT_480P.model(channels=36))
    model.add_wrapper(WrappersMP.APPLY_MODEL, stop)

    def seconds(prompts: int, latents: int) -> float:
        shape = (latents, *AT_480P.latent)
        image = {
            "concat_latent_image": torch.zeros(1, 16, *shape),
            "concat_mask": torch.ones(1, 4, *shape),
        }
        timeline = [[text, cond | image] for text, cond in _timeline(AT_480P, latents, prompts)]
        with suppress(_Reached):
            started = time.process_time()
            AT_480P.sample(model, latents, STEPS, timeline)
        return time.process_time() - started

    return {
        f"{frames} frames": {f"{n} prompts": seconds(n, TIMEBASE.latents(frames)) for n in (4, 40)}
        for frames in (321, 1281)
    }


def _memory(seed: int) -> Rows:
    size = TO_WEIGH
    model = size.model()
    native = peak_in_network(model, partial(size.sample, model, WINDOW, 1))
    patched = rivals.patches(model, WINDOW_FRAMES)
    rows: Rows = {name: {} for name in (*OURS, CONTEXT_WINDOWS)}
    for name, row in rows.items():
        for times in (2, 4, 12, 40):
            work = partial(size.sample, patched[name], times * WINDOW, 1)
            row[f"{times}×"] = peak_in_network(model, work) / native
    return rows


FLOPS = Section(1, _count, _count_report)
TIME = Section(1, _time, _time_report)
MEMORY = Section(1, _memory, partial(plain_report, "Method"))
SET_UP = Section(1, _set_up, partial(plain_report, "Seconds"))
