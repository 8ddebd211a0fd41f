"""Extending and redoing a file, cuts, frame rates and the sound that a model makes."""

import io
from fractions import Fraction

import numpy
import pytest
import torch
from comfy.nested_tensor import NestedTensor
from support import files
from support.files import LosslessVAE, Played, error, shifted
from support.models import empty, text, tiny
from support.running import long_video, sample, spied
from support.scenes import ltx, with_sound

from lab import vaes
from lab.footage import Footage, picture, tone
from lab.host import outputs, run
from lab.toy.codec import LabVAE


def encode(path, vae=None, **inputs):
    return files.encode(path, vae or LabVAE(), **inputs)


def saved(latent, folder, vae=None, **inputs):
    return files.saved(latent, folder, vae or LabVAE(), **inputs)


class TintingVAE(LosslessVAE):
    def decode(self, latents):
        return super().decode(latents) + 0.08


def kept(model, latent, keep="0s-end", frames=0):
    return run("DiffVFKeepRanges", model=model, latent=latent, keep=keep, length_frames=frames)


def sampled(model, latent, **inputs):
    return {**latent, "samples": sample(long_video(model), latent, **inputs)}


def own_frames(after, before):
    """Those that are the file's bit for bit."""
    pairs = enumerate(zip(after.frames, before.frames, strict=False))
    return [n for n, (a, b) in pairs if numpy.array_equal(a.to_ndarray(), b.to_ndarray())]


@pytest.fixture
def before(tmp_path):
    return Played(Footage(48, 48, 40, rate=Fraction(24)).write(tmp_path / "a.mp4"))


def test_an_extension_has_the_asked_length_the_files_frames_and_its_sound(wan, before, tmp_path):
    latent = sampled(wan, kept(wan, encode(before.path), frames=144))
    after = saved(latent, tmp_path)
    assert len(after.pixels) == 144 and after.rate == 24 and after.packets == before.packets
    assert error(after.pixels[:48], before.pixels) < 2
    assert own_frames(saved(latent, tmp_path, crf=0), before) == list(range(48))


def test_a_redo_counts_the_files_seconds_and_a_second_keeps_the_first(wan, before, tmp_path):
    first = sampled(wan, kept(wan, encode(before.path), "0-0.5s, 1s-end"))
    assert own_frames(saved(first, tmp_path, crf=0), before) == [*range(12), *range(24, 48)]
    second = sampled(wan, kept(wan, first, "0-1.5s, 1.75s-end"))
    expected = [*range(12), *range(24, 36), *range(42, 48)]
    assert own_frames(saved(second, tmp_path, crf=0), before) == expected


def test_a_redo_of_an_uneven_file_counts_its_timestamps(wan, tmp_path):
    times = [Fraction(n, 40) for n in range(40)] + [1 + Fraction(n, 10) for n in range(20)]
    before = Played(Footage(60, times=times).write(tmp_path / "a.mp4"))
    latent = shifted(kept(wan, encode(before.path), "0-1s, 2s-end"), 1)
    assert own_frames(saved(latent, tmp_path, crf=0), before) == [*range(40), *range(50, 60)]


def test_a_later_pass_over_everything_is_not_covered_by_the_files_frames(wan, before, tmp_path):
    extended = sampled(wan, kept(wan, encode(before.path), frames=80))
    after = saved(sampled(wan, extended, denoise=0.5, seed=8), tmp_path, crf=0)
    assert len(after.pixels) == 80 and own_frames(after, before) == []


def test_there_is_no_step_where_own_and_decoded_frames_meet(wan, tmp_path):
    still = Footage(60, draw=lambda n, *size: picture(0, *size)).write(tmp_path / "a.mp4")
    after = saved(kept(wan, encode(still, LosslessVAE()), "0-13f, 45f-end"), tmp_path, TintingVAE())
    brightness = after.pixels.mean((1, 2, 3))
    assert brightness[29] - brightness[0] > 18
    assert numpy.abs(numpy.diff(brightness)).max() < 4


