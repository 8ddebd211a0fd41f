"""Arithmetic, time and memory, on scale models of Wan at its own window of 21 latents."""

from functools import partial
from pathlib import Path
from typing import Any

from .. import rivals
from ..host import run
from ..rivals import CHAINING, CONTEXT_WINDOWS
from ..trial import TIMEBASE
from .meters import flops, peak_in_network
from .section import Results, Rows, Section, table
from .wan import SCALED, TO_TIME, TO_WEIGH, WINDOW, WINDOW_FRAMES, Size

STEPS, PROMPTS, FPS = 4, 8, 16
LENGTHS = (4, 12)  # in windows
OURS = ("`balanced`", "`fast`")
COUNTED = (*rivals.PRESETS, CONTEXT_WINDOWS, rivals.STATIC, rivals.UNWINDOWED)
TIMED = (*OURS, "`windows`", CONTEXT_WINDOWS, rivals.STATIC)


def _timeline(size: Size, latents: int) -> list[Any]:
    """Eight prompts of equal length, with the default crossfade."""
    seconds, timeline = TIMEBASE.frames_per_latent * latents / FPS / PROMPTS, []
    for n in range(PROMPTS):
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
    size = TO_TIME
    model = size.model()
    size.sample(model, WINDOW, 1)  # so that no row pays for loading
    patched = rivals.patches(model, WINDOW_FRAMES)
    return {name: {"seconds": size.sample(patched[name], 4 * WINDOW, STEPS)} for name in TIMED}


def _time_report(results: Results, folder: Path) -> str:
    lines = (
        [row, results.cell(row, "seconds", 1), results.cell(CONTEXT_WINDOWS, "seconds", over=row)]
        for row in results.rows
    )
    return table(["Method", "Seconds", "Speed ÷ Context Windows'"], lines)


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


def _memory_report(results: Results, folder: Path) -> str:
    columns = dict.fromkeys(results.per_seed[0][CONTEXT_WINDOWS], 2)
    return table(["Method", *columns], results.lines(columns))


FLOPS = Section(1, _count, _count_report)
TIME = Section(1, _time, _time_report)
MEMORY = Section(1, _memory, _memory_report)
