"""A file comes back whole through Encode and Decode Long Video."""

import io
import struct
from fractions import Fraction

import av
import numpy
import pytest
import torch
from comfy_api.latest import InputImpl, Types
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.files import LosslessVAE, Played, encode, error, saved

from diffvf.engine.video.history import History, history_of
from diffvf.engine.video.marks import Marked
from diffvf.engine.video.timing import Timing
from lab import footage, vaes
from lab.footage import Footage, tone
from lab.host import run

FORMATS = {
    "phone.mp4": Footage(150, 36, 64),
    "film.mp4": Footage(120, rate=Fraction(24)),
    "ntsc.mp4": Footage(50, rate=Fraction(30000, 1001)),
    "ntsc.mkv": Footage(50, rate=Fraction(30000, 1001), sound="flac"),
    "silent.mp4": Footage(sound=None),
    "one frame.mp4": Footage(1, sound=None),
    "prores.mov": Footage(codec="prores", pixels="yuv422p10le", sound="pcm_s16le"),
    "web.webm": Footage(codec="libvpx-vp9", sound="libopus"),
    "deep.mp4": Footage(pixels="yuv420p10le"),
    "odd.mp4": Footage(width=45, height=31, pixels="yuv444p"),
    "old.avi": Footage(codec="mjpeg", pixels="yuvj420p", sound="pcm_u8"),
    "broadcast.ts": Footage(sound="ac3"),
    "loop.gif": Footage(rate=Fraction(10), codec="gif", pixels="rgb8", sound=None),
    "Ünï 猫 'a' %d.mp4": Footage(),
}


def correlation(a, b):
    """Within a millisecond, to which WebM rounds its timestamps."""
    length = min(len(a), len(b)) - 96
    return max(numpy.corrcoef(a[48:][:length], b[lag:][:length])[0, 1] for lag in range(0, 96, 4))


@pytest.mark.parametrize("name", FORMATS)
def test_frames_rate_size_and_sound_come_back(name, tmp_path):
    footage = FORMATS[name]
    before = Played(footage.write(tmp_path / name))
    after = saved(encode(before.path), tmp_path)
    assert after.pixels.shape == (footage.frames, footage.height, footage.width, 3)
    assert after.rate == footage.rate
    assert after.first.format.components[0].bits == (10 if "10" in footage.pixels else 8)
    assert error(after.pixels, before.pixels) < (20 if "gif" in name else 4)
    assert len(after.tracks) == len(before.tracks)
    if footage.sound:
        assert abs(len(after.sound) - len(before.sound)) < 1100
        assert correlation(after.sound, before.sound) > 0.98
    if footage.sound in ("aac", "libopus", "flac", "ac3"):
        assert after.packets == before.packets


@pytest.mark.parametrize("name", ["Wan 2.1", "LTX", "MiniMax H3"])
def test_any_length_and_size_fits_a_real_vae(name, tmp_path):
    vae = vaes.VIDEO_VAES[name]()
    after = saved(encode(Footage(24, 40, 34).write(tmp_path / "a.mp4"), vae), tmp_path, vae)
    assert after.pixels.shape == (24, 34, 40, 3) and after.rate == 30


def test_the_latent_is_the_one_that_the_stock_nodes_make(tmp_path):
    video = InputImpl.VideoFromFile(str(Footage(29, 64, 32).write(tmp_path / "a.mp4")))
    stock = run("VAEEncode", pixels=run("GetVideoComponents", video=video), vae=LosslessVAE())
    assert (encode(video)["samples"] - stock["samples"]).abs().mean() < 0.01


def flat(frame, width, height):
    return numpy.full((height, width, 3), (200, 60, 90), numpy.uint8)