@pytest.mark.parametrize(
    ("keep", "frames", "message"),
    [
        ("0s-end", 0, "frames are kept"),
        ("0s-2s", 0, "frames are kept"),
        ("0s-end", 47, "length_frames is 47, and the video already has 48 frames"),
        ("3s-end", 99, r"starts at 3 s, but the video ends at 2\.00 s \(48 frames at 24 fps"),
    ],
)
def test_bad_ranges_for_a_file(wan, before, keep, frames, message):
    with pytest.raises(ValueError, match=message):
        kept(wan, encode(before.path), keep, frames)


def cut_at(seconds):
    spans = ({"end_seconds": seconds}, {"start_seconds": seconds, "cut": True})
    return [
        cond
        for n, own in enumerate(spans)
        for cond in run("DiffVFPromptSpan", conditioning=text(n), fade_seconds=0.0, **own)
    ]


def test_a_typed_rate_keeps_the_files_frames(wan, tmp_path):
    before = Played(Footage(20, sound=None).write(tmp_path / "a.mp4"))
    after = saved(kept(wan, encode(before.path), frames=40), tmp_path, fps=12.0, crf=0)
    assert after.rate == 12 and own_frames(after, before) == list(range(20))


def test_an_extension_keeps_the_few_last_frames_that_a_redo_has_kept(wan, tmp_path):
    before = Played(Footage(64, rate=Fraction(16)).write(tmp_path / "a.mp4"))
    redone = sampled(wan, kept(wan, encode(before.path), "0-1s, 58f-end"), steps=1)
    after = saved(sampled(wan, kept(wan, redone, frames=81), steps=1), tmp_path, crf=0)
    assert own_frames(after, before) == [*range(16), *range(58, 64)]


def test_an_extension_of_an_enhanced_video_does_not_bring_the_file_back(wan, tmp_path):
    before = Played(Footage(17, rate=Fraction(16)).write(tmp_path / "a.mp4"))
    latent = kept(wan, shifted(encode(before.path), 0.5), frames=33)
    assert own_frames(saved(latent, tmp_path, crf=0), before) == []


@pytest.mark.parametrize("fps", [8, 24, 60])
def test_new_frames_move_at_the_files_speed(fps, wan, tmp_path):
    """The picture brightens by 64 levels a second, and the model goes on as it sees that."""

    def brightening(frame, width, height):
        return numpy.full((height, width, 3), round(20 + 64 * frame / fps), numpy.uint8)

    before = Played(Footage(fps, rate=Fraction(fps), draw=brightening).write(tmp_path / "a.mp4"))
    vae = LosslessVAE()
    latent = kept(wan, encode(before.path, vae), frames=3 * fps)
    seen = vae.decode(latent["samples"])[0]
    assert (seen[12] - seen[0]).mean() * 255 == pytest.approx(12 * 64 / 16, abs=2)  # Wan's 16 fps
    made = vae.encode((seen[0] + torch.arange(len(seen)).view(-1, 1, 1, 1) * 4 / 255).clamp(max=1))
    latent["samples"] = torch.where(latent["noise_mask"] > 0, made, latent["samples"])
    after = saved(latent, tmp_path, vae, crf=0)
    assert after.rate == fps and after.packets == before.packets
    assert own_frames(after, before) == list(range(fps))
    expected = 20 + 64 * numpy.arange(3 * fps) / fps
    assert after.pixels.mean((1, 2, 3)) == pytest.approx(expected, abs=3)


