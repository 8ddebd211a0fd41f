"""Models that the family table does not list."""

import comfy.conds
import comfy.context_windows
import comfy.model_base
import pytest
import torch
from comfy.nested_tensor import NestedTensor
from support.models import build, empty, text
from support.running import dilated, long_video, sample, spied, windowed, windows
from support.scenes import SCENES

DEPTH = torch.arange(12.0).view(1, 1, 12, 1, 1)


class Newer(comfy.model_base.WAN21):
    def extra_conds(self, **inputs):
        return {**super().extra_conds(**inputs), "depth": comfy.conds.CONDRegular(inputs["depth"])}


class NewerWithHook(Newer):
    def resize_cond_for_context_window(self, key, value, window, x, device, retain_index_list=()):
        if key == "depth":
            return comfy.context_windows.slice_cond(value, window, x, device, temporal_dim=2)
        return None


class Stranger(comfy.model_base.BaseModel):
    pass


def as_class(kind, name="wan"):
    model = build(name)
    model.model.__class__ = kind
    return model


def calls_with(model, depth):
    model, calls = spied(dilated(windows(model)))
    sample(model, empty(12), text(0, depth=depth), text(1, depth=depth), steps=2)
    return calls


def test_the_models_own_hook_cuts_a_new_cond_and_is_trusted_with_windows_only(caplog):
    calls = calls_with(as_class(NewerWithHook), DEPTH)
    assert len(calls) > 2 and not any(call.is_dilated for call in calls)
    assert all(call.conds["depth"].flatten().tolist() == call.slots for call in calls)
    assert caplog.text.count("only it knows how to cut depth") == 1


def test_a_new_cond_that_may_hold_time_is_refused_by_name():
    with pytest.raises(ValueError, match=r"Newer's input 'depth' \(shape \[1, 1, 12, 1, 1\]\)"):
        calls_with(as_class(Newer), DEPTH)


@pytest.mark.parametrize("shape", [(1, 8), (1, 16, 1, 4, 4)], ids=["vector", "picture"])
def test_a_new_cond_that_cannot_hold_time_reaches_every_call(shape):
    calls = calls_with(as_class(Newer), torch.ones(shape))
    assert any(call.is_dilated for call in calls)
    assert all(call.conds["depth"].shape == shape for call in calls)


@pytest.mark.parametrize("name", ["s2v", "ltx-2 guides"])
def test_a_subclass_is_cut_like_its_parent_and_not_by_the_parents_hook(name):
    scene = SCENES[name]
    child = build(scene.model)
    child.model.__class__ = type("Child", (type(child.model),), {})
    expected = scene.sample(lambda model: dilated(windows(model, 25)), 9)
    result = scene.sample(lambda _: dilated(windows(child, 25)), 9)
    assert all(map(torch.equal, result.unbind(), expected.unbind(), strict=True))


def test_an_unknown_family_takes_its_timebase_from_its_latent_format():
    stranger = as_class(Stranger)
    with pytest.raises(ValueError, match=r"how many frames Stranger was trained on. Set window_"):
        sample(long_video(stranger, window_frames=0), empty(12))
    models = long_video(stranger), windowed(build("wan"))
    results = (sample(model, empty(12), steps=2) for model in models)
    assert torch.equal(*results)


def test_an_unknown_family_with_several_streams_is_refused():
    stranger = as_class(Stranger, "ltxav")
    with pytest.raises(ValueError, match="Stranger packs 2 streams"):
        SCENES["ltx-2"].sample(lambda _: windows(stranger, 25))


def test_an_unknown_family_may_say_how_its_sound_lines_up():
    class Speaking(Stranger):
        def context_window_modality_dims(self, shapes, axis):
            return [axis, 3]

        def map_context_window_to_modalities(self, latents, shapes, axis):
            return [latents, [2 * latent + half for latent in latents for half in (0, 1)]]

    sound = torch.arange(24.0).expand(1, 32, 2, 24)
    latent = {"samples": NestedTensor([torch.zeros(1, 24, 12, 4, 4), sound])}
    stranger = as_class(Speaking, "minimax")
    stranger.model.extra_conds = build("minimax").model.extra_conds
    model, calls = spied(long_video(stranger), lambda call: call.x)
    result = sample(model, latent, steps=1, denoise=0.01).unbind()[1]
    assert len(calls) > 2
    for call in calls:
        assert call.conds["latent_shapes"][1][3] == 2 * len(call.slots)
    assert (result / result[..., -1:] * 23 - sound).abs().mean() < 1


def test_wandancer_is_refused():
    with pytest.raises(ValueError, match="WanDancer stretches its music"):
        long_video(as_class(comfy.model_base.WAN22_WanDancer))


def test_an_autoregressive_wan_is_refused():
    with pytest.raises(ValueError, match="autoregressive Wan"):
        long_video(as_class(comfy.model_base.WAN21_CausalAR))


def test_generated_keyframes_of_newer_ltx_nodes_are_refused():
    positive = text(0, model_conds={"generated_keyframes": comfy.conds.CONDConstant({})})
    with pytest.raises(ValueError, match=r"'generated_keyframes' cannot be split"):
        sample(windows(build("ltxv")), empty(12, channels=128), positive)
