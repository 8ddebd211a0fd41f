"""Every family, conditioned by its stock nodes: what each call receives, and that it runs."""

import inspect
import re
from functools import partial

import comfy.supported_models
import pytest
import torch
from support.encoders import footage
from support.models import empty, tiny
from support.running import dilated, long_video, sample, spied, windows
from support.scenes import POSED, SCENES, Scene, latent_node, made, node

from diffvf.engine.models import table
from diffvf.engine.models.levels import noise_level
from lab.host import run

LENGTH = 16  # also the number of channels, so that a guess from a size goes wrong


def at_slots(axis):
    return lambda whole, slots: whole.index_select(axis, torch.tensor(slots))


def s2v_audio(whole, slots):
    return whole.unflatten(3, (-1, 4))[:, :, :, slots].flatten(3)


def opening_image(whole, slots):
    """Five latents are given. The model writes them over its leading slots."""
    given = [slot for slot in slots if slot < 5]
    return whole[:, :, given] if given else None


CONCAT, MASK = {"c_concat": at_slots(2)}, {"denoise_mask": at_slots(2)}
VACE = {"vace_context": at_slots(3)}
# What a call must get of each cond, given the unwindowed one. Those not named must arrive whole.
TIMED = {
    "wan": {},
    "wan i2v": CONCAT,
    "wan first-last": CONCAT,
    "wan 5b": MASK,
    "vace": VACE,
    "vace reference": VACE,
    "vace kept frame": VACE,
    "fun control": CONCAT,
    "camera": {**CONCAT, "camera_conditions": at_slots(2)},
    "phantom": {},
    "s2v": {
        "audio_embed": s2v_audio,
        "control_video": at_slots(2),
        "reference_motion": lambda whole, slots: None if slots[0] else whole,
    },
    "humo": {
        "audio_embed": at_slots(1),
        "c_concat": lambda whole, slots: whole[:, :, : len(slots)],
    },
    "animate": {
        **CONCAT,
        "pose_latents": lambda whole, slots: whole[:, :, [s - 1 for s in slots[1:]]],
    },
    "scail": {**CONCAT, "pose_latents": at_slots(2)},
    "scail-2": {
        **dict.fromkeys(("c_concat", "pose_latents", "sam_latents"), at_slots(2)),
        "ref_mask_latents": lambda whole, slots: whole[:, :, [0, *(s + 1 for s in slots)]],
    },
    "bernini": {"context_latents": lambda whole, slots: [whole[0][:, :, slots], whole[1]]},
    "hunyuan": {},
    "hunyuan concat": CONCAT,
    "hunyuan replace": {"guiding_frame_index": lambda whole, slots: None if slots[0] else whole},
    "hunyuan custom": {},
    "hunyuan 1.5": CONCAT,
    "hunyuan 1.5 i2v": CONCAT,
    "hunyuan 1.5 sr": CONCAT,
    "skyreels": CONCAT,
    "ltxv i2v": MASK,
    "seedvr2": {"condition": at_slots(2)},
    "mochi": {},
    "cosmos": {},
    "cosmos i2v": CONCAT,
    "predict2": {**CONCAT, **MASK},
    "cogvideox": {},
    "cogvideox 1.5": CONCAT,
    "kandinsky": {**CONCAT, "time_dim_replace": opening_image},
    "svd": {
        **dict.fromkeys(("c_concat", "c_crossattn", "y"), at_slots(0)),
        "num_video_frames": lambda whole, slots: len(slots),
    },
    "unet": {"c_crossattn": at_slots(0)},
}  # LTX guides and sound have test files of their own


def check_calls(name, patch, latents=LENGTH):
    """Compares each call with the one call that ComfyUI makes without windows."""
    scene = SCENES[name]
    (whole,) = scene.calls(latents=latents)
    calls = scene.calls(patch, latents)
    for call in calls:
        assert torch.equal(call.x, at_slots(2 if call.x.ndim == 5 else 0)(whole.x, call.slots))
        for key in {*whole.conds, *TIMED[name]}:
            expected = TIMED[name].get(key, lambda value, _: value)(whole.conds[key], call.slots)
            torch.testing.assert_close(call.conds.get(key), expected, rtol=0, atol=0, msg=key)
    return calls


