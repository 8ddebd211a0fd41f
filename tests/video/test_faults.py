"""Bad files, a full disk, a cancel, and a device that is too small."""

import gc
import os
import wave
from contextlib import contextmanager
from pathlib import Path

import comfy.model_management
import comfy.utils
import pytest
import torch
from support.files import LosslessVAE, Played, decode, encode, error, saved
from support.models import empty
from support.running import long_video, sample

from diffvf.engine.models import layout
from diffvf.engine.video import file as files
from lab import vaes
from lab.footage import Footage
from lab.host import run
from lab.toy.codec import LabVAE

CUT_OFF = {
    "index last.mp4": Footage(90),
    "index first.mp4": Footage(90, options={"movflags": "faststart"}),
    "a.mkv": Footage(90),
    "a.webm": Footage(90, codec="libvpx-vp9", sound=None),
    "a.avi": Footage(90, codec="mpeg4", sound="mp3"),
}


@pytest.mark.parametrize("share", [0.02, 0.5, 0.8])
@pytest.mark.parametrize("name", CUT_OFF)
def test_a_file_that_is_cut_off_is_refused(name, share, tmp_path):
    path = CUT_OFF[name].write(tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"{name} .*cut off"):
        encode(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mp4", b"", r"a\.mp4 is empty"),
        ("a.mp4", b"<html>Not found</html>" * 50, "not a video"),
        ("a.txt", b"some notes\n" * 500, "not a video"),
    ],
    ids=["empty", "a web page", "text"],
)
def test_a_file_that_is_no_video_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        encode(tmp_path / name)


def test_a_file_with_only_sound_is_refused(tmp_path):
    with wave.open(str(tmp_path / "a.mp4"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    with pytest.raises(ValueError, match="holds only sound"):
        encode(tmp_path / "a.mp4")


def test_a_file_past_a_limit_is_refused_before_it_is_encoded(tmp_path, monkeypatch):
    path, vae = Footage(30).write(tmp_path / "a.mp4"), LosslessVAE()
    monkeypatch.setattr(vae, "encode", None)
    with pytest.raises(ValueError, match="would be 12288×8192, and the limit is 8192"):
        encode(path, vae, short_side=8192)
    monkeypatch.setattr(files, "MAX_FRAMES", 29)
    with pytest.raises(ValueError, match=r"more than 29 frames.*Trim Video"):
        encode(path, vae)


def test_what_would_decode_wrongly_is_refused(tmp_path):
    latent = encode(Footage(30).write(tmp_path / "a.mp4"))
    for changed, inputs, message in [
        (run("TrimVideoLatent", samples=latent, trim_amount=1), {}, "sound would not line up"),
        (latent, {"fps": 16.0}, "sound would not line up"),
        (empty(3, channels=768), {}, "Set fps"),
        (empty(3, channels=48), {}, "48 channels, and this VAE takes 768"),
        ({"samples": empty(3, channels=768)["samples"] * torch.nan}, {}, "NaN"),
        (latent, {"vae": vaes.minimax_sound()}, "not for video"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode(changed, **inputs)


@pytest.mark.parametrize("change", [Path.touch, Path.unlink, Footage(7, sound=None).write])
def test_what_becomes_of_the_file_after_it_is_encoded_does_not_matter(change, tmp_path, wan, temp):
    before = Played(Footage(30).write(tmp_path / "a.mp4"))
    packets, latent = before.packets, encode(before.path)
    change(before.path)
    latent = run("DiffVFKeepRanges", model=wan, latent=latent, length_frames=60)
    after = saved(latent, tmp_path)
    assert error(after.pixels[:30], before.pixels) < 2 and after.packets == packets
    del latent
    gc.collect()
    assert list(temp.iterdir()) == []


def test_a_large_latent_in_half_precision_is_not_taken_for_nan(tmp_path):
    latent = {"samples": torch.full((1, 768, 9, 4, 4), 0.9, dtype=torch.float16)}
    assert latent["samples"].sum().isinf()
    assert len(saved(latent, tmp_path, fps=8.0).pixels) == 33


def test_a_file_at_the_limit_is_sampled_though_it_is_padded(tmp_path, wan, monkeypatch):
    for module in (files, layout):
        monkeypatch.setattr(module, "MAX_FRAMES", 20)
    latent = encode(Footage(20, 32, 32).write(tmp_path / "a.mp4"), LabVAE())
    latent["samples"] = sample(long_video(wan), latent, steps=1)
    assert len(saved(latent, tmp_path, LabVAE()).pixels) == 20


@contextmanager
def a_full_disk():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_no_file_and_the_latent_as_it_was(tmp_path, temp):
    latent = encode(Footage(90).write(tmp_path / "a.mp4"))
    original, before = latent["samples"].clone(), list(temp.iterdir())
    with pytest.raises(OSError, match="could not be written"), a_full_disk():
        decode(latent)
    assert list(temp.iterdir()) == before and torch.equal(latent["samples"], original)
    video = decode(latent)
    for own in (video, video.as_trimmed(1, 1)):
        with pytest.raises(OSError, match="could not be written"), a_full_disk():
            own.save_to(str(tmp_path / "out" / "b.mp4"))
    assert list((tmp_path / "out").iterdir()) == []


def test_what_a_kill_has_left_of_a_file_goes_with_a_later_save(tmp_path, monkeypatch):
    video, out = decode(encode(Footage(9).write(tmp_path / "a.mp4"))), tmp_path / "out"
    with monkeypatch.context() as killed:  # so that the file is neither renamed nor removed
        for name in ("replace", "unlink"):
            killed.setattr(type(out), name, lambda *args, **options: None)
        for name in ("retried", "old", "still being written"):
            video.save_to(str(out / f"{name}.mp4"))
    os.utime(next(out.glob(".*old.mp4")), (1, 1))
    video.save_to(str(out / "retried.mp4"))
    assert set(out.iterdir()) == {out / "retried.mp4", next(out.glob(".*written.mp4"))}


def test_both_nodes_show_progress_and_a_cancel_leaves_no_file(tmp_path, temp, monkeypatch):
    shown, cancels = [], []

    def watch(done, total, *_, **__):
        shown.append((done, total))
        comfy.model_management.interrupt_current_processing(bool(cancels))

    monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", watch)
    latent = encode(Footage(30).write(tmp_path / "a.mp4"))
    decode(latent)
    assert [own for own in shown if own[0] in (1, 30)] == [(1, 30), (30, 30)] * 2
    cancels.append(True)
    before = set(temp.iterdir())
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        decode(latent)
    assert set(temp.iterdir()) <= before


def test_the_temporary_file_lasts_as_long_as_any_part_of_the_video(temp):
    part = decode(empty(9, channels=768), fps=8.0).as_trimmed(1, 1)
    gc.collect()
    assert len(part.get_components().images) == 8
    del part
    gc.collect()
    assert list(temp.iterdir()) == []


def test_a_picture_that_does_not_fit_the_device_is_done_in_tiles(tmp_path):
    vae, path = vaes.wan_2_1(4), Footage(6, 320, 32).write(tmp_path / "a.mp4")
    whole = saved(encode(path, vae), tmp_path, vae)

    def small_device(layer, inputs):
        if inputs[0].shape[-1] > 256:
            raise torch.OutOfMemoryError

    for layer in (vae.first_stage_model.encoder.conv1, vae.first_stage_model.decoder.head[2]):
        layer.register_forward_pre_hook(small_device)
    assert 0 < error(saved(encode(path, vae), tmp_path, vae).pixels, whole.pixels) < 20