def test_a_rate_that_cannot_be_matched_stops_the_run(wan, before):
    timed = run("DiffVFPromptSpan", conditioning=text(0), fps=24.0)
    with pytest.raises(ValueError, match=r"timed at 24 fps.*Set their fps to 0"):
        sampled(wan, kept(wan, encode(before.path), frames=96), positive=timed)
    changed = shifted(encode(before.path), 0.5)
    with pytest.raises(ValueError, match=r"has 24 fps and Wan makes 16.*set fps to 24"):
        kept(wan, changed, frames=96)
    as_it_is = run("DiffVFKeepRanges", model=wan, latent=changed, fps=24.0, length_frames=97)
    assert as_it_is["samples"].shape[2] == 25
    conds = run("LTXVConditioning", positive=text(0), negative=text(1), frame_rate=50.0)
    latent = kept(tiny("ltxv"), encode(before.path, vaes.ltx()), frames=96)
    with pytest.raises(ValueError, match="Set the conditioning's frame_rate to 24"):
        sampled(tiny("ltxv"), latent, positive=conds, negative=conds)


def test_a_timeline_counts_the_files_seconds(wan, before):
    model, calls = spied(long_video(wan, "windows"))
    sample(model, encode(before.path), cut_at(1.0), steps=1)
    first_shot = (call for call in calls if torch.equal(call.conds["c_crossattn"], text(0)[0][0]))
    assert max(call.slots[-1] for call in first_shot) == 6  # frames 21 to 24


def test_a_shot_does_not_smear_into_the_next(wan, tmp_path):
    vae, latent = vaes.wan_2_1(), sampled(wan, empty(9, size=2), positive=cut_at(17 / 16))
    changed = latent["samples"].clone()
    changed[:, :, :5].add_(1)
    a, b = (saved({"samples": own}, tmp_path, vae, crf=0) for own in (latent["samples"], changed))
    assert len(a.pixels) == 33 and own_frames(a, b) == list(range(17, 33))


def test_a_new_video_has_the_rate_that_it_was_sampled_at(tmp_path):
    conds = run("LTXVConditioning", positive=text(0), negative=text(1), frame_rate=50.0)
    conds[0][1]["attention_mask"] = torch.ones(1, 7)
    latent = sampled(tiny("ltxv"), empty(3, channels=128, size=2), positive=conds, negative=conds)
    vae = vaes.ltx()
    assert saved(latent, tmp_path, vae).rate == 50
    assert saved({"samples": latent["samples"] * 1}, tmp_path, vae).rate == 25
    assert saved(latent, tmp_path, vae, fps=29.97).rate == Fraction(30000, 1001)


def test_a_sampled_latent_is_stored_as_a_plain_tensor(wan):
    torch.save(sample(long_video(wan), empty(3)), file := io.BytesIO())
    assert type(torch.load(io.BytesIO(file.getvalue()), weights_only=True)) is torch.Tensor


@pytest.mark.parametrize(
    ("name", "make_vae", "make_audio_vae"),
    [("ltxav", vaes.ltx, vaes.ltx_sound), ("minimax", vaes.minimax, vaes.minimax_sound)],
)
def test_a_model_with_sound_hears_a_file_and_adds_to_it(
    name, make_vae, make_audio_vae, before, tmp_path
):
    vae, audio_vae = make_vae(), make_audio_vae()
    latent = kept(tiny(name), encode(before.path, vae, audio_vae=audio_vae), frames=96)
    after = saved(latent, tmp_path, vae, audio_vae=audio_vae)
    assert len(after.pixels) == 96 and abs(len(after.sound) - 4 * 48000) < 1100
    assert numpy.abs(after.sound[:95000] - before.sound[:95000]).mean() < 0.005
    assert after.sound[100_000:].std() > 0.01
    with pytest.raises(ValueError, match="Connect the model's audio VAE"):
        files.decode({"samples": NestedTensor(latent["samples"].unbind())}, vae)


def test_given_sound_replaces_the_files(before, tmp_path):
    audio = {"waveform": -torch.from_numpy(tone(5))[None], "sample_rate": 48000}
    after = saved(encode(before.path), tmp_path, audio=audio)
    assert abs(len(after.sound) - 96000) < 1100
    assert numpy.abs(after.sound[:95000] + before.sound[:95000]).mean() < 0.005


