"""Control Video, against the stock nodes that it stands in for."""

import tracemalloc
from fractions import Fraction
from functools import cache, partial

import folder_paths
import numpy
import pytest
import torch
from comfy_api.latest import InputImpl
from support import files
from support.models import build, empty, text, tiny
from support.running import advanced, long_video, sample, spied, windowed
from torch.utils._pytree import tree_leaves

from diffvf.engine.ui.preview import previews
from lab import vaes
from lab.bench.meters import peak_bytes
from lab.client import Graph
from lab.footage import Footage, picture, tone
from lab.host import engine, outputs, run
from lab.toy.codec import LabVAE

FRAMES, SIDE = 13, 32
PICTURES = torch.rand(2, 40, 24, 3, generator=torch.Generator().manual_seed(0))
IMAGE = PICTURES[:1]
wan_vae = cache(vaes.wan_2_1)


@pytest.fixture(autouse=True)
def _temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path))


@pytest.fixture
def clip(tmp_path):
    """Writes a file without loss, and loads it."""

    def written(frames=FRAMES, rate=16, **more):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.mov"
        lossless = {"codec": "png", "pixels": "rgb24", "sound": None}
        Footage(frames, rate=Fraction(rate), **lossless | more).write(path)
        return InputImpl.VideoFromFile(str(path))

    return written


