"""Models that make sound: it stays in time with the picture, and takes the local path only."""

from functools import partial

import comfy.utils
import pytest
import torch
from comfy.nested_tensor import NestedTensor
from support.encoders import Vae, clip
from support.models import text, tiny
from support.running import dilated, long_video, sample, spied, windows
from support.scenes import IMAGE, LTX, SCENES, Scene, ltx, made, with_sound

from lab.host import outputs, run

MINIMAX = SCENES["minimax"]


def ltx2_at(fps, extra_frames=0):
    def make(frames, batch):
        return with_sound(ltx(frames, batch, width=64, fps=fps), frames + extra_frames, batch, fps)

    return Scene("ltxav", make, 8)


def heard(scene, patch, latents, axis):
    """Each call's slots, and the indices in the whole track of the audio that it gets."""

    def track(call):
        audio = comfy.utils.unpack_latents(call.x, call.conds["latent_shapes"])[1]
        return audio.movedim(axis, 0).flatten(1)[:, 0].tolist()

    (whole,) = map(track, scene.calls(latents=latents))
    calls = scene.calls(patch, latents)
    of_the_video = (
        call for call in calls if set(track(call)) <= set(whole)
    )  # not a reference clip
    return [(call.slots, list(map(whole.index, track(call)))) for call in of_the_video], len(whole)


@pytest.mark.parametrize("overlap", [0, -1])
@pytest.mark.parametrize("fps", [12, 24, 25, 29.97, 50, 60, 90])
def test_ltx2_windows_hear_their_own_time_and_all_of_the_track(fps, overlap):
    patch = partial(windows, window_frames=41, overlap_frames=overlap)
    calls, total = heard(ltx2_at(fps), patch, 31, axis=2)
    assert {index for _, audio in calls for index in audio} == set(range(total))
    assert len({len(audio) for _, audio in calls}) == 1
    for slots, audio in calls:
        # The model takes slot 0 for one frame: the last of its latent.
        assert audio[0] == pytest.approx(8 * slots[0] / fps * 25, abs=0.501)
        assert audio == [min(audio[0] + n, total - 1) for n in range(len(audio))]
        assert len(audio) == pytest.approx(41 / fps * 25, abs=1.5)


@pytest.mark.parametrize("preset", ["balanced", "windows"])
@pytest.mark.parametrize("fps", [24, 30, 50])
def test_a_loop_hears_all_of_the_track(preset, fps):
    patch = partial(long_video, preset=preset, window_frames=41, loop=True)
    calls, total = heard(ltx2_at(fps), patch, 91, axis=2)
    assert {index for _, audio in calls for index in audio} == set(range(total))


@pytest.mark.parametrize("fps", [50, 60])
def test_a_start_image_has_sound_to_hear_in_a_later_pass_at_a_high_rate(fps):
    positive, negative, _ = ltx(105, 1, width=64, fps=fps)
    size = {"width": 64, "height": 64, "length": 105, "batch_size": 1, "strength": 1.0}
    scene = outputs(
        "LTXVImgToVideo", positive=positive, negative=negative, vae=LTX, image=IMAGE, **size
    )
    positive, negative, latent = with_sound(scene, 105, 1, fps)
    model = long_video(tiny("ltxav"), window_frames=25)
    result = sample(model, latent, positive, negative, steps=1)
    assert all(stream.isfinite().all() for stream in result.unbind())


def test_a_dilated_clip_hears_the_sound_of_each_of_its_latents():
    calls, _ = heard(ltx2_at(25), lambda model: dilated(windows(model, 33)), 13, axis=2)
    slots, audio = calls[-1]
    assert slots == [0, 3, 6, 9, 12]
    assert audio == [0, *(8 * slot - n for slot in slots[1:] for n in range(7, -1, -1))]