@pytest.mark.parametrize("name", TIMED)
def test_each_call_gets_its_own_part_of_every_cond(name):
    scene = SCENES[name]
    calls = check_calls(name, lambda model: dilated(windows(model, scene.frames(6))))
    videos = [call.slots[scene.references :] for call in calls]
    assert all(call.slots[: scene.references] == [0] * scene.references for call in calls)
    assert {len(video) for video in videos} == {6}
    local = [video for video in videos if video[-1] - video[0] == 5]
    assert len(local) > 1 and (len(local) < len(videos)) == (name != "seedvr2")
    for path in filter(None, (local, videos[len(local) :])):
        assert {slot - scene.references for video in path for slot in video} == set(range(LENGTH))


@pytest.mark.parametrize("name", ["vace reference", "s2v", "animate", "scail-2", "kandinsky"])
def test_conds_follow_the_papers_uneven_clips_down_to_one_latent(name):
    def patch(model):
        model = windows(model, 5, lead_in=False)
        model = run("DiffVFTemporalExtendedSampler", model=model, max_noise=1.0, clips="paper")
        return run("DiffVFLocalGlobalFuse", model=model)

    calls = check_calls(name, patch, 7)
    assert {len(call.slots) - SCENES[name].references for call in calls} == {1, 2}


@pytest.mark.parametrize(
    ("name", "latents"),
    [("s2v", 19), ("s2v", 25), ("humo", 8), ("wan i2v", 4), ("wan i2v", 7), ("wan", 32)],
    ids=["motion latents", "audio layers", "audio steps", "height", "tokens", "text width"],
)
def test_a_length_that_equals_another_size(name, latents):
    assert len(check_calls(name, partial(windows, window_frames=9), latents)) > 1


@pytest.mark.parametrize("name", ["vace reference", "animate", "ltxv guides"])
def test_references_and_guides_keep_their_own_noise_and_stay_out_of_the_video(name):
    scene = SCENES[name]
    video = range(scene.references, scene.references + LENGTH)
    (whole,) = scene.calls()

    def marks_extras(call):
        extras = [slot not in video for slot in call.slots]
        originals = [slot for slot in call.slots if slot not in video]
        if call.is_pass:  # a reference clip has noise of its own
            assert torch.equal(call.x[:, :, extras], whole.x[:, :, originals])
        return torch.tensor(extras).view(-1, 1, 1).expand_as(call.x) * 100.0

    patched = dilated(long_video(tiny(scene.model), window_frames=scene.frames(5)))
    model, calls = spied(patched, marks_extras)
    result = model.model.process_latent_in(scene.sample(lambda _: model))
    assert calls[-1].is_pass and all(len(call.slots) > 5 for call in calls)
    assert result[:, :, video].abs().max() < 1e-3


@pytest.mark.parametrize("name", ["wan", "ltxv", "cosmos", "predict2", "cog", "svd", "sd15"])
def test_the_noise_level_falls_from_1_to_0_on_every_kind_of_schedule(name):
    model = tiny(name)
    sigmas = run("BasicScheduler", model=model, scheduler="normal", steps=5).tolist()
    levels = [noise_level(model.model.model_sampling, sigma) for sigma in sigmas]
    assert levels[0] == pytest.approx(1, abs=1e-3) and levels[-1] == 0
    assert levels[:-1] == sorted(set(levels[:-1]), reverse=True)
    assert 0.45 < levels[2] < 0.95


def test_hunyuan_takes_a_padded_prompt_one_call_at_a_time():
    scene = Scene("hv", latent_node("EmptyHunyuanLatentVideo", padded=True))
    assert scene.sample(windows, 8).isfinite().all()


