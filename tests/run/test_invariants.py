"""What holds for every run, through the stock sampler nodes."""

import copy
from dataclasses import asdict, replace
from functools import partial, reduce
from itertools import permutations

import comfy.model_management
import pytest
import torch
from support.models import deep, empty, random_latent, text, tiny
from support.running import advanced, dilated, long_video, passes, sample, spied, windowed, windows
from support.scenes import SCENES, made, streams

from diffvf.engine.plan.settings import Dilation, Fuse, Noise, Windows
from lab.host import run

FOUR_NODES = (
    partial(run, "DiffVFHybridNoiseInit"),
    windows,
    partial(run, "DiffVFTemporalExtendedSampler"),
    partial(run, "DiffVFLocalGlobalFuse"),
)


def chained(model, nodes=FOUR_NODES):
    return reduce(lambda patched, node: node(model=patched), nodes, model)


PATCHES = pytest.mark.parametrize(
    "patch",
    [chained, long_video, windowed, partial(long_video, preset="paper")],
    ids=["nodes", "balanced", "windows", "paper"],
)


def wide(patch):
    """In a narrower window no head looks far, so the reference clip would change nothing."""
    return {} if patch is chained else {"window_frames": 33}


def test_node_order_does_not_matter(wan):
    first, *others = (sample(chained(wan, order), empty(12)) for order in permutations(FOUR_NODES))
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("bypassed", range(4))
def test_every_node_has_an_effect(wan, bypassed):
    nodes = (FOUR_NODES[0], partial(windows, window_frames=0), *FOUR_NODES[2:])
    fewer = nodes[:bypassed] + nodes[bypassed + 1 :]
    assert not torch.allclose(
        *(sample(chained(wan, own), empty(45), steps=5) for own in (nodes, fewer)), atol=1e-3
    )


def test_a_separate_node_overrides_its_part_of_a_preset_from_either_side(wan):
    before, after = long_video(windows(wan, 25)), windows(long_video(wan), 25)
    assert torch.equal(sample(before, empty(12)), sample(after, empty(12)))
    assert not torch.equal(sample(before, empty(12)), sample(long_video(wan), empty(12)))


@PATCHES
@pytest.mark.parametrize("latents", [1, 5])
@pytest.mark.parametrize("sampler", ["euler", "dpmpp_2m_sde"])
def test_a_video_that_fits_one_window_is_untouched(wan, patch, latents, sampler):
    results = (
        sample(model, empty(latents), sampler_name=sampler, cfg=3.0) for model in (wan, patch(wan))
    )
    assert torch.equal(*results)


@PATCHES
def test_a_batch_equals_its_items_run_singly(patch):
    model = patch(deep("wan"), **wide(patch))
    batch = sample(model, empty(13, batch=2), cfg=2.0)
    singles = [sample(model, {**empty(13), "batch_index": [n]}, cfg=2.0) for n in range(2)]
    torch.testing.assert_close(batch, torch.cat(singles), atol=1e-4, rtol=0)


@PATCHES
@pytest.mark.parametrize("kept", [False, True], ids=["new", "extended"])
def test_a_schedule_split_over_two_samplers_equals_one_run(patch, kept):
    model, latent = patch(deep("wan"), **wide(patch)), empty(20)
    if kept:
        inputs = {"latent": random_latent(8), "keep": "0s-end", "length_frames": 77}
        latent = run("DiffVFKeepRanges", model=model, **inputs)
    split = advanced(model, advanced(model, latent, 0, 2), 2, 4)
    torch.testing.assert_close(split["samples"], sample(model, latent, steps=4), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["wan", "ltx-2"])
def test_video_to_video_split_over_two_samplers_equals_one_run(name):
    scene = SCENES[name]
    model, (positive, negative, empty_latent) = (
        long_video(tiny(scene.model), window_frames=33),
        made(scene, 24),
    )

    def through(latent, sigmas, noise):
        guider = run("BasicGuider", model=model, conditioning=positive)
        euler = run("KSamplerSelect", sampler_name="euler")
        return run(
            "SamplerCustomAdvanced",
            noise=noise,
            guider=guider,
            sampler=euler,
            sigmas=torch.tensor(sigmas),
            latent_image=latent,
        )

    source = {"samples": sample(model, empty_latent, positive, negative, steps=1)}
    noise = run("RandomNoise", noise_seed=1)
    split = through(through(source, [0.8, 0.6], noise), [0.6, 0.3, 0.0], run("DisableNoise"))
    whole = through(source, [0.8, 0.6, 0.3, 0.0], noise)
    torch.testing.assert_close(
        *(list(streams(own["samples"])) for own in (split, whole)), atol=1e-3, rtol=0
    )


