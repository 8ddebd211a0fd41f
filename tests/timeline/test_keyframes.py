"""Keyframes reach each family's network as its stock node would bring them."""

from functools import partial

import comfy.utils
import pytest
import torch
from support.encoders import Vae, clip, footage
from support.files import saved
from support.models import empty, text, tiny
from support.running import advanced, long_video, sample, spied
from support.scenes import LTX, WAN, ltx, prompts, size, streams, with_sound
from torch.utils._pytree import tree_leaves

from lab import vaes
from lab.host import outputs, run

FIRST, LAST = torch.rand(2, 1, 40, 48, 3, generator=torch.Generator().manual_seed(0))
H3 = Vae(24, 4, 16)


def keyframed(scene, vae, *keyframes):
    """Each keyframe is its seconds and its picture."""
    for seconds, image in keyframes:
        sockets = dict(zip(("positive", "negative", "latent"), scene, strict=True))
        scene = outputs("DiffVFKeyframe", **sockets, vae=vae, image=image, seconds=seconds)
    return scene


def calls_of(name, scene, patch=lambda model: model, run_network=False, **inputs):
    model, calls = spied(patch(tiny(name)), None if run_network else lambda call: call.x)
    positive, negative, latent = scene[:3]
    result = sample(model, latent, positive, negative, **{"steps": 1, **inputs})
    return calls, result


def assert_same_inputs(name, ours, stock):
    (a,), _ = calls_of(name, ours, partial(long_video, window_frames=0))
    (b,), _ = calls_of(name, stock)
    assert a.conds.keys() == b.conds.keys()
    for own, theirs in zip(*(tree_leaves([c.x, c.conds]) for c in (a, b)), strict=True):
        if isinstance(own, torch.Tensor):
            torch.testing.assert_close(own, theirs, atol=1e-4, rtol=0)


def plain(latents, channels=16, side=4):
    return *prompts().values(), empty(latents, channels=channels, size=side)


@pytest.mark.parametrize("stock", ["WanImageToVideo", "WanFirstLastFrameToVideo"])
def test_wan_gets_what_its_stock_nodes_build(stock):
    vae, ends = vaes.wan_2_1(), {"end_image": LAST} if "Last" in stock else {}
    theirs = outputs(stock, **prompts(), vae=vae, **size(81, 1), start_image=FIRST, **ends)
    keyframes = [(5.0, LAST), (0.0, FIRST)] if ends else [(0.0, FIRST)]
    assert_same_inputs("wan_i2v", keyframed(plain(21), vae, *keyframes), theirs)


@pytest.mark.parametrize("reference", [None, LAST])
def test_vace_gets_a_control_video_with_the_pictures_in_it(reference):
    vae, control, masks = vaes.wan_2_1(), torch.full((17, 32, 32, 3), 0.5), torch.ones(17, 32, 32)
    first, last = FIRST[:, :32, :32], LAST[:, :32, :32]
    control[0], control[-1], masks[[0, -1]] = first, last, 0
    node = partial(outputs, "WanVaceToVideo", **prompts(), vae=vae, **size(17, 1))
    theirs = node(control_video=control, control_masks=masks, reference_image=reference)
    scene = plain(5) if reference is None else node(reference_image=reference)[:3]
    assert_same_inputs("vace", keyframed(scene, vae, (0.0, first), (1.0, last)), theirs)


def test_wan_5b_gets_a_clean_first_latent():
    vae = vaes.wan_2_2()
    theirs = run("Wan22ImageToVideoLatent", vae=vae, **size(17, 1, 64), start_image=FIRST)
    ours = keyframed(plain(5, 48), vae, (0.0, FIRST))
    assert_same_inputs("wan5b", ours, (*prompts().values(), theirs))


def test_hunyuan_1_5_gets_what_its_stock_node_builds():
    vae = vaes.hunyuan_1_5()
    inputs = {**prompts(), "vae": vae, **size(17, 1), "start_image": FIRST}
    ours = keyframed(plain(5, 32, 2), vae, (0.0, FIRST))
    assert_same_inputs("hv15", ours, outputs("HunyuanVideo15ImageToVideo", **inputs))


