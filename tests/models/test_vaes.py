"""Streaming through ComfyUI's own VAE classes gives what they give on the whole video."""

from functools import cache, partial

import comfy.latent_formats
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.models.vaes.overlap import Overlap
from diffvf.engine.models.vaes.sound import SoundStream
from diffvf.engine.models.vaes.stream import Stream, Tiled, Windowed
from diffvf.engine.models.vaes.table import stream_for
from lab import footage, vaes
from lab.bench.meters import peak_bytes

MAKERS = vaes.VIDEO_VAES | {"LTX 0.9": partial(vaes.ltx, version=0)}
EXACT = [name for name in MAKERS if name != "CogVideoX"]


@pytest.fixture(autouse=True)
def inference():
    with torch.inference_mode():
        yield


@cache
def vae_named(name):
    return MAKERS[name]()


def images(stream, latents, side=None):
    side = side or 2 * stream.pixels_per_latent
    frames = range(stream.timebase.frames(latents))
    return torch.stack([torch.from_numpy(footage.picture(n, side, side)) for n in frames]) / 255


def encoded(stream, pixels):
    return torch.cat(list(stream.encode(iter(pixels), pixels.shape[1:3])), 2).cpu()


def decoded(stream, latents):
    return torch.cat(list(stream.decode(latents))).cpu()


@pytest.mark.parametrize("frames", [1, 9, 13, 50])
@pytest.mark.parametrize("name", EXACT)
def test_the_streamed_result_is_the_whole_one(name, frames):
    vae = vae_named(name)
    stream = stream_for(vae)
    pixels = images(stream, stream.timebase.covering(frames))
    latents = vae.encode(pixels)
    torch.testing.assert_close(encoded(stream, pixels), latents, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(decoded(stream, latents), vae.decode(latents)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [1, 2, 3, 12, 13])
def test_cogvideo_is_exact_up_to_its_trained_length(count):
    """For an even count, ComfyUI's encoder groups the frames from the end, which no stream can."""
    vae = vae_named("CogVideoX")
    stream = stream_for(vae)
    latents = encoded(stream, pixels := images(stream, count))
    odd = count - 1 + count % 2
    assert latents.shape[2] == count
    torch.testing.assert_close(latents[:, :, :odd], vae.encode(pixels[: 4 * odd - 3]))
    whole = vae.decode(latents)[0, -len(pixels) :]
    torch.testing.assert_close(decoded(stream, latents), whole, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "make_stream"),
    [
        ("HunyuanVideo", stream_for),
        ("HunyuanVideo 1.5", stream_for),
        ("CogVideoX", stream_for),
        ("CogVideoX", Windowed),  # in the place of Mochi's and Cosmos's, which have one size
    ],
)
def test_a_vae_that_looks_at_the_whole_video_has_no_seam(name, make_stream):
    vae = vae_named(name)
    stream = make_stream(vae)
    pixels = images(stream, 37, side=32)
    latents = vae.encode(pixels)
    assert (encoded(stream, pixels) - latents).std() < 0.2 * latents.std()
    errors = (decoded(stream, latents) - vae.decode(latents)[0]).square().mean((1, 2, 3)).sqrt()
    assert errors.max() < 0.1 and errors.diff().abs().max() < 0.03


needs_taeh3 = pytest.mark.skipif(
    comfy.latent_formats.MiniMaxH3Video.taesd_decoder_name is None, reason="ComfyUI lacks taeh3"
)


