"""Extend or Redo."""

import pytest
import torch
from comfy.nested_tensor import NestedTensor
from support.models import random_latent, tiny
from support.running import advanced, long_video, sample, spied

from lab.host import run


def keeping(model, latent, keep, **inputs):
    return run("DiffVFKeepRanges", model=model, latent=latent, keep=keep, **inputs)


def free(mask, axis=2):
    return [n for n, step in enumerate(mask.unbind(axis)) if step.any()]


@pytest.mark.parametrize(
    ("keep", "frames", "expected"),
    [
        ("0s-end", 65, range(13, 17)),
        ("0-1s, 2s-end", 0, range(5, 8)),
        ("frames 0-1", 0, range(1, 13)),
        ("1s-99s", 0, range(4)),
    ],
)
def test_every_latent_with_a_kept_frame_is_masked(wan, keep, frames, expected):
    assert free(keeping(wan, random_latent(13), keep, length_frames=frames)["noise_mask"]) == list(
        expected
    )


@pytest.mark.parametrize("sampler", ["euler", "uni_pc", "lcm"])
@pytest.mark.parametrize("preset", ["balanced", "paper"])
def test_kept_ranges_come_back_unchanged(wan, sampler, preset):
    old = random_latent(13)
    untouched = old["samples"].clone()
    result = sample(
        long_video(wan, preset),
        keeping(wan, old, "0-1s, 2s-end", length_frames=81),
        sampler_name=sampler,
    )
    same = [n for n in range(13) if torch.equal(result[:, :, n], untouched[:, :, n])]
    assert same == [0, 1, 2, 3, 4, 8, 9, 10, 11, 12]
    assert result.shape[2] == 21
    assert result.isfinite().all()
    assert torch.equal(old["samples"], untouched)


def test_redoing_a_quarter_costs_at_most_half(wan):
    model, calls = spied(long_video(wan, window_frames=33), lambda seen: seen.x)
    sample(model, random_latent(36))
    full = sum(len(call.slots) for call in calls)
    for start in range(1, 28):
        calls.clear()
        latent = keeping(
            wan,
            random_latent(36),
            f"frames 0-{4 * start - 3}" + f", {4 * start + 33}f-end" * (start < 27),
        )
        assert free(latent["noise_mask"]) == list(range(start, start + 9))
        sample(model, latent)
        assert sum(len(call.slots) for call in calls) <= full / 2


def test_an_existing_mask_still_applies(wan):
    left_half = torch.tensor([1.0, 1, 0, 0]).expand(1, 4, 4)
    masked = run("SetLatentNoiseMask", samples=random_latent(9), mask=left_half)
    mask = keeping(wan, masked, "0-1s", length_frames=41)["noise_mask"]
    assert mask[0, 0, :, 0].tolist() == [[0] * 4] * 5 + [[1, 1, 0, 0]] * 4 + [[1] * 4] * 2


def test_frames_in_the_batch():
    latent = keeping(tiny("sd15"), {"samples": torch.ones(8, 4, 4, 4)}, "0-4f", length_frames=12)
    assert free(latent["noise_mask"], 0) == list(range(4, 12))


def test_sound_is_kept_and_extended_with_its_picture():
    video, audio = torch.randn(1, 128, 7, 2, 2), torch.randn(1, 8, 49, 16)
    latent = keeping(
        tiny("ltxav"), {"samples": NestedTensor([video, audio])}, "0-1s", fps=25.0, length_frames=97
    )
    video_mask, audio_mask = latent["noise_mask"].unbind()
    assert (free(video_mask), free(audio_mask)) == (list(range(4, 13)), list(range(25, 97)))
    assert torch.equal(latent["samples"].unbind()[1][:, :, :49], audio)


@pytest.mark.parametrize(
    ("keep", "frames", "message"),
    [
        ("0s-end", 0, "All 49 frames are kept"),
        ("0s-1s", 33, "length_frames is 33, and the latent already has 49"),
        ("5s-6s", 0, r"starts at 5 s, but the latent ends at 3\.06 s"),
        (" ", 0, "keep is empty"),
    ],
)
def test_bad_input(wan, keep, frames, message):
    with pytest.raises(ValueError, match=message):
        keeping(wan, random_latent(13), keep, length_frames=frames)


def test_kept_ranges_survive_a_schedule_split_over_two_samplers(wan):
    old = random_latent(9)
    model, calls = spied(long_video(wan))
    first = advanced(model, keeping(wan, old, "0s-end", length_frames=65), 0, 2)
    calls.clear()
    assert torch.equal(advanced(model, first, 2, 4)["samples"][:, :, :9], old["samples"])
    seen = calls[0]
    clean = wan.model.process_latent_in(old["samples"])[:, :, seen.slots[0]]
    noise = (seen.x[:, :, 0] - (1 - seen.sigma) * clean) / seen.sigma
    assert float(noise.std()) == pytest.approx(1, abs=0.15)
