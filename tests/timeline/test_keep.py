"""Extend or Redo."""

from itertools import pairwise

import pytest
import torch
from comfy.nested_tensor import NestedTensor
from comfy.patcher_extension import WrappersMP
from hypothesis import given
from hypothesis import strategies as st
from support.models import random_latent, tiny
from support.running import advanced, long_video, of_the_video, sample, spied
from support.scenes import ltx, with_sound

from lab.host import run


def keeping(model, latent, keep, **inputs):
    return run("DiffVFKeepRanges", model=model, latent=latent, keep=keep, **inputs)


def free(mask, axis=2):
    return [n for n, step in enumerate(mask.unbind(axis)) if step.any()]


@pytest.mark.parametrize(
    ("keep", "frames", "expected"),
    [
        ("0s-end", 65, range(13, 17)),
        ("0-1s, 2s-end", 0, range(4, 9)),
        ("frames 0-1", 0, range(1, 13)),
        ("frames 0-16", 0, range(5, 13)),
        ("1s-99s", 0, range(5)),
        ("0-1s, 1s-2s", 0, range(8, 13)),
    ],
)
def test_a_latent_is_kept_if_all_of_its_frames_are(wan, keep, frames, expected):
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
    assert same == [0, 1, 2, 3, 9, 10, 11, 12]
    assert result.shape[2] == 21
    assert result.isfinite().all()
    assert torch.equal(old["samples"], untouched)


def test_redoing_a_quarter_costs_at_most_half(wan):
    model, calls = spied(long_video(wan, window_frames=33), lambda seen: seen.x)
    sample(model, random_latent(36))
    full = sum(len(call.slots) for call in of_the_video(calls))
    for start in range(1, 28):
        calls.clear()
        latent = keeping(
            wan,
            random_latent(36),
            f"0-{4 * start - 3}f" + f", {4 * start + 33}f-end" * (start < 27),
        )
        assert free(latent["noise_mask"]) == list(range(start, start + 9))
        sample(model, latent)
        assert sum(len(call.slots) for call in of_the_video(calls)) <= full / 2


def test_an_existing_mask_still_applies(wan):
    left_half = torch.tensor([1.0, 1, 0, 0]).expand(1, 4, 4)
    masked = run("SetLatentNoiseMask", samples=random_latent(9), mask=left_half)
    mask = keeping(wan, masked, "0-1s", length_frames=41)["noise_mask"]
    assert mask[0, 0, :, 0].tolist() == [[0] * 4] * 4 + [[1, 1, 0, 0]] * 5 + [[1] * 4] * 2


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
        ("0s-1s", 33, "length_frames is 33, and the video already has 49"),
        ("5s-6s", 0, r"starts at 5 s, but the video ends at 3\.06 s"),
        (" ", 0, "keep is empty"),
        ("1s-1.1s", 0, "holds no whole latent"),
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


