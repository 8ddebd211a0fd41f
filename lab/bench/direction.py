"""Start images, prompts on a timeline, loops, and extending or redoing a video."""

from pathlib import Path

import torch

from .. import codec, metrics, trial, world
from ..host import run
from ..trial import LONG, WINDOW
from .section import Results, Rows, Section, table

FRAMES = 4 * LONG - 3
SPAN = LONG // len(world.ACTIONS)


def _start_image(seed: int) -> Rows:
    video, scenes = trial.true_videos(seed, 1)
    first, rows = metrics.read(trial.encoded(video)["samples"]), {}
    methods = {
        "one native clip": (trial.model(), world.NATIVE_FRAMES),
        "`balanced`": (trial.preset(), FRAMES),
        "Context Windows": (trial.core(), FRAMES),
        "Context Windows, retain first frame": (trial.core(retain_first_frame=True), FRAMES),
    }
    for name, (model, frames) in methods.items():
        made = trial.sample(model, seed, *trial.from_image(video, scenes.action, frames))
        reading, scores = metrics.read(made.latents), made.scores(scenes.action)
        rows[f"Start image: {name}"] = {
            "identity error at the end": float(
                metrics.identity_error(reading, first)[:, -WINDOW:].mean()
            ),
            **{score: scores[score] for score in ("motion", "seam")},
        }
        away = (reading.position - first.position).norm(dim=-1)[0]
        if frames == FRAMES:
            rows[f"Start image: {name}"]["share of later latents in the start pose"] = float(
                (away[WINDOW - 2 :] < 1).float().mean()
            )
    return rows


def _timeline(seed: int) -> Rows:
    actions, clip = trial.actions_for(seed, len(world.ACTIONS)), codec.LabTextEncoder()
    lines = [
        f"{max(4 * SPAN * n - 3, 0)}f: {world.ACTIONS[action]}" for n, action in enumerate(actions)
    ]
    spans = run("DiffVFPromptTimeline", clip=clip, timeline="\n".join(lines))
    listed = [trial.prompt(action[None])[0] for action in actions]
    single = trial.generate(trial.preset(), seed).cost
    alone = trial.sample(
        trial.model(), seed, trial.prompt(actions), trial.empty(WINDOW, len(actions))
    )
    rows = {"Three prompts: native clips": {"prompt": alone.scores(actions)["prompt"]}}
    methods = {
        "`balanced`": (trial.preset(), spans),
        "Context Windows, split conds": (trial.core(split_conds_to_windows=True), listed),
    }
    for name, (model, positive) in methods.items():
        made = trial.sample(model, seed, positive, trial.empty())
        reading, scores = metrics.read(made.latents), made.scores(actions[:1])
        # The middle eight latents of each span, as many as a native clip is judged on.
        middles = (slice(n * SPAN + 2, (n + 1) * SPAN - 2) for n in range(len(actions)))
        obeyed = [metrics.obeys(reading, *pair) for pair in zip(actions, middles, strict=True)]
        rows[f"Three prompts: {name}"] = {
            "prompt": float(torch.cat(obeyed).mean()),
            "drift": scores["drift"],
            "seam": scores["seam"],
            "cost ÷ one prompt's": made.cost / single,
        }
    return rows


def _loop(seed: int) -> Rows:
    rows = {}
    for name, loop in (("on", True), ("off", False)):
        made = trial.generate(trial.preset(loop=loop), seed)
        join, ordinary, between_latents = metrics.roughness(made.latents)
        scores = made.scores(trial.actions_for(seed))
        rows[f"Loop: {name}"] = {
            "join ÷ ordinary step": float(join / ordinary),
            "join ÷ step between latents": float(join / between_latents),
            "motion": scores["motion"],
            "pan": scores["pan"],
        }
    return rows


def _keep(seed: int) -> Rows:
    rows, full = {}, trial.generate(trial.preset(), seed).cost
    for task, latents, keep in (
        ("Extend to 4×", WINDOW, "0s-end"),
        ("Redo a quarter", LONG, "0-49f, 85f-end"),
    ):
        video, scenes = trial.true_videos(seed, latents)
        old = trial.encoded(video)
        latent = run(
            "DiffVFKeepRanges", model=trial.model(), latent=old, keep=keep, length_frames=FRAMES
        )
        new = latent["noise_mask"][0, 0, :, 0, 0] > 0
        for name, model in (("`balanced`", trial.preset()), ("Context Windows", trial.core())):
            made = trial.sample(model, seed, trial.prompt(scenes.action), latent)
            error = metrics.identity_error(metrics.read(made.latents), metrics.read(old["samples"]))
            rows[f"{task}: {name}"] = {
                "identity error in the new part": float(error[:, new].mean()),
                "seam": made.scores(scenes.action)["seam"],
                "cost ÷ a full `balanced` run's": made.cost / full,
            }
    return rows


def _measure(seed: int) -> Rows:
    return _start_image(seed) | _timeline(seed) | _loop(seed) | _keep(seed)


def _report(results: Results, folder: Path) -> str:
    def line(row: str) -> list[str]:
        scores = results.per_seed[0][row]
        cells = (
            f"{name} {results.cell(row, name, 3 if 'error' in name or name == 'drift' else 2)}"
            for name in scores
        )
        return [*row.split(": "), "; ".join(cells)]

    return table(["Task", "Method", "Result"], map(line, results.rows))


SECTION = Section(18, _measure, _report)
