"""Cond masks, areas, noise masks and ControlNet hints follow each call."""

import comfy.cldm.cldm
import comfy.controlnet
import pytest
import torch
from comfy.model_management import get_torch_device
from support.encoders import footage
from support.models import CONFIGS, empty, fill, random_latent, text, tiny
from support.running import dilated, long_video, sample, spied, windows
from support.scenes import SCENES, made

from lab.host import outputs, run


def says_its_prompt(model):
    """The same x0 wherever a prompt holds, so that windows must not change the result."""

    def answer(call):
        mean = call.conds["c_crossattn"].mean((1, 2))
        return mean.view(-1, *[1] * (call.x.ndim - 1)).expand_as(call.x)

    return spied(model, answer)[0]


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def masked(mask):
    return run("ConditioningSetMask", conditioning=text(2), mask=mask)


def area(**inputs):
    return run("ConditioningSetAreaPercentageVideo", conditioning=text(2), **inputs)


REGIONS = {
    "mask per latent": lambda: masked(noise(12, 12, 4)),
    "static mask as high as the video is long": lambda: masked(noise(1, 12, 4)),
    "temporal area": lambda: area(temporal=0.25, z=0.5),
    "area in time and space": lambda: area(temporal=0.25, z=0.25, width=0.5, x=0.5),
}


@pytest.mark.parametrize("name", REGIONS)
def test_a_regional_prompt_holds_where_it_does_without_windows(wan, name):
    positive, latent = text(0) + REGIONS[name](), {"samples": torch.zeros(1, 16, 12, 12, 4)}
    model = says_its_prompt(wan)
    expected = sample(model, latent, positive, steps=1)
    assert not torch.allclose(expected, sample(model, latent, steps=1))
    result = sample(dilated(windows(model, 9)), latent, positive, steps=1)
    torch.testing.assert_close(result, expected)
    assert sample(long_video(wan), latent, positive, steps=1, cfg=2.0).isfinite().all()


def test_a_temporal_area_is_not_stretched_over_the_join_of_a_loop(wan):
    model, positive = says_its_prompt(wan), text(0) + area(temporal=0.8, z=0.15)
    expected = sample(model, empty(13), positive, steps=1)
    result = sample(windows(model, 25, loop=True), empty(13), positive, steps=1)
    torch.testing.assert_close(result[:, :, [1, 12]], expected[:, :, [1, 12]])


def test_a_mask_per_frame_with_frames_in_the_batch():
    model, latent = says_its_prompt(tiny("sd15")), {"samples": torch.zeros(12, 4, 4, 4)}
    positive = text(0) + masked(noise(12, 4, 4))
    results = (
        sample(own, latent, positive, steps=1) for own in (model, dilated(windows(model, 5)))
    )
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_a_mask_of_another_length_is_refused(wan):
    with pytest.raises(ValueError, match=r"mask has 45 frames.*one per latent \(12\)"):
        sample(windows(wan), empty(12), masked(noise(45, 4, 4)))


def test_an_area_on_joined_video_and_audio_is_refused():
    positive, negative, latent = made(SCENES["ltx-2"], 8)
    positive = run("ConditioningSetArea", conditioning=positive)
    with pytest.raises(ValueError, match=r"area on LTX-2's joined video and audio"):
        sample(windows(tiny("ltxav"), 25), latent, positive, negative)


def test_a_refining_pass_shares_its_sigmas_keeps_masked_areas_and_leaves_no_pattern(wan):
    source, target = random_latent(16), random_latent(16, seed=6)["samples"]
    mask = (noise(1, 1, 16, 4, 4) > 0.5).float()
    perfect = wan.model.process_latent_in(target)
    model, calls = spied(long_video(wan), lambda call: perfect[:, :, call.slots])
    result = sample(model, {**source, "noise_mask": mask}, denoise=0.3)
    assert len({call.sigma for call in calls}) == 3
    torch.testing.assert_close(result, source["samples"].lerp(target, mask), atol=1e-4, rtol=0)


def controlled(*hints):
    """Prompts under a chain of real, tiny ControlNets, and the hints that the last one reads."""
    config = {**CONFIGS["sd15"]["unet_config"], "num_heads": 8, "hint_channels": 3}
    conds, read = {"positive": text(0), "negative": text(1)}, []
    for images in hints:
        network = fill(comfy.cldm.cldm.ControlNet(**config))
        network.register_forward_pre_hook(
            lambda _, args, named: read.append((named["hint"][:, 0, 0, 0] * 256 - 1).tolist()),
            with_kwargs=True,
        )
        control = comfy.controlnet.ControlNet(network, load_device=get_torch_device())
        applied = outputs("ControlNetApplyAdvanced", **conds, control_net=control, image=images)
        conds = dict(zip(conds, applied, strict=True))
    return conds, read


@pytest.mark.parametrize("counts", [(12,), (1,), (5,), (12, 1), (1, 12)])
def test_each_call_reads_its_own_controlnet_hints(counts):
    conds, read = controlled(*map(footage, counts))
    model, calls = spied(dilated(windows(tiny("sd15"), 4)), lambda call: call.x)
    sample(model, {"samples": torch.zeros(12, 4, 4, 4)}, **conds, steps=1, cfg=2.0)
    assert any(call.is_dilated for call in calls)
    # ComfyUI repeats too few hints over the frames, and runs both prompts in one batch.
    assert read == [
        [slot % count for slot in call.slots] * 2 if count > 1 else [0]
        for call in calls
        for count in counts
    ]


def test_a_controlnet_video_on_a_model_with_compressed_time_is_refused(wan):
    conds, _ = controlled(footage(45))
    with pytest.raises(ValueError, match=r"ControlNet's 45 hint images.*VACE"):
        sample(windows(wan), empty(12), **conds)
