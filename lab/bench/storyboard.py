"""Keyframes on a long video, against chaining clips between them, and cuts that keep the cast."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import host, rivals, trial
from ..host import run
from ..toy import codec, reading, scores
from ..toy.models import HILLS
from ..toy.subject import ACTIONS, FPS
from ..trial import Task
from .cost import STEPS
from .meters import flops
from .section import Results, Rows, Section, table
from .wan import SCALED, WINDOW, WINDOW_FRAMES

TOY = HILLS  # the model that knows given frames anywhere
TIMES, KEYFRAMES = 12, 4
CASES: dict[str, dict[str, float]] = {"4 steps": {"steps": 4}}
CHAINING = "First-last-frame chaining"
COLUMNS = {"miss": 3, "identity": 2, "step in": 2, "motion": 2, "seam": 1}
CUT_COLUMNS = {"identity": 2, "scene change": 1, "change kept": 2}


def _latents_shown(length: int) -> list[int]:
    return [round(n * (length - 1) / (KEYFRAMES - 1)) for n in range(KEYFRAMES)]


def _end_of(video: Tensor, latent: int) -> Tensor:
    return video.narrow(2, trial.last_frame(latent), 1)


def with_keyframes(task: Task, video: Tensor, shown: Sequence[int]) -> Task:
    """`task`, given the frame of the true `video` that ends each latent in `shown`."""
    sockets: dict[str, Any] = {
        "positive": task.positive,
        "negative": task.negative,
        "latent": task.latent,
    }
    for latent in shown:
        frame, picture = trial.last_frame(latent), codec.to_pixels(_end_of(video, latent))[0]
        inputs = {"vae": codec.LabVAE(), "image": picture, "seconds": frame / FPS}
        outputs = host.outputs("DiffVFKeyframe", **sockets, **inputs)
        sockets = dict(zip(sockets, outputs, strict=True))
    return replace(
        task, positive=sockets["positive"], negative=sockets["negative"], image=video[:, :, :1]
    )


def _clip_ends(shown: Sequence[int], window: int) -> list[int]:
    """As few native clips as reach each keyframe, of equal lengths."""
    ends = []
    for start, stop in pairwise(shown):
        count = rivals.clips_in_a_chain(stop - start + 1, window)
        ends += [start + round((stop - start) * n / count) for n in range(1, count + 1)]
    return ends


def _clip(task: Task, latents: int, first: Tensor, last: Tensor | None, **inputs: Any) -> Tensor:
    images = {"start_image": first, **({} if last is None else {"end_image": last})}
    positive, negative, latent = host.outputs(
        "WanFirstLastFrameToVideo",
        positive=task.positive,
        negative=task.negative,
        vae=codec.LabVAE(),
        width=64,
        height=64,
        length=trial.TIMEBASE.frames(latents),
        **{name: codec.to_pixels(image)[0] for name, image in images.items()},
    )
    own = replace(task, positive=positive, negative=negative, latent=latent)
    return own.sample(trial.model(TOY), **inputs)


def _chained(task: Task, video: Tensor, shown: Sequence[int], **inputs: Any) -> Tensor:
    clips, start, first = list[Tensor](), 0, video[:, :, :1]
    for end in _clip_ends(shown, TOY.window):
        last = _end_of(video, end) if end in shown else None
        reseeded = replace(task, seed=task.seed + rivals.SEED_GAP * end)
        clip = _clip(reseeded, end - start + 1, first, last, **inputs)
        start, first = end, reading.frames(clip)[:, :, -1:] if last is None else last
        clips.append(clip[:, :, 1:] if clips else clip)
    return torch.cat(clips, 2)


def keyframe_scores(
    task: Task, latents: Tensor, video: Tensor, shown: Sequence[int]
) -> dict[str, float]:
    """Miss is the mean error of the later frames that were given, from 0 to 1."""
    frames = list(map(trial.last_frame, shown[1:]))
    miss = (reading.frames(latents)[:, :, frames] - video[:, :, frames]).abs().mean()
    steps = TOY.read(latents).position.diff(dim=1).norm(dim=2)[0]
    into = steps[[latent - 1 for latent in shown[1:]]].mean() / steps.mean()
    return {**task.scores(latents), "miss": float(miss), "step in": float(into)}


def _keyframes(seed: int) -> Rows:
    length, rows = TIMES * TOY.window, {}
    video, scenes = trial.true_videos(TOY, seed, length)
    plain = replace(Task.from_text(TOY, seed, length), positive=trial.prompt(scenes.action))
    shown, ends = _latents_shown(length), [0, TOY.window - 1]
    task = with_keyframes(plain, video, shown)
    for case, inputs in CASES.items():
        last = _end_of(video, ends[1])
        native = _clip(plain, TOY.window, video[:, :, :1], last, **inputs)
        rows[f"{case}: One native clip"] = keyframe_scores(task, native, video, ends)
        made = {
            f"`{name}`": task.sample(trial.preset(TOY, name), **inputs)
            for name in ("balanced", "fast")
        }
        for name, latents in {**made, CHAINING: _chained(plain, video, shown, **inputs)}.items():
            rows[f"{case}: {name}"] = keyframe_scores(task, latents, video, shown)
    return rows


def across_a_cut(seed: int, keep_cast: bool, count: int = 1, **inputs: Any) -> dict[str, float]:
    """Two shots of two windows each, by day and then by night."""
    task, cut = Task.from_text(TOY, seed, 4 * TOY.window, count), 2 * TOY.window
    action = ACTIONS[task.actions[0]]
    text = f"0s: {action} by day\n{trial.TIMEBASE.frames(cut)}f cut: {action} by night"
    timeline = run(
        "DiffVFPromptTimeline", clip=codec.LabTextEncoder(), timeline=text, keep_cast=keep_cast
    )
    latents = replace(task, positive=timeline).sample(trial.preset(TOY), **inputs)
    read = TOY.read(latents)
    earlier = read.identity[:, :cut].mode(1).values
    scenery = read.scenery.diff(dim=1).abs().mean(2)
    day = scores.brightness(latents)[:, : TOY.frames].mean()
    return {
        "identity": float((read.identity[:, cut:] != earlier[:, None]).float().mean()),
        "scene change": float(scenery[:, cut - 1].mean() / scenery.mean()),
        "change kept": float(scores.change_of_light(latents).mean() / day) / (TOY.world.NIGHT - 1),
    }


def _measure(seed: int) -> Rows:
    cuts = {
        f"keep_cast {word}": across_a_cut(seed, word == "on", steps=8, cfg=5.0)
        for word in ("off", "on")
    }
    return _keyframes(seed) | cuts


def _arithmetic() -> str:
    """At Wan's own window. Given frames add channels to one layer, and change no other."""
    size, length = next(iter(SCALED.values())), TIMES * WINDOW
    model, shown = size.model(channels=36), _latents_shown(length)
    ends = _clip_ends(shown, WINDOW)
    lengths = [end - start + 1 for start, end in pairwise([0, *ends])]
    each = {own: flops(partial(size.sample, model, own, STEPS)).total for own in set(lengths)}
    chained = sum(each[own] for own in lengths)
    task = replace(Task.from_text(TOY, 0, 1), positive=size.prompt())
    video = torch.zeros(1, 3, trial.TIMEBASE.frames(length), 2, 2)
    pictured = with_keyframes(task, video, shown).positive
    ratios = []
    for name in ("balanced", "fast"):
        patched = run("DiffVFLongVideo", model=model, preset=name, window_frames=WINDOW_FRAMES)
        ours = flops(partial(size.sample, patched, length, STEPS, pictured)).total
        ratios.append(f"{ours / chained:.2f} for `{name}`")
    return f"FLOPs ÷ chaining's, at Wan 1.3B's share of attention: {' and '.join(ratios)}."


def _report(results: Results, folder: Path) -> str:
    keyframes = [line for line in results.lines(COLUMNS) if line[0] in CASES]
    cuts = [line for line in results.lines(CUT_COLUMNS) if line[0] not in CASES]
    keyframe_table = table(["Case", "Method", *map(str.capitalize, COLUMNS)], keyframes)
    cut_table = table(["After a cut", *map(str.capitalize, CUT_COLUMNS)], cuts)
    return "\n\n".join([keyframe_table, _arithmetic(), cut_table])


SECTION = Section(8, _measure, _report)