@given(st.integers(5, 60), st.integers(1, 30))
def test_every_frame_of_a_gap_is_made_again(first, count):
    keep = f"0f-{first}f, {first + count}f-end"
    latents = free(keeping(tiny("wan"), random_latent(25), keep)["noise_mask"])
    assert latents == sorted({(frame + 3) // 4 for frame in range(first, first + count)})


@pytest.mark.parametrize("latents", [9, 30], ids=["one window", "long"])
@pytest.mark.parametrize("patched", [(True, True), (False, True), (True, False)])
def test_kept_ranges_come_through_two_samplers_however_they_are_patched(wan, latents, patched):
    old = random_latent(latents)
    first, second = (long_video(wan, window_frames=0) if own else wan for own in patched)
    result = advanced(second, advanced(first, keeping(wan, old, "0s-1s"), 0, 2), 2, 4)["samples"]
    torch.testing.assert_close(result[:, :, :4], old["samples"][:, :, :4], atol=1e-5, rtol=0)
    assert not torch.allclose(result[:, :, 4:], old["samples"][:, :, 4:], atol=0.1)


def sampled(model, latent, **inputs):
    """As the sampler node puts it out, with the mask still on it."""
    return {**latent, "samples": sample(model, latent, **inputs)}


def changed(before, after):
    pairs = zip(before["samples"].unbind(2), after["samples"].unbind(2), strict=True)
    return [n for n, pair in enumerate(pairs) if not torch.allclose(*pair, atol=1e-4)]


def test_a_second_redo_replaces_the_first(wan):
    once = sampled(long_video(wan), keeping(wan, random_latent(45), "0-3s, 5s-end"))
    twice = sampled(long_video(wan), keeping(wan, once, "0-7s, 9s-end"))
    assert changed(once, twice) == list(range(28, 37))


@pytest.mark.parametrize("upscaled", [False, True])
def test_an_enhancing_pass_after_an_extension_covers_all_of_it(wan, upscaled):
    extended = sampled(long_video(wan), keeping(wan, random_latent(9), "0s-end", length_frames=65))
    if upscaled:
        extended = run("LatentUpscaleBy", samples=extended, scale_by=2.0)
    model = run("DiffVFSkipResidualGuidance", model=long_video(wan), source=extended)
    assert changed(extended, sampled(model, extended, denoise=0.7)) == list(range(17))


@pytest.mark.parametrize("window_frames", [17, 0])
def test_an_enhancing_pass_over_two_samplers_covers_all_of_it_too(wan, window_frames):
    model = long_video(wan, window_frames=window_frames)
    extended = sampled(model, keeping(wan, random_latent(6), "0s-end", length_frames=45))
    halfway = advanced(model, extended, 2, 3, add_noise="enable")
    assert changed(extended, advanced(model, halfway, 3, 4)) == list(range(12))


def test_ranges_that_have_served_do_not_ride_on_a_trimmed_latent(wan):
    model = long_video(wan)
    once = sampled(model, keeping(wan, random_latent(12), "0s-1s, 2s-end"))
    trimmed = run("TrimVideoLatent", samples=once, trim_amount=1)
    assert changed(trimmed, sampled(model, trimmed, denoise=0.5)) == list(range(11))
    assert changed(trimmed, sampled(model, keeping(wan, trimmed, "0s-2.2s"))) == [9, 10]


@pytest.mark.parametrize(
    ("node", "inputs"),
    [
        ("LatentUpscaleBy", {"upscale_method": "nearest-exact", "scale_by": 2.0}),
        ("LatentUpscaleBy", {"upscale_method": "bilinear", "scale_by": 1.5}),
        ("LatentFromBatch", {"batch_index": 1, "length": 1}),
    ],
)
def test_ranges_are_kept_in_a_latent_that_is_reshaped_before_its_first_sampler(wan, node, inputs):
    latent = keeping(wan, random_latent(12, batch=2), "0s-1s, 2s-end")
    reshaped = run(node, samples=latent, **inputs)
    assert changed(reshaped, sampled(long_video(wan), reshaped)) == list(range(4, 9))


@pytest.mark.parametrize("preset", ["balanced", "windows"])
def test_a_loops_opening_is_redone_in_sight_of_its_kept_end(wan, preset):
    model, calls = spied(long_video(wan, preset, loop=True))
    sample(model, keeping(wan, random_latent(31), "1s-end"), steps=1)
    assert any((30, 1) in pairwise(call.slots) for call in calls)


def test_an_inpainting_mask_outlasts_kept_ranges(wan):
    old = random_latent(13)
    masked = run(
        "SetLatentNoiseMask", samples=old, mask=torch.tensor([1.0, 1, 0, 0]).expand(1, 4, 4)
    )
    once = sampled(long_video(wan), keeping(wan, masked, "0-2s"))
    twice = sampled(long_video(wan), keeping(wan, once, "1s-end"))
    refined = sampled(long_video(wan), twice, denoise=0.5)
    assert (changed(once, twice), changed(twice, refined)) == (list(range(5)), list(range(13)))
    assert torch.equal(refined["samples"][..., 2:], old["samples"][..., 2:])


def test_queueing_again_with_a_cached_mask_keeps_the_ranges_again(wan):
    latent = keeping(wan, random_latent(13), "0-2s")
    for seed in (1, 2):
        assert changed(latent, sampled(long_video(wan), latent, seed=seed)) == list(range(8, 13))


@pytest.mark.parametrize("fps", [24, 25, 30, 50])
def test_seconds_follow_the_rate_at_which_the_sound_fits(fps):
    *_, latent = with_sound(ltx(241, 1, width=64, fps=fps), 241, 1, fps)
    video, sound = keeping(tiny("ltxav"), latent, "0-2s, 3s-end")["noise_mask"].unbind()
    assert free(video) == sorted({(frame + 7) // 8 for frame in range(2 * fps, 3 * fps)})
    assert free(sound)[0] <= 50 and free(sound)[-1] >= 74 and len(free(sound)) < 25 + 16 * 25 / fps


def test_seconds_follow_the_conditioning_that_only_the_sampler_sees():
    positive, negative, empty = ltx(241, 1, fps=50)
    old = {"samples": torch.randn(empty["samples"].shape, generator=torch.manual_seed(0))}
    model, conds = (
        long_video(tiny("ltxv"), window_frames=0),
        {"positive": positive, "negative": negative},
    )
    auto, typed = (keeping(model, old, "0-2s, 3s-end", fps=fps) for fps in (0.0, 16.0))
    assert changed(old, sampled(model, auto, **conds)) == list(range(13, 20))
    assert changed(old, sampled(model, typed, **conds)) == list(range(4, 7))


def test_a_wrapper_that_samples_in_legs_with_fresh_noise_keeps_the_ranges_in_each(wan):
    def two_legs(executor, noise, latent, sampler, sigmas, *rest, **options):
        for leg in (sigmas, sigmas[1:]):
            latent = executor(noise, latent, sampler, leg, *rest, **options)
        return latent

    wan.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "legs", two_legs)
    latent = keeping(wan, random_latent(13), "0-2s")
    assert changed(latent, sampled(long_video(wan), latent)) == list(range(8, 13))