@pytest.mark.parametrize(
    "tags",
    [(2, 0, 2, 2), (1, 1, 1, 1), (1, 2, 1, 13), (6, 1, 6, 6), (5, 2, 5, 5), (9, 1, 9, 18)],
    ids=["untagged", "709", "709 full", "601", "601 full", "2020 HLG"],
)
def test_colours_keep_their_tags_and_their_values(tags, tmp_path):
    names = ("colorspace", "color_range", "color_primaries", "color_trc")
    footage = Footage(5, draw=flat, tags=dict(zip(names, tags, strict=True)))
    before = Played(footage.write(tmp_path / "a.mp4"))
    latent = encode(before.path)
    seen = LosslessVAE().decode(latent["samples"])[0].numpy() * 255
    assert error(seen, before.pixels) < 2  # the model sees what a player shows
    after = saved(latent, tmp_path)
    assert tuple(getattr(after.codec, name) for name in names) == tags
    planes = (own.first.to_ndarray().astype(int) for own in (after, before))
    assert numpy.abs(numpy.subtract(*planes)).max() <= 1


def test_an_untagged_video_that_grows_to_hd_is_told_its_matrix(tmp_path):
    latent = encode(Footage(1, draw=flat).write(tmp_path / "a.mp4"), short_side=720)
    assert saved(latent, tmp_path).codec.colorspace == 6


def with_display_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda pixels: numpy.rot90(pixels, -1, (1, 2))),
        ((0, -1, 1, 0), lambda pixels: numpy.rot90(pixels, 1, (1, 2))),
        ((-1, 0, 0, -1), lambda pixels: numpy.rot90(pixels, 2, (1, 2))),
        ((-1, 0, 0, 1), lambda pixels: pixels[:, :, ::-1]),
    ],
    ids=["clockwise", "anticlockwise", "upside down", "mirrored"],
)
def test_a_rotated_video_comes_back_upright(matrix, shown, tmp_path, wan):
    before = Played(with_display_matrix(Footage(9).write(tmp_path / "a.mp4"), *matrix))
    latent = run("DiffVFKeepRanges", model=wan, latent=encode(before.path), keep="0-5f", fps=30.0)
    after = saved(latent, tmp_path)
    assert after.first.rotation == 0 and error(after.pixels, shown(before.pixels)) < 4


def test_wide_pixels_stay_wide(tmp_path):
    path = Footage(5, tags={"sample_aspect_ratio": Fraction(4, 3)}).write(tmp_path / "a.mp4")
    after = saved(encode(path), tmp_path)
    assert after.pixels.shape == (5, 32, 48, 3) and after.aspect == Fraction(4, 3)


@pytest.mark.parametrize(("side", "size"), [(72, (128, 72)), (20, (36, 20)), (36, (64, 36))])
def test_scaling_keeps_the_shape(side, size, tmp_path):
    latent = encode(Footage(5, 36, 64).write(tmp_path / "a.mp4"), short_side=side)
    assert saved(latent, tmp_path).pixels.shape[1:3] == size


def test_an_enlarged_latent_is_cropped_in_proportion(tmp_path):
    latent = encode(Footage(6, 36, 64).write(tmp_path / "a.mp4"))
    after = saved(run("LatentUpscaleBy", samples=latent, scale_by=2.0), tmp_path)
    assert after.pixels.shape == (6, 128, 72, 3) and after.tracks == ["aac"]


def test_an_uneven_rate_keeps_every_timestamp(tmp_path):
    gaps = [Fraction(1, 60)] * 20 + [Fraction(1, 10)] * 15 + [Fraction(1, 25)] * 6
    times = list(numpy.cumsum([Fraction(0), *gaps]))
    before = Played(Footage(len(times), times=times).write(tmp_path / "a.mp4"))
    after = saved(encode(before.path), tmp_path)
    assert after.times == pytest.approx(before.times, abs=1e-4)
    assert after.seconds == pytest.approx(before.seconds, abs=0.002)
    assert after.packets == before.packets


@given(st.sampled_from([12, 24, 25, 30, 60]), st.booleans(), st.integers(1, 500))
def test_timestamps_in_whole_milliseconds_are_still_an_even_rate(fps, ntsc, frames):
    rate, tick = Fraction(fps * 1000, 1000 + ntsc), Fraction(1, 1000)
    *starts, end = (round(n / rate / tick) * tick for n in range(frames + 1))
    assert Timing.of(starts, end, tick, rate) == Timing.constant(round(float(rate), 3))