@PATCHES
def test_the_custom_sampler_nodes_agree_with_ksampler(wan, patch):
    model, conds = patch(wan), {"positive": text(0), "negative": text(1), "cfg": 2.0}
    common = {
        "sampler": run("KSamplerSelect", sampler_name="euler"),
        "sigmas": run("BasicScheduler", model=model, scheduler="simple", steps=3),
        "latent_image": empty(12),
    }
    custom = run("SamplerCustom", model=model, noise_seed=3, **conds, **common)
    guider, noise = run("CFGGuider", model=model, **conds), run("RandomNoise", noise_seed=3)
    custom_advanced = run("SamplerCustomAdvanced", noise=noise, guider=guider, **common)
    expected = sample(model, empty(12), cfg=2.0)
    assert torch.equal(custom["samples"], expected)
    assert torch.equal(custom_advanced["samples"], expected)


@PATCHES
@pytest.mark.parametrize("sampler", ["euler", "lcm"])
def test_a_seed_repeats_and_another_differs(wan, patch, sampler):
    model = patch(wan)
    first, again, other = (
        sample(model, empty(12), seed=seed, sampler_name=sampler) for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.1)


@PATCHES
def test_neither_model_is_changed(wan, patch):
    def state(model):
        return copy.deepcopy((model.model_options, model.wrappers, model.attachments))

    before, plain = state(wan), sample(wan, empty(12))
    model = patch(wan)
    patched = state(model)
    sample(model, empty(12))
    assert (state(wan), state(model)) == (before, patched)
    assert torch.equal(sample(wan, empty(12)), plain)


@PATCHES
@pytest.mark.parametrize("latents", [100, 1000])
def test_the_largest_pass_does_not_grow_with_length(wan, patch, latents):
    model, calls = spied(patch(wan), lambda seen: seen.x)
    sample(model, empty(latents), steps=1)
    assert max(len(call.slots) for call in calls) <= (20 if patch is long_video else 5)


@pytest.mark.parametrize("cfg", [1.0, 2.0])
@PATCHES
def test_a_batch_holds_only_what_it_would_for_one_clip(wan, patch, cfg):
    """Patches such as NAG take item 0 for the positive prompt, and item 1 for the negative."""
    with passes(wan) as shapes:
        sample(patch(wan), empty(30), cfg=cfg)
    assert max(shape[0] for shape in shapes) == shapes[-1][0] == cfg


def test_cancel_stops_within_one_window_and_the_next_run_is_unaffected(wan):
    expected = sample(long_video(wan), empty(20))

    def cancel_at_the_second_call(seen):
        comfy.model_management.interrupt_current_processing(len(calls) == 2)
        return seen.x

    model, calls = spied(long_video(wan), cancel_at_the_second_call)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        sample(model, empty(20))
    assert len(calls) == 2
    assert torch.equal(sample(long_video(wan), empty(20)), expected)


def test_only_the_videos_first_latent_is_treated_as_a_start(wan):
    def marks_slot_0(seen):
        return torch.zeros_like(seen.x).index_fill(2, torch.tensor(0), 100)

    model, calls = spied(dilated(windows(wan)), marks_slot_0)
    result = wan.model.process_latent_in(sample(model, empty(17)))
    assert any(call.is_dilated for call in calls)
    assert result[:, :, 0].min() > 99
    assert result[:, :, 1:].abs().max() < 1e-3


def test_windows_ramp_across_their_overlap():
    model, _ = spied(
        windows(tiny("sd15"), 16, overlap_frames=4),
        lambda seen: torch.full_like(seen.x, seen.slots[0]),
    )
    result = model.model.process_latent_in(sample(model, {"samples": torch.zeros(64, 4, 4, 4)}))
    assert result[10:18, 0, 0, 0].tolist() == pytest.approx(
        [0, 0, 2.4, 4.8, 7.2, 9.6, 12, 12], abs=1e-3
    )


