"""Typed times from the node to the model, with `fps` at its default."""

import pytest
import torch
from support.models import empty, random_latent, tiny
from support.running import long_video, sample, spied, windows

from lab.host import run


class Encoder:
    """Encodes a prompt as its length."""

    def tokenize(self, prompt):
        return prompt

    def encode_from_tokens_scheduled(self, prompt):
        return [[torch.full((1, 7, 32), len(prompt) * 1.0), {"pooled_output": torch.zeros(1, 8)}]]


def says_its_prompt(seen):
    return seen.conds["c_crossattn"][:, 0, 0].view(-1, 1, 1, 1, 1).expand_as(seen.x)


def heard(name, timeline, latents=25):
    """The length of each latent's prompt."""
    positive = run("DiffVFPromptTimeline", clip=Encoder(), timeline=timeline, fade_seconds=0.0)
    model, _ = spied(windows(tiny(name)), says_its_prompt)
    result = model.model.process_latent_in(sample(model, empty(latents), positive, steps=1))
    return result[0, 0, :, 0, 0].round().tolist()


@pytest.mark.parametrize(
    "timeline",
    ["[0s: fox] [3s: hound]", "0s\t3s\tfox\n3s\thound", "0s: fox\n00:00:03:01 hound"],
    ids=["brackets", "columns", "timecode"],
)
def test_the_model_hears_each_prompt_alone_and_on_time(timeline):
    assert heard("wan", timeline) == [3] * 13 + [5] * 12


@pytest.mark.parametrize(("latents", "each"), [(12, 4), (24, 8)])
def test_shots_without_times_share_any_length(latents, each):
    timeline = "Shot 1: ox\nShot 2: fox\nShot 3: hound"
    assert heard("wan", timeline, latents + 1) == [2] * (each + 1) + [3] * each + [5] * each


def test_seconds_are_counted_at_the_models_rate():
    assert heard("hv", "0s: fox\n2s: hound") == [3] * 13 + [5] * 12


def test_a_timecode_is_checked_against_the_models_rate():
    timeline = "0s: fox\n00:00:01:20 hound"
    assert heard("hv", timeline) == [3] * 12 + [5] * 13
    with pytest.raises(ValueError, match=r"Line 2 \('00:00:01:20'\).*up to 15 at 16 fps"):
        heard("wan", timeline)


def test_so_is_a_kept_range(wan):
    inputs = {"latent": random_latent(25), "keep": "0s-1s\n00:00:02:20-end"}
    with pytest.raises(ValueError, match=r"Line 2 .*up to 15 at 16 fps"):
        run("DiffVFKeepRanges", model=long_video(wan), **inputs)