def test_a_trimmed_video_has_its_own_frames_and_sound(tmp_path):
    before = Played(Footage(90).write(tmp_path / "a.mp4"))
    video = InputImpl.VideoFromFile(str(before.path))
    after = saved(encode(run("Video Slice", video=video, start_time=1.0, duration=1.5)), tmp_path)
    assert error(after.pixels, before.pixels[30:75]) < 4
    assert abs(len(after.sound) - 72000) < 1100
    assert correlation(after.sound[:72000], before.sound[48000:]) > 0.98


def test_a_video_in_memory_works_too(tmp_path):
    before = Played(Footage(10).write(tmp_path / "a.mp4"))
    sound = {"waveform": torch.from_numpy(tone(1 / 3))[None], "sample_rate": 48000}
    images = torch.from_numpy(before.pixels).float() / 255
    parts = Types.VideoComponents(images, Fraction(30), sound)
    in_bytes = InputImpl.VideoFromFile(io.BytesIO(before.path.read_bytes()))
    for video in (InputImpl.VideoFromComponents(parts), in_bytes):
        after = saved(encode(video), tmp_path)
        assert error(after.pixels, before.pixels) < 4
        assert correlation(after.sound, before.sound) > 0.98


def test_sound_that_an_mp4_cannot_hold_is_encoded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(footage, "SAMPLE_RATE", 8000)
    file = Footage(30, codec="mpeg4", sound="mp3").write(tmp_path / "old.avi")
    assert saved(encode(file), tmp_path).tracks == ["aac"]


def test_an_upscaled_latent_keeps_its_cuts_and_its_rate():
    history = History(30.0, 9, cuts=(4,))
    latent = {"samples": Marked.of(torch.zeros(1, 16, 9, 4, 4), history)}
    assert history_of(run("LatentUpscaleBy", samples=latent)["samples"], 9) == history


def kept_and_decoded(path, wan, folder):
    """What the model sees of a file, and the result when only its first frames are kept."""
    latent = run("DiffVFKeepRanges", model=wan, latent=encode(path), keep="0-5f", fps=30.0)
    return LosslessVAE().decode(latent["samples"])[0].numpy() * 255, saved(latent, folder)


def test_interlaced_footage_loses_its_comb(tmp_path, wan):
    def fields(frame, width, height):
        """A bar that has moved on between them."""
        pixels = numpy.zeros((height, width, 3), numpy.uint8)
        for field in (0, 1):
            pixels[field::2, 8 * (2 * frame + field) :][:, :8] = 255
        return pixels

    def comb(pixels):
        return numpy.abs(numpy.diff(pixels, axis=1)).mean()

    flags = {"options": {"flags": "+ilme+ildct", "x264-params": "tff=1"}}
    before = Played(Footage(9, 160, 32, draw=fields, tags=flags).write(tmp_path / "a.mp4"))
    assert before.first.interlaced_frame
    seen, after = kept_and_decoded(before.path, wan, tmp_path)
    assert max(comb(seen), comb(after.pixels)) < comb(before.pixels) / 8
    assert len(after.pixels) == 9 and after.rate == 30 and after.pixels[4].mean() > 10


@pytest.mark.parametrize(("codec", "pixels"), [("prores_ks", "yuva444p10le"), ("png", "rgba")])
def test_what_is_transparent_becomes_black(codec, pixels, tmp_path, wan):
    rgba = numpy.full((32, 48, 4), (0, 200, 0, 255), numpy.uint8)
    rgba[:, :16, 3], rgba[:, 16:32, 3] = 0, 128
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream(codec, 30, width=48, height=32, pix_fmt=pixels)
        for frame in [*(av.VideoFrame.from_ndarray(rgba, "rgba") for _ in range(9)), None]:
            container.mux(stream.encode(frame))
    seen, after = kept_and_decoded(tmp_path / "a.mov", wan, tmp_path)
    for shown in (seen, after.pixels):
        assert numpy.abs(shown[:, 8, 8::16] - [(0, 0, 0), (0, 100, 0), (0, 200, 0)]).max() < 5