@pytest.mark.parametrize("name", ["ltxv", "ltxav"])
def test_ltx_gets_a_first_frame_in_place_and_guides(name):
    vae, width = vaes.ltx(), 64 if name == "ltxav" else 32
    finish = partial(with_sound, frames=33, batch=1) if name == "ltxav" else tuple
    positive, negative, latent = ltx(33, 1, width=width)
    ours = keyframed(finish((positive, negative, latent)), vae, (0.0, FIRST), (0.8, LAST))
    latent = run("LTXVImgToVideoInplace", vae=vae, image=FIRST, latent=latent, strength=1.0)
    sockets = {"positive": positive, "negative": negative, "latent": latent}
    theirs = finish(outputs("LTXVAddGuide", **sockets, vae=vae, image=LAST, frame_idx=20))
    (a,), result = calls_of(name, ours, partial(long_video, window_frames=0))
    (b,), _ = calls_of(name, theirs)
    for key in ("keyframe_idxs", "denoise_mask"):
        assert torch.equal(a.conds[key], b.conds[key])
    shapes = b.conds.get("latent_shapes", [b.x.shape])
    given = (comfy.utils.unpack_latents(own.x, shapes)[0][:, :, [0, -1]] for own in (a, b))
    torch.testing.assert_close(*given, atol=1e-4, rtol=0)
    assert streams(result)[0].shape[2] == 5  # with no guide left to crop


def h3(frames):
    return text(0), text(1), run("EmptyMiniMaxH3LatentAV", width=64, height=64, length=frames)


