"""The lab's scores, on true videos of each world and on videos with a known fault."""

from dataclasses import replace

import pytest
import torch

from lab import trial
from lab.bench.meters import flops
from lab.bench.wan import Size
from lab.toy import codec, hills, reef, scores
from lab.toy.models import HILLS, REEF, TOYS
from lab.toy.subject import ACTIONS

WITH_ANOTHER_SUBJECT = {
    "hills": lambda scenes: replace(scenes, pattern=scenes.pattern.roll(1, 1)),
    "shapes": lambda scenes: replace(scenes, shape=1 - scenes.shape),
    "reef": lambda scenes: replace(scenes, stripe=(scenes.stripe + 1) % 4),
}


@pytest.fixture(scope="module", params=TOYS.values(), ids=lambda toy: toy.name)
def world(request):
    toy = request.param
    video, scenes = trial.true_videos(toy, 0, 4 * toy.window, 4)

    def scored(own, actions=scenes.action):
        found = scores.scores(toy.read(trial.encoded(own)["samples"]), actions, toy.window)
        return {name: float(values.mean()) for name, values in found.items()}

    return toy, video, scenes, scored, scored(video)


def test_true_videos_score_well(world):
    _, _, scenes, _, true = world
    speed = scenes.position[:, 2::4].diff(dim=1).norm(dim=-1).mean()
    assert true["motion"] == pytest.approx(float(speed), rel=0.1)
    assert (true["prompt"], true["identity"]) == (1, 0)
    assert true["drift"] < 0.012 and true["ghost"] < 0.01 and true["seam"] < 0.8
    assert true["novelty"] > 2.5 and true["pan"] > 0.4


def test_a_frozen_video_loses_only_on_motion_and_novelty(world):
    _, video, _, scored, _ = world
    frozen = scored(video[:, :, :1].expand_as(video))
    assert max(frozen[name] for name in ("motion", "pan", "novelty", "scenery", "identity")) < 0.01


def test_a_looped_video_has_no_novelty(world):
    toy, video, _, scored, true = world
    looped = scored(video[:, :, torch.arange(video.shape[2]) % (4 * toy.window)])
    assert looped["novelty"] < 0.1 * true["novelty"] and looped["scenery"] < 0.1 * true["scenery"]


def test_a_swapped_subject_is_seen_by_identity_and_not_by_any_colour(world):
    toy, video, scenes, scored, true = world
    changed = toy.world.render(toy.world.in_daylight(WITH_ANOTHER_SUBJECT[toy.name](scenes)))
    last_quarter = trial.TIMEBASE.frames(3 * toy.window)
    swapped = scored(torch.cat([video[:, :, :last_quarter], changed[:, :, last_quarter:]], 2))
    assert swapped["identity"] == 0.25
    assert swapped["drift"] < true["drift"] + 0.003


def test_a_cut_a_double_exposure_and_another_prompt(world):
    _, video, scenes, scored, true = world
    cut = scored(torch.cat([video[:, :, :69], video.roll(1, 0)[:, :, 69:]], 2))
    assert cut["drift"] > 8 * true["drift"] and cut["seam"] > 4 * true["seam"]
    assert scored((video + video.roll(12, 2)) / 2)["ghost"] > 4 * true["ghost"]
    assert scored(video, (scenes.action + 1) % 3)["prompt"] == 0


def test_a_change_of_light_is_measured_in_proportion(world):
    video = world[1]
    fade = torch.linspace(0, 1, video.shape[2])[:, None, None]
    full, half, none = (
        float(scores.change_of_light(trial.encoded(video * (1 - depth * fade))["samples"]).mean())
        for depth in (0.4, 0.2, 0)
    )
    assert abs(none) < 0.15 * abs(full)
    assert half - none == pytest.approx((full - none) / 2, rel=0.01)


@pytest.mark.parametrize("toy", [HILLS, REEF], ids=lambda toy: toy.name)
def test_each_word_for_light_starts_and_ends_as_it_says(toy):
    scenes = toy.world.random_scenes(32, 200, torch.Generator().manual_seed(0))
    lit, day = (toy.world.render(each) for each in (scenes, toy.world.in_daylight(scenes)))
    shares = lit.mean((1, 3, 4)) / day.mean((1, 3, 4))
    ends = {"day": (1, 1), "night": (0.55, 0.55), "dusk": (1, 0.55), "dawn": (0.55, 1)}
    for index, word in enumerate(hills.LIGHTS):
        found = shares[scenes.lighting == index][:, [0, -1]].mean(0)
        assert found.tolist() == pytest.approx(ends[word], abs=0.1)


@pytest.mark.parametrize("light", [1, hills.NIGHT])
def test_the_reef_is_read_as_it_was_drawn(light):
    video, scenes = trial.true_videos(REEF, 1, REEF.window, 12)
    found = REEF.read(trial.encoded(video * light)["samples"])
    position, shafts = (
        values[:, 1:].unflatten(1, (-1, 4)).mean(2) for values in (scenes.position, scenes.shafts)
    )
    assert len(scenes.stripe.unique()) == len(reef.STRIPE_ANGLES)
    assert (found.identity == scenes.stripe[:, None]).all()
    assert (found.position[:, 1:] - position).abs().max() < 0.1
    assert (found.colour - light * scenes.colour[:, None]).abs().max() < 0.07  # motion blur
    assert (found.palette - light * scenes.palette.flatten(1)[:, None]).abs().max() < 0.02
    assert (found.scenery[:, 1:] * reef.SHAFT_AMPLITUDE - light * shafts).abs().max() < 0.02


@pytest.mark.parametrize("cells", [-1, 1])
def test_the_reef_pans_as_far_as_its_shafts_are_moved(cells):
    _, scenes = trial.true_videos(REEF, 1, REEF.window, 4)
    moves = [cells * ((frame + 3) // 4) for frame in range(REEF.frames)]
    shafts = torch.stack([scenes.shafts[:, 0].roll(move, 1) for move in moves], 1)
    video = reef.render(reef.in_daylight(replace(scenes, shafts=shafts)))
    assert (REEF.read(trial.encoded(video)["samples"]).pan - cells).abs().max() < 0.06


def test_the_stand_in_vae_returns_what_it_was_given(world):
    latents, vae = trial.encoded(world[1][:1])["samples"], codec.LabVAE()
    assert (vae.encode(vae.decode(latents)[0]) - latents).abs().mean() < 0.03


def test_the_text_encoder_knows_each_word():
    tokenize = codec.LabTextEncoder().tokenize
    assert [tokenize(f"A tile {word.upper()}.") for word in ACTIONS] == [(0, 0), (1, 0), (2, 0)]
    assert [tokenize(f"by {word}")[1] for word in hills.LIGHTS] == [0, 1, 2, 3]


def test_flops_are_those_of_the_textbook():
    size = Size(width=48, feed_forward=100, text=8, latent=(4, 4), heads=2, blocks=30)
    tokens, width = 5 * 4, size.width
    counted = flops(lambda: size.sample(size.model(), 5, 1))
    assert counted.attention == 30 * 4 * tokens * (tokens + size.text) * width
    products = 30 * 2 * width * (tokens * (6 * width + 2 * 100) + size.text * 2 * width)
    assert counted.total - counted.attention == pytest.approx(products, rel=0.02)