def test_the_model_sees_hdr_as_an_ordinary_picture_and_the_result_is_hdr(tmp_path, wan):
    def steps(frame, width, height):
        """In PQ: black, a grey card at 26 nits, paper at 203, a lamp at 1,000, and skin."""
        colours = [(0,) * 3, (97,) * 3, (148,) * 3, (191,) * 3, (125, 115, 108)]
        return numpy.array([colours] * height, numpy.uint8).repeat(16, 1)

    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1)"
    tags = {"color_primaries": 9, "color_trc": 16}
    tags["options"] = {"crf": "4", "x264-params": f"mastering-display={display}:cll=1000,400"}
    footage = Footage(9, 80, pixels="yuv420p10le", draw=steps, tags=tags)
    before = Played(footage.write(tmp_path / "a.mp4"))
    seen, after = kept_and_decoded(before.path, wan, tmp_path)
    black, grey, paper, lamp, skin = seen[0, 8, 8::16]
    assert black[0] < 3 and 110 < grey[0] < 140 and 210 < paper[0] < 240 and lamp[0] > 250
    assert skin[0] - skin[2] > 35
    assert numpy.abs(after.pixels - before.pixels)[:, 8, 8::16].max() <= 3
    assert after.codec.color_trc == 16
    for name in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(after.first.side_data[name]) == bytes(before.first.side_data[name])


@pytest.mark.parametrize("options", [{"quality": 95}, {"lossless": True}, {"allow_mixed": True}])
def test_an_animated_webp_comes_back(options, tmp_path):
    pixels = numpy.stack([footage.picture(n, 48, 32) for n in range(6)])
    first, *rest = map(Image.fromarray, pixels)
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=125, **options)
    after = saved(encode(tmp_path / "a.webp"), tmp_path)
    assert after.rate == 8 and error(after.pixels, pixels) < 8


def with_a_track(path, codec, samples):
    """A second of video with mono sound."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", 30, width=48, height=32)
        sound = container.add_stream(codec, 48000, layout="mono", bit_rate=128_000)
        for n in range(30):
            container.mux(video.encode(av.VideoFrame.from_ndarray(footage.picture(n, 48, 32))))
        container.mux(video.encode())
        if samples.size:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux([*sound.encode(frame), *sound.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "samples"),
    [
        ("a.wmv", "wmav2", tone(1)[0]),
        ("a.mkv", "pcm_f32le", numpy.where(numpy.arange(48000) == 900, numpy.nan, tone(1)[0])),
        ("a.mkv", "pcm_s16le", tone(0)[0]),
        ("a.mkv", "aac", tone(0)[0]),
    ],
    ids=["WMA", "a NaN", "no samples", "no packets"],
)
def test_odd_sound_in_a_file_does_not_cost_the_picture(name, codec, samples, tmp_path, caplog):
    after = saved(encode(with_a_track(tmp_path / name, codec, samples)), tmp_path)
    assert len(after.pixels) == 30 and "ends early" not in caplog.text
    if samples.size:
        assert after.sound[24000:44000].std() > 0.1


def test_sound_that_cannot_be_read_to_its_end_does_not_cost_the_picture(tmp_path, caplog):
    """Two broadcasts in one file, the second with another sample rate."""
    first = Footage(30, sound="mp2").write(tmp_path / "a.ts").read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(footage, "SAMPLE_RATE", 32000)
        times = [1 + Fraction(n, 30) for n in range(30)]
        second = Footage(30, sound="mp2", times=times).write(tmp_path / "b.ts").read_bytes()
    (tmp_path / "c.ts").write_bytes(first + second)
    after = saved(encode(tmp_path / "c.ts"), tmp_path)
    assert len(after.pixels) == 60 and after.sound[:40000].std() > 0.1
    assert "the sound ends early" in caplog.text


def test_a_file_encoded_at_16_fps_comes_back_at_its_own_rate(tmp_path):
    before = Played(Footage(60).write(tmp_path / "a.mp4"))
    latent = encode(before.path, fps=16.0)
    seen = LosslessVAE().decode(latent["samples"])[0].numpy() * 255
    assert len(seen) == 33
    assert error(seen[:32], before.pixels[[n * 30 // 16 for n in range(32)]]) < 4
    after = saved(latent, tmp_path)
    assert (len(after.frames), after.rate, after.packets) == (60, 30, before.packets)
