"""The method's effect on the two trained lab models."""

from dataclasses import replace

import pytest
import torch
from support.running import advanced

from lab import rivals, trial
from lab.bench import direction
from lab.host import run
from lab.toy import scores
from lab.toy.codec import LabTextEncoder
from lab.toy.degrade import blurred
from lab.toy.models import HILLS, SHAPES
from lab.trial import Task

each_toy = pytest.mark.parametrize("toy", [HILLS, SHAPES], ids=lambda toy: toy.name)


def scored(task, model, **inputs):
    return task.scores(task.sample(model, **inputs))


@each_toy
@pytest.mark.parametrize("cfg", [1.0, 5.0])
def test_a_lab_model_is_clean_steady_and_obedient_at_its_own_length(toy, cfg):
    found = scored(Task.from_text(toy, 0, toy.window, 9), trial.model(toy), steps=10, cfg=cfg)
    assert found["identity"] < 0.3 and found["drift"] < 0.05 and found["ghost"] < 0.035
    assert found["prompt"] > 0.6 and found["motion"] > 0.6


@each_toy
def test_the_reference_holds_the_subject_and_it_keeps_moving(toy):
    task = Task.from_text(toy, 0, 4 * toy.window, 6)
    ours, plain = (
        scored(task, trial.preset(toy, name), steps=6) for name in ("balanced", "windows")
    )
    assert ours["identity"] < 0.5 * plain["identity"]
    assert ours["motion"] > 0.7


@each_toy
def test_a_start_image_lasts_through_several_passes(toy):
    found = scored(Task.from_image(toy, 1, 8 * toy.window), trial.preset(toy), steps=6)
    assert found["identity"] < 0.05 and found["motion"] > 0.5


@each_toy
def test_an_extension_keeps_its_subject(toy):
    video, scenes = trial.true_videos(toy, 2, toy.window, 4)
    inputs = {
        "latent": trial.encoded(video),
        "length_frames": trial.TIMEBASE.frames(3 * toy.window),
    }
    task = replace(
        Task.from_text(toy, 0, 1, 4),
        positive=trial.prompt(scenes.action),
        latent=run("DiffVFKeepRanges", model=trial.model(toy), **inputs),
        image=video[:, :, :1],
    )
    found = scored(task, trial.preset(toy), steps=8)
    assert found["identity"] < 0.15


@pytest.mark.parametrize(
    ("preset", "make", "worst"),
    [
        ("balanced", Task.from_text, 1.3),
        ("balanced", Task.from_image, 2.3),  # `shapes` has not learnt to head for a last frame
        ("windows", Task.from_text, 2.3),
        ("windows", Task.from_image, 2.3),
    ],
)
def test_a_loop_closes(preset, worst, make):
    tasks = [make(SHAPES, seed, 20) for seed in range(3)]
    joins = [
        scores.join(task.sample(trial.preset(SHAPES, preset, loop=True), steps=8)) for task in tasks
    ]
    assert torch.cat(joins).mean() < worst


@pytest.mark.parametrize("job", ["Redraw a dusk", "Inpaint a corner of a dusk"])
@pytest.mark.parametrize("preset", ["balanced", "windows"])
def test_a_true_change_of_light_survives_as_under_plain_windows(job, preset):
    """On the model that has never seen the light change, and so would gladly even it out."""
    plain = run(
        "DiffVFWeightedWindowSampler", model=trial.model(SHAPES), window_frames=SHAPES.frames
    )
    kept = torch.zeros(2)
    for seed in range(10, 14):
        task, denoise = direction.dusk(SHAPES, Task.from_text(SHAPES, seed, 36))[job]
        for n, model in enumerate((trial.preset(SHAPES, preset), plain)):
            kept[n] += direction.change_kept(task, task.sample(model, steps=6, denoise=denoise)) / 4
    assert kept[0] > kept[1] - 0.05


def test_two_samplers_hold_the_subject_as_one_does():
    """The first has only the high-noise steps, and finishes the reference clip itself."""
    task, model = Task.from_text(HILLS, 0, 3 * HILLS.window, 2), trial.preset(HILLS)
    conds = {"positive": task.positive, "negative": task.negative}
    split = advanced(model, advanced(model, task.latent, 0, 2, **conds), 2, 4, **conds)
    whole = replace(task, seed=3).sample(model, steps=4)
    torch.testing.assert_close(split["samples"].as_subclass(torch.Tensor), whole, atol=1e-2, rtol=0)


def test_a_prompt_turns_day_into_night_and_keeps_the_subject():
    task = Task.from_text(HILLS, 0, 4 * HILLS.window, 4)
    inputs = {"clip": LabTextEncoder(), "timeline": "0s: sways by day\n6.5s: sways by night"}
    task = replace(task, positive=run("DiffVFPromptTimeline", **inputs))
    latents = task.sample(trial.preset(HILLS), steps=4)
    day, *_, night = scores.brightness(latents).tensor_split(4, 1)
    assert night.mean() / day.mean() < 0.7 and task.scores(latents)["identity"] < 0.25


def test_enhancement_moves_a_blurred_video_toward_the_clean_one():
    clean, scenes = trial.true_videos(SHAPES, 3, 18, 2)
    source = trial.encoded(blurred(clean))
    task = replace(
        Task.from_text(SHAPES, 0, 18, 2), positive=trial.prompt(scenes.action), latent=source
    )
    model = run("DiffVFSkipResidualGuidance", model=trial.preset(SHAPES), source=source)
    gain = scores.fidelity(task.sample(model, denoise=0.7), clean) - scores.fidelity(
        source["samples"], clean
    )
    assert gain.min() > 1 and gain.mean() > 3


def test_chaining_goes_on_from_the_last_frame():
    latents = rivals.chained(Task.from_image(SHAPES, 0, 20), steps=6)
    path = SHAPES.read(latents).position[0]
    assert len(path) == 20 and path.diff(dim=0).norm(dim=1)[[8, 16]].max() < 2.5


# The mean of the first channel in every tenth latent. Any change to a default changes these.
EXPECTED = {
    "balanced": [-0.4959, -0.1989, -0.6121, -0.4285, -0.6492],
    "fast": [-0.54, -0.2068, -0.5774, -0.5056, -0.589],
    "windows": [-1.0464, -0.8774, -0.5591, -0.9317, -1.6376],
    "paper": [-1.0231, -0.672, -0.5404, -0.8168, -1.2655],
}


@pytest.mark.parametrize("preset", EXPECTED)
def test_a_preset_makes_exactly_the_expected_video(preset):
    latents = Task.from_text(SHAPES, 0, 45).sample(trial.preset(SHAPES, preset), steps=4)
    assert latents[0, 0, ::10].mean((1, 2)).tolist() == pytest.approx(EXPECTED[preset], abs=1e-3)