def test_minimax_makes_the_video_that_its_stock_node_makes():
    first, last = torch.full((2, 1, 64, 64, 3), 0.2).index_fill(0, torch.tensor(1), 0.8)
    inputs = {"width": 64, "height": 64, "length": 22, "first_frame": first, "last_frame": last}
    positive, latent = outputs(
        "MiniMaxH3ImageToVideo", clip=clip(text(0)), vae=H3, prompt="", **inputs
    )
    _, theirs = calls_of("minimax", (positive, text(1), latent), run_network=True)
    scene = keyframed(h3(22), H3, (21 / 24, last), (0.0, first))
    _, ours = calls_of("minimax", scene, partial(long_video, window_frames=0), run_network=True)
    torch.testing.assert_close(ours.unbind(), theirs.unbind(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("preset", ["balanced", "windows"])
def test_minimax_gets_a_keyframe_in_the_middle_at_its_time(preset):
    scene = keyframed(h3(141), H3, (3.0, FIRST))
    patch = partial(long_video, preset=preset, window_frames=39)
    calls, _ = calls_of("minimax", scene, patch, run_network=True)
    holding = [call for call in calls if 21 in call.slots]  # frames 69 to 72
    assert holding and all(call.conds["minimax_payload"]["keyframes"] for call in holding)
    for call in holding:
        layout, slot = call.conds["minimax_payload"]["layout"], call.slots.index(21)
        times, video = layout.position_ids[:, 0], layout.segments[-1][0]
        next_latent = times[video + 4 * slot + 4] if slot + 1 < len(call.slots) else None
        assert times[video + 4 * slot] <= times[layout.segments[1][0]] < (next_latent or 1e9)


def test_no_long_grey_clip_is_encoded_and_each_picture_has_a_reference_clip():
    frames = []

    class Counting(Vae):
        def encode(self, pixels):
            frames.append(len(pixels))
            return super().encode(pixels)

    scene = keyframed(plain(401), Counting(), (50.0, footage(9)[8:]), (0.0, footage(1)))
    calls, _ = calls_of("wan_i2v", scene, partial(long_video, window_frames=81))
    assert sum(frames) < 3 * 81

    def shown(call):
        concat = call.conds["c_concat"][0, :, :, 0, 0]
        return {call.slots[n]: concat[:4, n].tolist() for n in concat[3].nonzero()[:, 0]}

    pictures = {0: [1] * 4, 200: [0, 0, 0, 1]}
    assert list(map(shown, calls[:2])) == [{0: pictures[0]}, {200: pictures[200]}]
    for call in calls:
        assert shown(call) == {slot: pictures[slot] for slot in pictures.keys() & call.slots}


def test_a_keyframe_joins_the_stock_image_node():
    stock = outputs("WanImageToVideo", **prompts(), vae=WAN, **size(33, 1), start_image=FIRST)
    ours = keyframed(plain(9), WAN, (0.0, FIRST), (2.0, LAST))
    a, b = (
        calls_of("wan_i2v", own, long_video)[0]
        for own in (keyframed(stock, WAN, (2.0, LAST)), ours)
    )
    assert torch.equal(a[0].conds["c_concat"], b[0].conds["c_concat"])


def with_a_cut(seconds, **inputs):
    first = run("DiffVFPromptSpan", conditioning=text(0), end_seconds=seconds)
    return first + run(
        "DiffVFPromptSpan", conditioning=text(2), start_seconds=seconds, cut=True, **inputs
    )


@pytest.mark.parametrize("preset", ["balanced", "windows"])
def test_a_keyframe_at_a_cut_opens_the_shot_as_a_start_image_would(preset, tmp_path):
    vae = vaes.wan_2_1()
    scene = keyframed((with_a_cut(1.0), text(1), empty(10)), vae, (1.0, LAST), (0.0, FIRST))
    calls, result = calls_of("wan_i2v", scene, partial(long_video, preset=preset))
    stock = outputs("WanImageToVideo", **prompts(), vae=vae, **size(17, 1), start_image=LAST)
    (native,), _ = calls_of("wan_i2v", stock)
    assert [call.slots for call in calls] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    torch.testing.assert_close(calls[1].conds["c_concat"], native.conds["c_concat"])
    pixels = saved({"samples": result}, tmp_path, vae, crf=0).pixels
    assert (
        len(pixels) == 37 and (pixels[17] == pixels[20]).all() and (pixels[20] != pixels[21]).any()
    )


@pytest.mark.parametrize("name", ["wan5b", "ltxv"])
def test_two_samplers_make_the_video_that_one_makes(name):
    vae, scene = (LTX, ltx(97, 1)) if name == "ltxv" else (Vae(48, 4, 16), plain(13, 48))
    positive, negative, latent = keyframed(scene, vae, (0.0, FIRST), (1.0, LAST))
    model, conds = (
        long_video(tiny(name), window_frames=33),
        {"positive": positive, "negative": negative},
    )
    halves = advanced(model, advanced(model, latent, 0, 2, **conds), 2, 4, **conds)
    whole = advanced(model, latent, 0, 4, **conds)
    torch.testing.assert_close(halves["samples"], whole["samples"], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "vae", "times", "message"),
    [
        ("wan", WAN, [0.0], "This Wan model takes no pictures"),
        ("hv", WAN, [0.0], "HunyuanVideo takes no keyframes"),
        ("wan_i2v", LTX, [0.0], "makes 128 channels, and the model samples 16"),
        ("wan_i2v", WAN, [2.5], r"at 2\.5 s, but the video ends at 2\.06 s"),
        ("wan_i2v", WAN, [1.05, 1.0], "at 1.05 s and 1 s fall into one latent"),
    ],
)
def test_a_keyframe_that_cannot_work_stops_the_run(name, vae, times, message):
    with pytest.raises(ValueError, match=message):
        calls_of(name, keyframed(plain(9), vae, *((own, FIRST) for own in times)), long_video)


def test_a_keyframe_is_never_ignored():
    with pytest.raises(ValueError, match="has keyframes, but the model has no Diff-VF node"):
        calls_of("wan_i2v", keyframed(plain(3), WAN, (0.0, FIRST)))
    with pytest.raises(ValueError, match="takes one picture, and image has 2"):
        keyframed(plain(3), WAN, (0.0, footage(2)))
    kept = run("DiffVFKeepRanges", model=tiny("wan"), latent=empty(5), length_frames=33)
    with pytest.raises(ValueError, match="part of the video that is kept"):
        calls_of("wan_i2v", keyframed((text(0), text(1), kept), WAN, (0.5, FIRST)), long_video)