@pytest.mark.parametrize(
    ("rate", "channels", "written"),
    [(37800, 1, 1), (50000, 2, 2), (192000, 3, 2), (37800, 6, 6), (50000, 8, 8), (48000, 8, 8)],
)
def test_given_sound_keeps_its_pitch_and_timing_at_any_rate(rate, channels, written, tmp_path):
    def wave(rate):
        time = torch.arange(3 * rate) / rate
        return 0.1 * torch.sin(2 * torch.pi * (200 + 100 * time) * time)

    waveform = torch.zeros(1, channels, 3 * rate)
    waveform[0, 0] = wave(rate)
    after = saved(empty(7), tmp_path, audio={"waveform": waveform, "sample_rate": rate}, fps=10.0)
    assert after.channels == [written] and abs(len(after.sound) - 120_000) < 1100
    assert numpy.corrcoef(after.sound[:120_000], wave(48000)[:120_000])[0, 1] > 0.999


def test_given_sound_may_be_empty(tmp_path):
    audio = {"waveform": torch.zeros(1, 2, 0), "sample_rate": 50000}
    assert len(saved(empty(3), tmp_path, audio=audio, fps=8.0).pixels) == 9


def test_a_batch_gives_a_video_for_each_item_with_the_files_sound(before):
    latent = run("RepeatLatentBatch", samples=encode(before.path, LosslessVAE()), amount=3)
    latent["samples"] = latent["samples"] * torch.tensor([1, 0.5, 0]).view(3, 1, 1, 1, 1)
    videos = run("DiffVFDecodeVideo", samples=latent, vae=LosslessVAE())
    for video, brightness in zip(videos, (1, 0.5, 0), strict=True):
        after = Played(video.get_stream_source())
        assert error(after.pixels, brightness * before.pixels) < 4
        assert after.packets == before.packets


def test_frames_trims_the_picture_and_the_sound(tmp_path):
    audio = {"waveform": torch.from_numpy(tone(5))[None], "sample_rate": 48000}
    after = saved(empty(5), tmp_path, audio=audio, fps=8.0, frames=14)
    assert len(after.pixels) == 14 and abs(len(after.sound) - 14 * 6000) < 1100


def test_frames_that_cannot_be_saved_are_refused(before):
    with pytest.raises(ValueError, match="frames is 18, and the latent has only 17"):
        files.decode(empty(5), LabVAE(), fps=8.0, frames=18)
    with pytest.raises(ValueError, match="stands for a file of 48"):
        files.decode(encode(before.path), LabVAE(), frames=40)


def test_sound_that_is_separated_from_its_video_is_still_saved(tmp_path):
    vae, audio_vae = vaes.ltx(), vaes.ltx_sound()
    positive, negative, latent = with_sound(ltx(25, 1, width=64), 25, 1)
    both = sampled(tiny("ltxav"), latent, positive=positive, negative=negative, steps=1)
    video = run("LTXVSeparateAVLatent", av_latent=both)
    video = outputs("LTXVCropGuides", positive=positive, negative=negative, latent=video)[2]
    whole, separated = (saved(each, tmp_path, vae, audio_vae=audio_vae) for each in (both, video))
    assert whole.sound.std() > 0.01 and separated.packets == whole.packets
    with pytest.raises(ValueError, match="Take samples from before Separate AV Latent"):
        files.decode({"samples": video["samples"] * 1}, vae, audio_vae=audio_vae)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("rate", [48000, 50000])
def test_a_bad_sample_in_given_sound_is_silence(bad, rate, tmp_path):
    waveform = torch.from_numpy(tone(2))[None].index_fill(2, torch.tensor(900), bad)
    after = saved(empty(3), tmp_path, audio={"waveform": waveform, "sample_rate": rate}, fps=9.0)
    assert len(after.pixels) == 9 and after.sound[24000:47000].std() == pytest.approx(
        0.21, abs=0.02
    )
