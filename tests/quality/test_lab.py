"""The lab's scores, its trained model, and the method's effect on that model."""

import pytest
import torch

from lab import codec, metrics, trial, world
from lab.degrade import blurred
from lab.host import run


def scored(video, actions):
    return trial.Trial(trial.encoded(video)["samples"], 0, 0).scores(actions)


@pytest.fixture(scope="module")
def true():
    video, scenes = trial.true_videos(0, count=6)
    return video, scenes, scored(video, scenes.action)


def test_true_videos_score_well(true):
    _, scenes, scores = true
    speed = scenes.position[:, 2::4].diff(dim=1).norm(dim=-1).mean()
    assert scores["motion"] == pytest.approx(float(speed), rel=0.1)
    assert scores["pan"] == pytest.approx(float(scenes.pan[:, ::4].diff().abs().mean()), rel=0.1)
    assert (scores["prompt"], scores["morph"]) == (1, 0)
    assert scores["drift"] < 0.012
    assert scores["ghost"] < 0.01
    assert scores["seam"] < 0.8
    assert scores["novelty"] > 3


def test_each_score_finds_its_fault(true):
    video, scenes, good = true
    frozen = scored(video[:, :, :1].expand_as(video), scenes.action)
    assert max(frozen["motion"], frozen["pan"], frozen["novelty"]) < 0.01
    looped = scored(video[:, :, torch.arange(video.shape[2]) % 36], scenes.action)
    assert looped["novelty"] < 0.2
    cut = scored(torch.cat([video[:, :, :69], video.roll(1, 0)[:, :, 69:]], 2), scenes.action)
    assert cut["drift"] > 10 * good["drift"]
    assert cut["seam"] > 4 * good["seam"]
    assert scored((video + video.roll(12, 2)) / 2, scenes.action)["ghost"] > 4 * good["ghost"]
    assert scored(video, (scenes.action + 1) % 3)["prompt"] == 0


def test_the_stand_in_vae_returns_what_it_was_given(true):
    latents, vae = trial.encoded(true[0][:1])["samples"], codec.LabVAE()
    assert (vae.encode(vae.decode(latents)[0]) - latents).abs().mean() < 0.02


def test_the_lab_model_is_clean_steady_and_obedient_at_its_own_length():
    scores = trial.generate(trial.model(), 0, trial.WINDOW, 12, cfg=2.0).scores(
        trial.actions_for(0, 12)
    )
    assert scores["drift"] < 0.03
    assert scores["ghost"] < 0.025
    assert scores["prompt"] > 0.8
    assert scores["motion"] > 0.7
    assert scores["pan"] > 0.35


def drift(model):
    return trial.generate(model, 0, count=8, steps=8).scores(trial.actions_for(0, 8))["drift"]


def test_drift_falls_with_each_part_of_the_method():
    models = (
        trial.paper_nodes("HNI TES"),
        trial.paper_nodes("TES"),
        trial.preset("paper"),
        trial.preset(),
    )
    drifts = [drift(model) for model in models]
    assert drifts == sorted(drifts, reverse=True)
    assert drifts[-1] < drifts[-2] / 2


def test_a_start_image_lasts_to_the_end():
    video, scenes = trial.true_videos(1, 1)
    positive, latent = trial.from_image(video, scenes.action, 4 * trial.LONG - 3)
    original = metrics.read(trial.encoded(video)["samples"])

    def errors(model):
        made = trial.sample(model, 0, positive, latent, steps=10)
        return metrics.identity_error(metrics.read(made.latents), original)[0]

    ours, core = errors(trial.preset()), errors(trial.core())
    assert ours[0] < 0.06
    assert ours[-trial.WINDOW :].mean() < core[-trial.WINDOW :].mean() / 2


def test_an_extension_keeps_its_subject():
    video, scenes = trial.true_videos(2, trial.WINDOW, 4)
    old = trial.encoded(video)
    latent = run("DiffVFKeepRanges", model=trial.model(), latent=old, length_frames=105)
    made = trial.sample(trial.preset(), 0, trial.prompt(scenes.action), latent, steps=10)
    errors = metrics.identity_error(metrics.read(made.latents), metrics.read(old["samples"]))
    assert errors[:, trial.WINDOW :].mean() < 0.15


def test_a_loop_closes():
    joins = [
        metrics.roughness(trial.generate(trial.preset(loop=loop), 0, 20, 4, steps=10).latents)[
            0
        ].mean()
        for loop in (True, False)
    ]
    assert joins[0] < joins[1] / 3


def test_enhancement_moves_a_blurred_video_toward_the_clean_one():
    clean, scenes = trial.true_videos(3, 18, 2)
    source = trial.encoded(blurred(clean))
    model = run("DiffVFSkipResidualGuidance", model=trial.preset(), source=source)
    made = trial.sample(model, 0, trial.prompt(scenes.action), source, denoise=0.7)
    assert (
        metrics.fidelity(made.latents, clean) - metrics.fidelity(source["samples"], clean)
    ).min() > 2


def test_the_text_encoder_knows_each_action():
    tokens = [codec.LabTextEncoder().tokenize(f"A shape {word.upper()}.") for word in world.ACTIONS]
    assert tokens == [0, 1, 2]
