"""What a run asks ComfyUI to reserve, and what it then holds."""

from functools import partial

import comfy.model_management
import pytest
from comfy.patcher_extension import WrappersMP
from support.models import text, tiny
from support.running import long_video, sample, windowed
from support.scenes import SCENES, WAN, made, streams

from lab.bench.meters import peak_bytes
from lab.host import outputs, run


@pytest.fixture
def reserved(monkeypatch):
    """The least memory that each run has asked for."""
    found, load = [], comfy.model_management.load_models_gpu

    def watched(models, memory_required, minimum_memory_required, **options):
        found.append(minimum_memory_required)
        load(models, **options)

    monkeypatch.setattr(comfy.model_management, "load_models_gpu", watched)
    return found


@pytest.mark.parametrize(("patch", "most"), [(windowed, 1.0), (long_video, 2.2)])
@pytest.mark.parametrize("name", ["wan", "vace", "scail-2", "ltx-2", "minimax"])
def test_the_estimate_is_that_of_a_window_or_two_and_of_the_whole_latents(
    name, patch, most, reserved
):
    scene = SCENES[name]
    scene.calls(latents=12)
    scene.calls(partial(patch, window_frames=scene.frames(12)), 122)
    latent = 4 * sum(stream.numel() for stream in streams(made(scene, 122)[2]["samples"]))
    native, long = reserved
    assert 0.8 * most * native < long < (most + 0.2) * native + 60 * latent


def six_prompts(latents):
    seconds = latents / 24
    spans = [
        run(
            "DiffVFPromptSpan",
            conditioning=text(n),
            start_seconds=n * seconds,
            end_seconds=(n + 1) * seconds,
        )[0]
        for n in range(6)
    ]
    size = {"width": 128, "height": 128, "length": 4 * latents - 3}
    return outputs("WanVaceToVideo", positive=spans, negative=text(7), vae=WAN, **size)[:3]


@pytest.mark.parametrize("preset", ["balanced", "windows"])
def test_six_prompts_share_one_control_video_and_the_rest_is_reserved(
    preset, reserved, monkeypatch
):
    """With the network left out, and its own estimate at next to nothing."""
    model = tiny("vace")
    monkeypatch.setattr(model.model, "memory_usage_factor", 1e-4)
    patched = long_video(model, preset)
    patched.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "skip", lambda _, x, *rest, **conds: x)
    positive, negative, latent = six_prompts(240)
    inputs = {"cfg": 2.0, "sampler_name": "dpmpp_2m"}
    peak = peak_bytes(partial(sample, patched, latent, positive, negative, **inputs))
    positive = [[positive[0][0], positive[0][1] | {"model_conds": {}}]]
    one_prompt = peak_bytes(partial(sample, patched, latent, positive, negative, **inputs))
    control_video = 6 * 4 * latent["samples"].numel()
    assert peak < one_prompt + 1.5 * control_video
    assert peak < reserved[0] < 2 * peak
