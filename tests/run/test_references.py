"""Making a reference clip, and what the model is shown of kept latents."""

import comfy.hooks
import comfy.model_management
import comfy.samplers
import pytest
import torch
from support.models import deep, empty, random_latent, text, tiny
from support.running import advanced, long_video, sample, spied

from diffvf.engine.run.schedule import remaining
from lab.host import run


def kinds(calls):
    """Each call's kind, latents and sigma."""

    def kind(call):
        return "pass" if call.is_pass else "read" if "diffvf_pass" in call.conds else "clip"

    return [(kind(call), len(call.slots), round(call.sigma, 2)) for call in calls]


def test_a_clip_is_sampled_and_read_once_and_serves_every_step(wan):
    model, calls = spied(long_video(wan, window_frames=81))
    sample(model, empty(40), steps=2, cfg=3.0, sampler_name="lcm")
    clip, video = [("clip", 9, 1.0), ("clip", 9, 0.89)], [("pass", 40, 1.0), ("pass", 40, 0.89)]
    assert kinds(calls) == [*clip, ("read", 9, 0.6), *video]


def test_a_second_sampler_reads_the_clip_that_the_first_has_finished(wan):
    model, calls = spied(long_video(wan, window_frames=81))
    half = advanced(model, empty(40), 0, 2)
    assert [kind for kind, *_ in kinds(calls)] == ["clip"] * 4 + ["read", "pass", "pass"]
    read = calls[4].x
    calls.clear()
    advanced(model, half, 2, 4)
    assert [kind for kind, *_ in kinds(calls)] == ["read", "pass", "pass"]
    assert torch.equal(calls[0].x, read)


def test_a_second_sampler_that_is_handed_no_clip_finishes_the_videos_opening(wan):
    model, calls = spied(long_video(wan, window_frames=81))
    advanced(model, advanced(wan, empty(40), 0, 2), 2, 4)
    assert [kind for kind, *_ in kinds(calls)] == ["clip", "clip", "read", "pass", "pass"]
    torch.testing.assert_close(calls[0].x, calls[3].x[:, :, :9])


@pytest.mark.parametrize(("steps", "done"), [(4, 1), (4, 2), (6, 3), (20, 10), (7, 6)])
def test_the_rest_of_a_simple_schedule_is_inferred_from_its_first_steps(wan, steps, done):
    model_sampling = wan.get_model_object("model_sampling")
    sigmas = comfy.samplers.simple_scheduler(model_sampling, steps).tolist()
    assert remaining(model_sampling, sigmas[: done + 1]) == sigmas[done + 1 :]


def test_kept_latents_are_the_clip_and_are_shown_with_less_noise(wan):
    inputs = {"latent": random_latent(12), "keep": "0s-end", "length_frames": 117}
    model, calls = spied(long_video(wan, window_frames=81))
    timesteps, network = [], wan.model.diffusion_model
    embed = network.forward_orig
    network.forward_orig = lambda x, t, *rest, **named: (
        timesteps.append(t) or embed(x, t, *rest, **named)
    )
    try:
        sample(model, run("DiffVFKeepRanges", model=wan, **inputs), steps=1)
    finally:
        del network.forward_orig
    read, video = calls
    assert read.slots == list(range(3, 12))
    shown = [300 if slot < 12 else 1000 for slot in video.slots]
    assert timesteps[-1][0].tolist() == pytest.approx(shown)
    known = wan.model.process_latent_in(random_latent(12)["samples"])[:, :, video.slots[0] :]
    noise = (video.x[:, :, : known.shape[2]] - 0.7 * known) / 0.3
    assert noise.std() == pytest.approx(1, abs=0.1)


def test_keys_that_do_not_fit_the_ram_are_read_again_to_the_same_video(monkeypatch):
    inputs = {"fps": 16.0, "cut": True}
    shots = [
        run(
            "DiffVFPromptSpan",
            conditioning=text(n),
            start_seconds=3.0 * n,
            end_seconds=3.0 * n + 3,
            **inputs,
        )[0]
        for n in range(3)
    ]
    model, calls = spied(long_video(deep("wan"), window_frames=33))
    expected = sample(model, empty(36), shots)
    monkeypatch.setattr("diffvf.engine.run.executors.readings.SPARE_READINGS", 10**15)
    before = len(calls)
    assert torch.equal(sample(model, empty(36), shots), expected)
    assert len(calls) > 2 * before


@pytest.mark.parametrize("cancels", [False, True])
def test_only_one_of_many_prompts_builds_the_whole_video_and_cancel_is_heard(cancels, monkeypatch):
    model, lengths = tiny("wan_i2v"), []
    image = {"concat_latent_image": torch.ones(1, 16, 40, 4, 4)}
    spans = [
        run("DiffVFPromptSpan", conditioning=text(n, **image), start_seconds=n, end_seconds=n + 1)[
            0
        ]
        for n in range(10)
    ]
    build = model.model.concat_cond

    def watched(**given):
        lengths.append(given["noise"].shape[2])
        comfy.model_management.interrupt_current_processing(cancels and len(lengths) == 4)
        return build(**given)

    monkeypatch.setattr(model.model, "concat_cond", watched)
    if cancels:
        with pytest.raises(comfy.model_management.InterruptProcessingException):
            sample(long_video(model), empty(40), spans, steps=1)
    else:
        sample(long_video(model), empty(40), spans, steps=1)
    assert lengths == [40, 40] + [1] * (2 if cancels else 9)


def test_the_clip_is_read_under_the_prompt_that_applies_at_that_noise(wan):
    early = run("ConditioningSetTimestepRange", conditioning=text(0), start=0.0, end=0.9)
    late = run("ConditioningSetTimestepRange", conditioning=text(5), start=0.9, end=1.0)
    model, calls = spied(long_video(wan))
    sample(model, empty(12), late + early, steps=1)
    assert torch.equal(calls[1].conds["c_crossattn"], text(0)[0][0])


def test_a_lora_that_changes_over_the_steps_gets_windows(wan, caplog):
    """ComfyUI's hook keyframes only ever move forward."""
    hooks, keyframes = comfy.hooks.HookGroup(), comfy.hooks.HookKeyframeGroup()
    hooks.add(comfy.hooks.WeightHook())
    hooks.hooks[0].weights = {}
    for percent in (0.0, 0.5):
        keyframes.add(comfy.hooks.HookKeyframe(1 - percent, percent))
    hooks.set_keyframes_on_hooks(keyframes)
    model, calls = spied(long_video(wan))
    sample(model, empty(12), text(0, hooks=hooks))
    assert {kind for kind, *_ in kinds(calls)} == {"clip"} and "has keyframes" in caplog.text
