"""Each mistake gets a clear error before the first model call, or a note that says what is off."""

import comfy.samplers
import comfyui_version
import pytest
import torch
from support.models import empty, random_latent, tiny
from support.running import long_video, passes, sample, windows
from support.scenes import SCENES, made

from diffvf.engine.run import schedule
from lab.host import run


def refused(model, latent, message, **inputs):
    with passes(model) as shapes, pytest.raises(ValueError, match=message):
        sample(model, latent, **inputs)
    assert not shapes


@pytest.mark.parametrize(("window", "overlap", "limit"), [(17, 17, 17), (17, 40, 17), (0, 81, 81)])
@pytest.mark.parametrize("latents", [3, 30])
def test_overlap_not_smaller_than_the_window(wan, window, overlap, limit, latents):
    model = windows(wan, window, overlap_frames=overlap)
    refused(
        model,
        empty(latents),
        f"overlap_frames is {overlap}.*smaller than the window of {limit} frames",
    )


def test_a_window_of_one_latent(wan):
    refused(windows(wan, 4), empty(9), "window_frames is 4, and Wan needs at least 5")


@pytest.mark.parametrize("name", ["flux", "cosmos_still"])
def test_an_image_model(name):
    with pytest.raises(ValueError, match="is not a video model"):
        long_video(tiny(name))


@pytest.mark.parametrize(("window", "images"), [(0, 1), (0, 30), (16, 1)])
def test_an_image_unet(window, images):
    refused(
        long_video(tiny("sd15"), window_frames=window),
        {"samples": torch.zeros(images, 4, 4, 4)},
        "not a video",
    )


def test_a_source_of_another_length(wan):
    model = run("DiffVFSkipResidualGuidance", model=long_video(wan), source=random_latent(9))
    refused(model, empty(12), "source is about 12 frames shorter than the sampler's latent")


def test_an_old_comfyui(wan, monkeypatch):
    monkeypatch.setattr(comfyui_version, "__version__", "0.29.12")
    with pytest.raises(RuntimeError, match=r"ComfyUI 0\.29\.12.*needs 0\.30\.0.*Update"):
        long_video(wan)


def test_context_windows_on_either_side(wan):
    with pytest.raises(ValueError, match="Remove or bypass the Context Windows"):
        long_video(run("WanContextWindowsManual", model=wan))
    refused(
        run("WanContextWindowsManual", model=long_video(wan)),
        empty(12),
        "Remove or bypass the Context Windows",
    )


def test_an_empty_noise_range(wan):
    with pytest.raises(ValueError, match=r"min_noise \(0.9\) must be below max_noise \(0.5\)"):
        run("DiffVFTemporalExtendedSampler", model=wan, max_noise=0.5, min_noise=0.9)


def test_a_video_past_the_limit(wan):
    refused(long_video(wan), empty(5002, size=2), "20005 frames, and Diff-VF's limit is 20000")


@pytest.mark.parametrize("node", ["DiffVFLocalGlobalFuse", "DiffVFTemporalExtendedSampler"])
def test_half_of_the_global_path_does_nothing_and_says_so_once(wan, node, caplog):
    assert torch.equal(
        sample(run(node, model=windows(wan)), empty(12)), sample(windows(wan), empty(12))
    )
    assert caplog.text.count("does nothing without") == 1


@pytest.mark.parametrize(
    ("seconds", "stretch", "message"),
    [(60, True, "sigmas are nan"), (36, True, "nearly equal"), (20, False, "nearly equal")],
)
def test_a_schedule_that_was_shifted_for_the_whole_video(seconds, stretch, message):
    whole = {"samples": torch.empty(1, 1, seconds * 25 // 8, 16, 24, device="meta")}
    model = long_video(tiny("ltxv"))
    positive, negative, latent = made(SCENES["ltxv i2v"], 9)
    inputs = {"positive": positive, "negative": negative, "latent_image": latent}
    with passes(model) as shapes, pytest.raises(ValueError, match=f"{message}.*one window long"):
        run(
            "SamplerCustom",
            model=model,
            sampler=run("KSamplerSelect", sampler_name="euler"),
            sigmas=run("LTXVScheduler", latent=whole, stretch=stretch),
            **inputs,
        )
    assert not shapes


@pytest.mark.parametrize("scheduler", comfy.samplers.SCHEDULER_NAMES)
@pytest.mark.parametrize("steps", [1, 4, 200])
def test_ordinary_schedules_are_let_through(wan, scheduler, steps):
    model = run("ModelSamplingSD3", model=wan, shift=17.0)
    schedule.require_progress(
        run("BasicScheduler", model=model, scheduler=scheduler, steps=steps).tolist()
    )