def test_dilated_clips_change_the_picture_and_not_the_sound():
    local, fused = (
        ltx2_at(25).sample(patch, 9).unbind()
        for patch in (partial(windows, window_frames=33), lambda m: dilated(windows(m, 33)))
    )
    assert not torch.allclose(local[0], fused[0], atol=1e-2)
    torch.testing.assert_close(local[1], fused[1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("scene", [ltx2_at(24), ltx2_at(24, 20), ltx2_at(24, -20), MINIMAX])
def test_every_part_of_both_streams_has_weights_that_sum_to_1(scene):
    def ones(model):
        return spied(model, lambda call: torch.ones_like(call.x))[0]

    split = scene.sample(lambda model: ones(long_video(model, window_frames=41)), 27)
    whole = scene.sample(ones, 27)  # not all ones: newer ComfyUIs scale H3's sound on the way out
    torch.testing.assert_close(split.unbind(), whole.unbind())


def test_given_audio_is_kept_and_its_mask_follows_each_call():
    positive, negative, video = ltx(97, 1, width=64)
    track = torch.randn(1, 8, 97, 16)
    mask = (torch.arange(97) >= 50).float().view(1, 1, 97, 1)
    audio = {"samples": track, "noise_mask": mask}
    latent = run("LTXVConcatAVLatent", video_latent=video, audio_latent=audio)
    model, calls = spied(windows(tiny("ltxav"), 33))
    result = sample(model, latent, positive, negative, steps=1).unbind()[1]
    torch.testing.assert_close(result[:, :, :50], track[:, :, :50])
    assert not torch.allclose(result[:, :, 50:], track[:, :, 50:], atol=0.1)
    for call in calls:
        expected = mask[0, 0, 8 * call.slots[0] :, 0][:33]
        assert torch.equal(call.conds["audio_denoise_mask"][0, 0, :, 0], expected)


def test_audio_of_another_length_is_refused():
    with pytest.raises(ValueError, match=r"audio lasts 5.9 s and the video 3.9 s.*1 s at most"):
        ltx2_at(25, 50).calls(partial(windows, window_frames=33), 13)


def test_minimax_windows_keep_its_grid_and_its_sound():
    calls, total = heard(MINIMAX, partial(windows, window_frames=39), 37, axis=3)
    assert {index for _, audio in calls for index in audio} == set(range(total))
    for slots, audio in calls:
        assert slots[0] % 5 == 0 and len(slots) == 12
        assert audio[0] == pytest.approx(slots[0] // 5 * 17 / 24 * 40, abs=0.501)
        assert audio == list(range(audio[0], audio[0] + 65))


def test_minimax_keyframes_reach_only_the_windows_at_the_ends():
    calls = MINIMAX.calls(partial(windows, window_frames=22), 17)
    payloads = [call.conds["minimax_payload"] for call in calls]
    places = [[frame["resolved_frame_index"] for frame in own["keyframes"]] for own in payloads]
    greys = [[round(float(x.mean()), 1) for x in own["cond_video_latents"]] for own in payloads]
    assert (places, greys) == ([[0], [], [21]], [[0.0], [], [0.5]])


def test_minimax_references_reach_every_window():
    def make(frames, batch):
        encoders = {"clip": clip(text(0)), "vae": Vae(24, 4, 16), "audio_vae": None, "prompt": ""}
        inputs = {"width": 64, "height": 64, "length": frames, "ref_images": {"0": IMAGE}}
        positive, latent = outputs("MiniMaxH3ReferenceToVideo", **encoders, **inputs)
        return positive, text(1), latent

    model, calls = spied(windows(tiny("minimax"), 22))
    Scene("minimax", make).sample(lambda _: model, 17)
    assert [len(call.conds["minimax_payload"]["cond_video_latents"]) for call in calls] == [1] * 3


def test_minimax_gets_no_dilated_clips_and_says_so_once(caplog):
    calls = MINIMAX.calls(lambda model: dilated(windows(model, 22)), 17, steps=2)
    assert not any(call.is_dilated for call in calls)
    assert caplog.text.count("gets no dilated clips") == 1


def test_minimax_off_its_grid_is_refused():
    positive, negative, latent = made(MINIMAX, 17)
    video, audio = latent["samples"].unbind()
    cut = {"samples": NestedTensor((video[:, :, :15], audio))}
    with pytest.raises(ValueError, match=r"cannot be windowed at 51 frames.*takes is 39"):
        sample(windows(tiny("minimax"), 22), cut, positive, negative)


def test_a_minimax_guide_clip_and_its_sound_are_cut_for_each_window():
    """Later hosts make these. The network is not run, since 0.30.0 cannot place them."""
    clip = torch.arange(12.0).view(1, 1, 12, 1, 1).expand(1, 24, 12, 4, 4)
    sound = torch.arange(65.0).expand(1, 32, 2, 65)
    guide = {"resolved_frame_index": 0, "latent": clip, "audio_latent": sound}
    scene = Scene(
        "minimax", lambda *size: (text(minimax_keyframes=[guide]), *MINIMAX.make(*size)[1:])
    )
    first, second, third, fourth = (
        call.conds["minimax_payload"]
        for call in scene.calls(partial(long_video, window_frames=22), 22)
    )
    for payload, latents, heard in (
        (first, range(7), range(37)),
        (second, range(5, 12), range(28, 65)),
    ):
        assert [own["resolved_frame_index"] for own in payload["keyframes"]] == pytest.approx(
            [0, 0], abs=0.31
        )
        assert payload["cond_video_latents"][0][0, 0, :, 0, 0].tolist() == list(latents)
        assert payload["cond_audio_latents"][0][0, 0, 0].tolist() == list(heard)
    assert third["cond_video_latents"][0].shape[2] == 2
    assert fourth["keyframes"] == fourth["cond_video_latents"] == []
