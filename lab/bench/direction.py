"""Prompts on a timeline, loops, extending and redoing, and changes that must survive."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .. import rivals, trial
from ..context_windows import LOOPED
from ..host import run
from ..rivals import CONTEXT_WINDOWS
from ..toy import codec, hills, scores
from ..toy.models import SHAPES, Toy
from ..toy.subject import ACTIONS, FPS
from ..trial import Task
from .section import Results, Rows, Section, table

INPUTS: dict[str, float] = {"steps": 8, "cfg": 5.0}
NO_CFG: dict[str, float] = {"steps": 4}
COLUMNS = {"identity": 2, "motion": 2, "seam": 1, "prompt": 2, "join": 2, "change kept": 2}


def _timeline(prompts: list[str], latents: int) -> list[Any]:
    starts = (trial.TIMEBASE.frames(latents * n // len(prompts)) for n in range(len(prompts)))
    lines = (f"{start}f: {prompt}" for start, prompt in zip(starts, prompts, strict=True))
    return run(
        "DiffVFPromptTimeline", clip=codec.LabTextEncoder(), timeline="\n".join(lines), fps=FPS
    )


def _with_prompts(
    toy: Toy, prompts: list[str], task: Task, **inputs: Any
) -> dict[str, torch.Tensor]:
    """Context Windows has no timeline, but can deal a list of prompts out to its windows."""
    clip = codec.LabTextEncoder()
    listed = [run("CLIPTextEncode", clip=clip, text=prompt)[0] for prompt in prompts]
    rival = rivals.context_windows(trial.model(toy), toy.frames, split_conds_to_windows=True)
    timed = replace(task, positive=_timeline(prompts, task.length))
    return {
        "`balanced`": timed.sample(trial.preset(toy), **inputs),
        CONTEXT_WINDOWS: replace(task, positive=listed).sample(rival, **inputs),
    }


def _picked(found: dict[str, float], *names: str) -> dict[str, float]:
    return {name: found[name] for name in names}


def _three_actions(toy: Toy, task: Task) -> Rows:
    actions = (task.seed + torch.arange(len(ACTIONS))) % len(ACTIONS)
    alone = Task.from_text(toy, task.seed, toy.window, len(ACTIONS))
    native = alone.scores(alone.sample(trial.model(toy), **INPUTS))
    rows = {"Three prompts: native clips": _picked(native, "prompt")}
    edges = [task.length * n // len(ACTIONS) for n in range(len(ACTIONS) + 1)]
    for name, latents in _with_prompts(toy, [ACTIONS[n] for n in actions], task, **INPUTS).items():
        reading = toy.read(latents)
        middles = (slice(edges[n] + 2, edges[n + 1] - 2) for n in range(len(ACTIONS)))
        obeyed = torch.cat(
            [scores.obeys(reading, *own) for own in zip(actions, middles, strict=True)]
        )
        found = _picked(task.scores(latents), "identity", "motion", "seam")
        rows[f"Three prompts: {name}"] = {**found, "prompt": float(obeyed.mean())}
    return rows


def _loops(toy: Toy, task: Task) -> Rows:
    models = {
        "`balanced`": trial.preset(toy, loop=True),
        CONTEXT_WINDOWS: rivals.context_windows(trial.model(toy), toy.frames, **LOOPED),
    }
    tasks = {
        "Loop": task,
        "Loop at 12×": Task.from_text(toy, task.seed, 12 * toy.window),
        "Loop from an image": Task.from_image(toy, task.seed, task.length),
        "Loop from a kept clip": extension(toy, task),
    }
    rows = {}
    for kind, own in tasks.items():
        for name, model in models.items():
            latents = own.sample(model, **NO_CFG)
            found = _picked(own.scores(latents), "identity", "motion")
            rows[f"{kind}: {name}"] = {**found, "join": float(scores.join(latents))}
    return rows


def _keeping(toy: Toy, task: Task, length: int, keep: str) -> Task:
    """`task` with those ranges of a true video of `length`."""
    video, scenes = trial.true_videos(toy, task.seed, length)
    inputs = {"keep": keep, "fps": FPS, "length_frames": trial.TIMEBASE.frames(task.length)}
    latent = run("DiffVFKeepRanges", model=trial.model(toy), latent=trial.encoded(video), **inputs)
    return replace(task, positive=trial.prompt(scenes.action), latent=latent, image=video[:, :, :1])


def extension(toy: Toy, task: Task) -> Task:
    return _keeping(toy, task, toy.window, "0s-end")


def kept_scores(task: Task, latents: torch.Tensor) -> dict[str, float]:
    """Identity is that of the new part, and the join is the step into it."""
    is_new = task.latent["noise_mask"][0, 0, :, 0, 0]
    join = scores.join(latents, trial.last_frame(int(is_new.argmax()) - 1))
    found = task.scores(latents)
    return found | {"identity": found["identity"] / float(is_new.mean()), "join": float(join)}


def _kept_ranges(toy: Toy, task: Task) -> Rows:
    rows, patched = {}, rivals.patches(trial.model(toy), toy.frames)
    gap = [trial.TIMEBASE.frames(task.length * n // 8) for n in (3, 5)]
    jobs = {
        "Extend to 4×": extension(toy, task),
        "Redo a quarter": _keeping(toy, task, task.length, "0-{}f, {}f-end".format(*gap)),
    }
    for kind, job in jobs.items():
        for name in ("`balanced`", CONTEXT_WINDOWS):
            found = kept_scores(job, job.sample(patched[name], **NO_CFG))
            rows[f"{kind}: {name}"] = _picked(found, "identity", "seam", "join")
    return rows


def dusk(toy: Toy, task: Task) -> dict[str, tuple[Task, float]]:
    """Jobs on a source that goes from day to night, each with its denoise."""
    video, scenes = trial.true_videos(toy, task.seed, task.length)
    source = trial.encoded(video * torch.linspace(1, hills.NIGHT, video.shape[2])[:, None, None])
    redrawn = replace(task, positive=trial.prompt(scenes.action), latent=source)
    corner = torch.zeros(1, 1, 1, 8, 8)
    corner[..., :4, :4] = 1
    mask = corner.expand(1, 1, task.length, 8, 8)
    masked = replace(redrawn, latent={**source, "noise_mask": mask})
    return {"Redraw a dusk": (redrawn, 0.5), "Inpaint a corner of a dusk": (masked, 1.0)}


def change_kept(task: Task, latents: torch.Tensor) -> float:
    """In the top left corner, which each of those jobs redraws."""
    made, source = (own[..., :4, :4] for own in (latents, task.latent["samples"]))
    return float(scores.change_of_light(made) / scores.change_of_light(source))


def _true_changes(toy: Toy, task: Task) -> Rows:
    rows, patched = {}, rivals.patches(trial.model(toy), toy.frames)
    for kind, (own, denoise) in dusk(toy, task).items():
        for name in ("`balanced`", "`windows`", CONTEXT_WINDOWS):
            if name == "`balanced`" and "noise_mask" in own.latent:
                continue  # it inpaints as `windows` does
            latents = own.sample(patched[name], denoise=denoise, **NO_CFG)
            found = _picked(own.scores(latents), "identity")
            rows[f"{kind}: {name}"] = {**found, "change kept": change_kept(own, latents)}
    return rows


def _prompted_night(toy: Toy, task: Task) -> Rows:
    if toy is SHAPES:  # it knows no words for light
        return {}
    rows, prompts = {}, [f"{ACTIONS[task.actions[0]]} by {light}" for light in ("day", "night")]
    for times, inputs in ((4, INPUTS), (4, NO_CFG), (12, NO_CFG)):
        own = Task.from_text(toy, task.seed, times * toy.window)
        kind = f"Prompts for day, then night ({times}×, CFG {inputs.get('cfg', 1):g})"
        for name, latents in _with_prompts(toy, prompts, own, **inputs).items():
            day = float(scores.brightness(latents)[:, : toy.frames].mean())
            kept = float(scores.change_of_light(latents)) / day / (hills.NIGHT - 1)
            found = _picked(own.scores(latents), "identity")
            rows[f"{kind}: {name}"] = {**found, "change kept": kept}
    return rows


def _measure(toy: Toy, seed: int) -> Rows:
    task = Task.from_text(toy, seed, 4 * toy.window)
    parts = (_three_actions, _loops, _kept_ranges, _true_changes, _prompted_night)
    return {name: row for part in parts for name, row in part(toy, task).items()}


def _report(results: Results, folder: Path) -> str:
    return table(["Task", "Method", *map(str.capitalize, COLUMNS)], results.lines(COLUMNS))


def section(toy: Toy) -> Section:
    return Section(8, partial(_measure, toy), _report)