def stripes(frame, width, height):
    """In SCAIL-2's colours. They move with each frame."""
    colours = numpy.array([(0, 0, 255), (255, 0, 0), (255, 255, 255), (0, 0, 0)], numpy.uint8)
    return numpy.tile(colours[(numpy.arange(width) + 3 * frame) // 11 % 4], (height, 1, 1))


def images(draw, frames=FRAMES):
    return torch.from_numpy(numpy.stack([draw(n, 48, 32) for n in range(frames)])) / 255


def controlled(video, latents=4, vae=None, latent=None, **inputs):
    """The latent, the positive and the negative, as `sample` takes them."""
    given = {"positive": text(0), "negative": text(1), "latent": latent or empty(latents)}
    *conds, latent = outputs(
        "DiffVFControlVideo", **given, vae=vae or LabVAE(), video=video, **inputs
    )
    return latent, *conds


def shown(model, latent, positive, negative):
    """What the model gets with both prompts, in one window."""
    patched, calls = spied(long_video(model, window_frames=0), lambda call: call.x)
    result = sample(patched, latent, positive, negative, steps=1, cfg=2.0)
    return [(call.x.shape, call.conds) for call in calls], result


MASKS = images(stripes)
SCAIL_2 = {"reference_image": PICTURES, "pose_video_mask": MASKS, "reference_image_mask": MASKS[:2]}
OURS = {
    "pose_strength": "strength",
    "reference_image_mask": "reference_mask",
    "replacement_mode": "replacement",
    "start_image": "reference_image",
    "ref_image": "reference_image",
    **dict.fromkeys(("pose_video_mask", "control_masks", "character_mask"), "mask_video"),
}
FUN_2_2 = partial(build, "wan", in_dim=52, in_dim_ref_conv=16)
CASES = {
    "SCAIL": ("scail", "WanSCAILToVideo", {"reference_image": IMAGE, "pose_strength": 0.5}),
    "SCAIL-2": ("scail2", "WanSCAILToVideo", SCAIL_2),
    "SCAIL-2 replacing": ("scail2", "WanSCAILToVideo", SCAIL_2 | {"replacement_mode": True}),
    "VACE": ("vace", "WanVaceToVideo", {"strength": 0.5}),
    "VACE with a mask": (
        "vace",
        "WanVaceToVideo",
        {"reference_image": IMAGE, "control_masks": MASKS[..., 0]},
    ),
    "Animate": ("animate", "WanAnimateToVideo", {"reference_image": IMAGE}),
    "Animate replacing": (
        "animate",
        "WanAnimateToVideo",
        {"face_video": MASKS, "background_video": MASKS, "character_mask": MASKS[..., 0]},
    ),
    "Fun 2.1": ("fun", "WanFunControlToVideo", {"start_image": IMAGE}),
    "Fun 2.2": (FUN_2_2, "Wan22FunControlToVideo", {"ref_image": IMAGE}),
    "Fun 5B": (partial(build, "wan5b", in_dim=148), "Wan22FunControlToVideo", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_model_gets_what_the_stock_node_gives_it(case, clip):
    name, node, inputs = CASES[case]
    model, is_5b = name() if callable(name) else tiny(name), case == "Fun 5B"
    vae = vaes.wan_2_2() if is_5b else wan_vae()
    video = {
        "pose_video" if case.startswith(("SCAIL", "Animate")) else "control_video": images(picture)
    }
    size = {"width": SIDE, "height": SIDE, "length": FRAMES}
    prompts = {"positive": text(0), "negative": text(1)}
    positive, negative, latent, *_ = outputs(node, **prompts, vae=vae, **size, **video, **inputs)
    expected, _ = shown(model, latent, positive, negative)

    ours = {OURS.get(key, key): value for key, value in inputs.items()}
    rate = 24 if is_5b else 30 if name == "animate" else 16
    ours |= {key: clip(rate=rate, draw=stripes) for key in ours if key.endswith("_video")}
    latent = empty(4, channels=48, size=2) if is_5b else empty(4)
    found, result = shown(model, *controlled(clip(rate=rate), vae=vae, latent=latent, **ours))
    assert result.shape == latent["samples"].shape
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3, check_dtype=False)


def test_each_frame_is_the_one_that_the_file_shows_at_its_time(clip):
    at_30 = clip(24, rate=30)
    at_16 = clip(draw=lambda n, *size: picture(n * 30 // 16, *size))
    found, expected = (shown(tiny("scail"), *controlled(video))[0] for video in (at_30, at_16))
    torch.testing.assert_close(found, expected)
    every_frame = shown(tiny("scail"), *controlled(at_30, fps=30.0))[0]
    torch.testing.assert_close(every_frame, shown(tiny("scail"), *controlled(clip()))[0])


@pytest.mark.parametrize(
    ("name", "latents", "seconds"), [("scail2", 13, 3), ("vace", 13, 3), ("fun", 9, 33 / 16)]
)
def test_a_30_fps_clip_keeps_its_duration_and_its_sound(name, latents, seconds, tmp_path):
    video = InputImpl.VideoFromFile(str(Footage(90).write(tmp_path / "a.mp4")))
    latent, *conds = controlled(video, latents, reference_image=IMAGE)
    latent = latent | {"samples": sample(long_video(tiny(name)), latent, *conds, steps=1)}
    after = files.saved(latent, tmp_path, LabVAE())
    assert (len(after.frames), after.rate) == (seconds * 16, 16)
    assert len(after.sound) / 48000 == pytest.approx(seconds, abs=0.03)
    assert numpy.abs(after.sound[:96000] - tone(2)[0]).mean() < 0.02
    with pytest.raises(ValueError, match=r"sampled at 16 fps.*Set fps to 0"):
        files.decode(latent, LabVAE(), fps=30.0)


def test_animate_gives_each_window_its_own_faces_and_returns_no_reference(clip):
    def numbered(frame, width, height):
        return numpy.full((height, width, 3), 5 * frame, numpy.uint8)

    inputs = controlled(clip(33, 30), 9, face_video=clip(33, 30, draw=numbered))
    model, calls = spied(windowed(tiny("animate")))
    assert sample(model, *inputs, steps=1).shape[2] == 9
    assert len(calls) > 1
    for call in calls:
        numbers = (call.conds["face_pixel_values"][0, 0, :, 0, 0] + 1) * 255 / 10
        first, last = (4 * (call.slots[n] - 1) for n in (1, -1))
        assert numbers.round().tolist() == list(range(first, last + 1))


def test_it_works_in_bands_with_timed_prompts_and_a_keyframe(clip):
    spans = [
        run("DiffVFPromptSpan", conditioning=text(n), start_seconds=n, end_seconds=1 - n)
        for n in (0, 1)
    ]
    given = {"positive": spans[0] + spans[1], "negative": text(2), "latent": empty(9)}
    shown_at_0 = outputs("DiffVFKeyframe", **given, vae=LabVAE(), image=IMAGE)
    given = dict(zip(given, shown_at_0, strict=True)) | {"reference_image": IMAGE}
    *conds, latent = outputs("DiffVFControlVideo", **given, vae=LabVAE(), video=clip(33))
    model, calls = spied(long_video(tiny("vace")))
    assert sample(model, latent, *conds, steps=1).shape[2] == 9
    passes = [call for call in calls if call.is_pass]
    assert passes and all(call.slots[:2] == [0, 1] for call in passes)


def test_a_second_sampler_gets_vaces_reference_at_its_noise_level(clip):
    inputs = controlled(clip(), vae=wan_vae(), latent=empty(4, size=8), reference_image=IMAGE)
    latent, positive, negative = inputs
    model, calls = spied(windowed(tiny("vace")))
    for start, end in ((0, 2), (2, 4)):
        latent = advanced(model, latent, start, end, positive=positive, negative=negative)
    call = calls[2]
    reference = call.conds["vace_context"][:, 0, :16, 0]
    noise = (call.x[:, :, 0] - (1 - call.sigma) * reference) / call.sigma
    assert (float(noise.mean()), float(noise.std())) == pytest.approx((0, 1), abs=0.1)
    assert latent["samples"].shape[2] == 4


@pytest.mark.parametrize("name", ["scail2", "vace", "animate"])
def test_memory_beyond_the_latents_is_flat(name, clip):
    """Frames are NumPy's until they are resized, and PyTorch's from then on."""

    def peak(latents):
        video = clip(4 * latents, width=256, height=256, draw=stripes)
        faces = {"face_video": video} if name == "animate" else {}
        latent, *conds = controlled(video, latents, wan_vae(), mask_video=video, **faces)
        model, sizes = long_video(tiny(name)), []
        layout = engine("run.prepare").layout_of(model, [latent["samples"].shape], [])
        control = engine("timeline.control").control_of([conds[0][0][1]])

        def encode():
            values = control.encoded(model.model, layout, 16).values
            values.pop("face_video_pixels", None)  # they are on disk
            sizes.extend(value.nbytes for value in tree_leaves(values) if torch.is_tensor(value))

        tracemalloc.start()
        with torch.inference_mode():
            tensors = peak_bytes(encode)
        arrays = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return tensors + arrays - sum(sizes)

    peak(2)  # loads what is loaded once
    short, long = peak(4), peak(40)
    assert long < 1.3 * short


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("scail", {"latents": 9}, r"video lasts 0\.8 s, and the latent 2\.1 s.*length to 13,"),
        ("vace", {"mask_video": 2}, r"mask_video lasts 0\.1 s"),
        ("wan", {}, "not work with this Wan model. Load SCAIL"),
        ("s2v", {}, "not work with this Wan S2V model"),
        ("hv", {}, "not work with this HunyuanVideo model"),
        ("scail", {"mask_video": FRAMES}, "SCAIL takes no mask_video"),
        ("vace", {"replacement": True}, "VACE takes no replacement"),
        ("fun", {"strength": 0.5}, "Fun Control takes no strength"),
        ("scail", {"latent": empty(4, size=6)}, "48×48, and SCAIL needs multiples of 32"),
        ("scail2", {"reference_mask": IMAGE}, "Connect reference_image"),
        ("vace", {"vae": files.LosslessVAE()}, "Connect the VAE that goes with the model"),
    ],
)
def test_bad_input_stops_before_sampling(name, inputs, message, clip):
    if "mask_video" in inputs:
        inputs = inputs | {"mask_video": clip(inputs["mask_video"])}
    model, calls = spied(long_video(tiny(name)))
    with pytest.raises(ValueError, match=message):
        sample(model, *controlled(clip(), **inputs))
    assert not calls


def test_a_control_is_never_silently_dropped(clip):
    latent, positive, negative = controlled(clip())
    with pytest.raises(ValueError, match="has a control video, but the model has no Diff-VF node"):
        sample(tiny("vace"), latent, positive, negative)
    given = {"positive": positive, "negative": negative, "vae": LabVAE()}
    with pytest.raises(ValueError, match="takes one Control Video"):
        run("DiffVFControlVideo", **given, latent=latent, video=clip())
    *conds, latent, _ = outputs("WanVaceToVideo", **given, width=SIDE, height=SIDE, length=FRAMES)
    with pytest.raises(ValueError, match="takes the place of the model's own"):
        sample(long_video(tiny("vace")), latent, *conds)


@pytest.mark.parametrize(
    ("file", "fps", "seconds"),
    [("scail_2", 0.0, "20.1"), ("scail_2", 30.0, "10.7"), ("wan2.2_animate", 0.0, "10.7")],
)
def test_the_preview_passes_through_the_node(file, fps, seconds):
    run("PrimitiveInt", value=0)  # loads the nodes
    graph = Graph()
    loaded = graph.add("UNETLoader", unet_name=f"{file}.safetensors", weight_dtype="default")
    lines = {"timeline": "0s: sits\n5s: runs", "fps": 0.0, "fade_seconds": 0.5}
    control, _ = graph.add(
        "DiffVFControlVideo",
        positive=graph.add("DiffVFPromptTimeline", **lines),
        latent=graph.add("EmptyHunyuanLatentVideo", length=321),
        video=graph.add("LoadVideo", file="a.mp4"),
        fps=fps,
    )
    graph.add(
        "KSampler",
        model=graph.add("DiffVFLongVideo", model=loaded, preset="balanced", window_frames=0),
        positive=[control, 0],
        latent_image=[control, 2],
        **{"steps": 4, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0},
    )
    (view,) = previews(graph)
    assert view["plan"]["video"].startswith(f"321 frames ({seconds} s)")
    assert [span["text"] for span in view["plan"]["prompts"]] == ["sits", "runs"]