def test_animate_gets_the_face_frames_of_its_latents_until_they_end():
    scene = Scene("animate", node("WanAnimateToVideo", **POSED, face_video=footage(17)), 4, 1)

    def patch(model):
        return dilated(windows(model, 9))

    faces = {}
    for call in scene.calls(patch, 8):
        face = call.conds.get("face_pixel_values")
        grey = [] if face is None else (face[0, 0, :, 0, 0] + 1) / 2
        faces[tuple(slot - 1 for slot in call.slots[1:])] = [
            round(float(g) * 256) - 1 for g in grey
        ]
    assert faces[0, 1, 2] == list(range(9))
    assert faces[2, 3, 4] == list(range(8, 17))
    assert faces[3, 4, 5] == list(range(12, 17))
    assert faces[5, 6, 7] == []
    assert faces[0, 1, 4] == [0, 1, 2, 3, 4, 13, 14, 15, 16]
    faceless = SCENES["animate"].sample(patch, 8)
    assert not torch.allclose(scene.sample(patch, 8)[:, :, 1:4], faceless[:, :, 1:4], atol=1e-3)


def test_a_pose_video_that_lacks_only_the_last_latent_is_not_replayed():
    scene = Scene("scail", node("WanSCAILToVideo", pose_video=footage(45)))
    poses = [call.conds["pose_latents"] for call in scene.calls(windows, 13)]
    assert [pose.shape[2] for pose in poses] == [5, 5, 5, 5, 4]
    assert scene.sample(windows, 13).isfinite().all()


def test_a_bernini_video_that_ends_early_is_refused():
    scene = Scene("wan", node("BerniniConditioning", source_video=footage(25)))
    with pytest.raises(ValueError, match=r"'context_latents' has 7 steps.*whole length, 61 frames"):
        scene.calls(windows)


@pytest.mark.parametrize("name", ["wan 5b", "hunyuan replace", "ltxv i2v", "predict2"])
def test_a_start_image_under_a_noise_mask_is_kept(name):
    scene = SCENES[name]
    result = scene.sample(partial(long_video, window_frames=scene.frames(4)), 8, steps=2)
    assert torch.equal(result[:, :, 0], made(scene, 8)[2]["samples"][:, :, 0])


@pytest.mark.parametrize(
    ("name", "latents"),
    {
        **{"wan": 21, "wan 5b": 31, "s2v": 20, "humo": 25, "animate": 21, "hunyuan": 33},
        **{"hunyuan 1.5": 31, "ltxv i2v": 16, "mochi": 28, "cosmos": 16, "predict2": 24},
        **{"cogvideox": 13, "cogvideox 1.5": 22, "kandinsky": 31, "svd": 14, "minimax": 37},
    }.items(),
)
def test_the_default_window_is_the_trained_length(name, latents):
    calls = SCENES[name].calls(partial(windows, window_frames=0), 112 if name == "minimax" else 40)
    assert {len(call.slots) for call in calls} == {latents}


def test_conditioning_made_for_a_shorter_video_is_refused_before_the_first_call():
    positive, negative, _ = made(SCENES["camera"], 8)
    model, calls = spied(windows(tiny("camera")))
    with pytest.raises(ValueError, match=r"'c_concat' has 8 steps.*needs 12.*length, 45 frames"):
        sample(model, empty(12), positive, negative)
    assert not calls


@pytest.mark.parametrize(("name", "longest"), [("minimax", 107), ("ltx-2", 63)])
def test_what_the_model_can_make_whole_is_not_split(name, longest):
    """362 frames, and 20 seconds."""
    patch, scene = partial(long_video, window_frames=0), SCENES[name]
    assert [call.slots for call in scene.calls(patch, longest)] == [None]
    assert all(call.slots for call in scene.calls(patch, longest + 5))
    assert all(call.slots for call in scene.calls(partial(long_video, window_frames=121), longest))


def test_seedvr2_counts_its_window_in_frames():
    assert {
        len(call.slots) for call in SCENES["seedvr2"].calls(partial(windows, window_frames=17))
    } == {5}


def test_every_video_model_of_the_host_is_supported_or_refused():
    unlisted = set()
    for config in comfy.supported_models.models:
        if config.latent_format.latent_dimensions == 3 and config.__name__ not in table.STILLS:
            built = re.findall(r"model_base\.(\w+)\(", inspect.getsource(config.get_model))
            assert built, config
            unlisted |= set(built) - table.FAMILIES.keys() - table.REFUSED.keys()
    assert not unlisted