@pytest.mark.parametrize("sampler", ["lcm", "euler_ancestral", "dpmpp_2m_sde"])
@pytest.mark.parametrize("every_step", [1.0, 0.0])
def test_stochastic_samplers_keep_the_noise_related(wan, sampler, every_step):
    model = run(
        "DiffVFHybridNoiseInit",
        model=windows(wan, overlap_frames=0, lead_in=False),
        every_step=every_step,
    )
    model, calls = spied(model, lambda seen: torch.zeros_like(seen.x))
    sample(model, empty(10, size=16), sampler_name=sampler, steps=6)
    rows = torch.cat([call.x for call in calls[-2:]], 2).movedim(2, 0).flatten(1)
    closest = rows.corrcoef()[5:, :5].amax(1)
    if every_step:
        assert closest.tolist() == pytest.approx([0.8**0.5] * 5, abs=0.03)
    else:
        assert closest.max() < 0.3


def test_dilated_clips_run_only_in_their_range(wan):
    model = run("DiffVFTemporalExtendedSampler", model=windows(wan), max_noise=0.95, min_noise=0.8)
    model, calls = spied(run("DiffVFLocalGlobalFuse", model=model))
    sample(model, empty(13), steps=8)
    levels = {call.sigma for call in calls}
    assert {call.sigma for call in calls if call.is_dilated} == {
        level for level in levels if 0.8 <= level < 0.95
    }


@pytest.mark.parametrize(
    ("patch", "reaches"), [(windows, False), (lambda model: dilated(windows(model)), True)]
)
def test_the_first_latent_reaches_the_last_only_through_dilation(wan, patch, reaches):
    nudged = {"samples": torch.ones(1, 16, 17, 4, 4)}
    plain = sample(patch(wan), nudged, steps=1, denoise=0.3)
    nudged["samples"][:, :, 0] += 5
    assert (
        torch.equal(sample(patch(wan), nudged, steps=1, denoise=0.3)[:, :, -1], plain[:, :, -1])
        != reaches
    )


def test_window_frames_0_is_the_trained_length(wan):
    with passes(wan) as shapes:
        sample(windowed(wan, window_frames=0), empty(30), steps=1)
    assert {shape[2] for shape in shapes} == {21}


@pytest.mark.parametrize("preset", ["balanced", "fast", "windows", "paper"])
@pytest.mark.parametrize(
    ("node", "part"),
    list(zip(FOUR_NODES, (Noise(), Windows(17), Dilation(), Fuse()), strict=True)),
    ids=["noise", "windows", "dilation", "fuse"],
)
def test_a_separate_node_runs_what_it_shows_even_at_its_defaults(wan, plans, preset, node, part):
    sample(node(model=long_video(wan, preset)), empty(12), steps=1)
    assert getattr(plans[0].settings, type(part).__name__.lower()) == part


def test_a_separate_node_leaves_the_presets_other_parts(wan, plans):
    for model in (wan, run("DiffVFLocalGlobalFuse", model=wan, strength=0.3)):
        sample(long_video(model), empty(12), steps=1)
    assert plans[1].settings == replace(plans[0].settings, fuse=Fuse(0.3))


@pytest.mark.parametrize("preset", ["balanced", "fast", "windows"])
def test_the_separate_nodes_reach_every_value_of_a_preset(wan, plans, preset):
    expected = sample(long_video(wan, preset, 33), empty(24), steps=10)
    values = plans[0].settings
    inputs = asdict(values.windows)
    model = windows(wan, inputs.pop("frames"), reuse=inputs.pop("skip_tolerance"), **inputs)
    if noise := values.noise:
        inputs = {"fresh_noise": noise.fresh, "every_step": noise.every_step}
        model = run("DiffVFHybridNoiseInit", model=model, **inputs)
    if values.fuse:
        model = run("DiffVFTemporalExtendedSampler", model=model, **asdict(values.dilation))
        model = run("DiffVFLocalGlobalFuse", model=model, **asdict(values.fuse))
    assert torch.equal(sample(model, empty(24), steps=10), expected)