@pytest.mark.parametrize(
    ("channels", "side", "frames"),
    [(16, 8, 165), (48, 16, 165), (128, 32, 329), pytest.param(24, 16, 141, marks=needs_taeh3)],
)
def test_a_tiny_vae_in_windows_is_the_whole_one(channels, side, frames):
    vae = vaes.tiny(channels)
    stream = stream_for(vae)
    pixels = images(stream, 42, side)
    latents = vae.encode(pixels)
    assert len(pixels) == frames and len(list(stream.decode(latents))) > 1
    torch.testing.assert_close(encoded(stream, pixels), latents, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(decoded(stream, latents), vae.decode(latents)[0], atol=1e-4, rtol=0)


def test_ltx_2_5_is_encoded_exactly_and_decoded_without_a_seam():
    pytest.importorskip("comfy.ldm.lightricks.vae.na_diffusion_decoder")
    vae = vaes.ltx_diffusion()
    vae.first_stage_model.decoder.conv_in_x_t.weight.zero_()  # its noise depends on the length
    stream = stream_for(vae)
    pixels = images(stream, 37, side=32)
    latents = vae.encode(pixels)
    torch.testing.assert_close(encoded(stream, pixels), latents, atol=1e-4, rtol=1e-4)
    assert len(list(stream.decode(latents))) > 1
    assert (decoded(stream, latents) - vae.decode(latents)[0]).abs().mean((1, 2, 3)).max() < 0.01


def as_unknown(network):
    network.__class__ = type("Unknown", (type(network),), {})


@pytest.mark.parametrize("count", [1, 5, 7, 10])
def test_another_decoder_for_minimax_h3_gets_the_whole_shot(count):
    """As Sol-H3-VAE's. A shot before a cut has a multiple of five latents."""
    vae = vaes.minimax()
    as_unknown(vae.first_stage_model.decoder)
    latents = torch.randn(1, 24, count, 2, 2)
    (frames,) = stream_for(vae).decode(latents)
    assert len(frames) == {1: 1, 5: 17, 7: 22, 10: 34}[count]
    expected = decoded(stream_for(vae_named("MiniMax H3")), latents)
    torch.testing.assert_close(frames.cpu(), expected, atol=1e-4, rtol=0)


def test_an_unknown_vae_gives_what_its_own_methods_give():
    vae = vaes.hunyuan()
    as_unknown(vae.first_stage_model.decoder)
    stream = stream_for(vae)
    pixels = images(stream, 37)
    latents = vae.encode(pixels)
    assert torch.equal(encoded(stream, pixels), latents)
    assert torch.equal(decoded(stream, latents), vae.decode(latents)[0])


def test_an_unknown_vae_that_declares_the_wrong_compression_is_refused():
    stream = Stream(vaes.tiny(128))
    with pytest.raises(ValueError, match="3 latents with 17 frames of 32×32, and declares 9 "):
        encoded(stream, images(stream, 5, side=32))
    with pytest.raises(ValueError, match=r"9 frames of 32×32, and declares 5 frames of 16×16\. Co"):
        decoded(stream, torch.zeros(1, 128, 2, 1, 1))


def test_cogvideo_in_tiles_has_no_spare_frames():
    vae, latents = vae_named("CogVideoX"), torch.randn(1, 16, 4, 2, 2)
    assert len(vae.decode(latents)[0]) == 16 and len(decoded(Tiled(vae), latents)) == 13


def decoding_peaks(name, *lengths):
    vae = vae_named(name)
    stream = stream_for(vae)

    def peak(length):
        latents = torch.zeros(1, vae.latent_channels, length, 2, 2)
        return peak_bytes(lambda: sum(len(piece) for piece in stream.decode(latents)))

    peak(2)  # loads the weights
    return map(peak, lengths)


@pytest.mark.parametrize("name", ["Wan 2.2", "LTX", "MiniMax H3"])
def test_memory_does_not_grow_with_the_length(name):
    long, short = decoding_peaks(name, 92, 32)
    assert long < 1.1 * short


def test_ltx_does_not_pile_up_the_frames_that_it_looks_ahead_to():
    long, short = decoding_peaks("LTX", 92, 10)
    assert long < 1.2 * short


def test_a_decode_that_was_cancelled_leaves_no_state_behind():
    vae = vae_named("LTX")
    latents = torch.randn(1, 128, 30, 2, 2)
    before, pieces = vae.decode(latents[:, :, :2]), stream_for(vae).decode(latents)
    next(pieces)
    pieces.close()
    assert torch.equal(vae.decode(latents[:, :, :2]), before)


def test_the_noise_of_ltx_decoding_is_there_and_repeats():
    latents = torch.randn(1, 128, 2, 2, 2)
    noisy, plain = stream_for(vaes.ltx()), stream_for(vae_named("LTX"))
    assert torch.equal(decoded(noisy, latents), decoded(noisy, latents))
    assert 1e-3 < (decoded(noisy, latents) - decoded(plain, latents)).std() < 0.05


@pytest.mark.parametrize("make", [vaes.ltx_sound, vaes.minimax_sound])
def test_sound_in_windows_is_the_whole_sound(make):
    vae = make()
    stream = SoundStream(vae)
    waveform = torch.from_numpy(footage.tone(17))[:, : 7 * 4096 * 25]
    latents = stream.encode(waveform, count := int(16 * stream.per_second))
    whole = vae.encode(waveform.T[None]).narrow(stream.axis, 0, count)
    assert (latents - whole).narrow(stream.axis, 0, count - 5).std() < 0.05 * whole.std()
    sound = vae.decode(latents)[0].T
    assert sound.std() > 0.01
    assert (stream.decode(latents) - sound).abs().mean() < 1e-4


@given(st.integers(1, 60), st.integers(1, 9), *[st.integers(0, 3)] * 3)
def test_overlapping_windows_join_to_what_they_were_cut_from(length, stride, lead_in, fade, ahead):
    overlap = Overlap(stride + fade + lead_in + fade + ahead, stride + fade, lead_in, fade)
    values = torch.arange(float(length))
    for windows in (overlap.windows(values, 0), overlap.slices(values, 0)):
        joined = torch.cat(list(overlap.joined((window.clone() for window in windows), 0)))
        assert torch.equal(joined, values)
