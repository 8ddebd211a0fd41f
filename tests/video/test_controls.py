"""Controls and sounds that do not fit the video, and wires that would lose something."""

from functools import partial
from types import SimpleNamespace

import execution
import folder_paths
import nodes
import pytest
import safetensors.torch
import torch
from support import files
from support.encoders import footage, speech
from support.models import tiny
from support.running import long_video, sample, spied
from support.scenes import IMAGE, SCENES, Scene, first_frame_kept, made, node, prompts, size

from lab import vaes
from lab.footage import tone
from lab.host import outputs, run
from lab.toy.codec import LabVAE

HALF = torch.ones(25, 8, 8).triu()  # for inpainting


@pytest.mark.parametrize(
    ("model", "name", "inputs"),
    [
        ("vace", "WanVaceToVideo", {"control_video": footage(25)}),
        ("vace", "WanVaceToVideo", {"control_video": footage(25), "reference_image": IMAGE}),
        ("vace", "WanVaceToVideo", {"control_video": footage(25), "control_masks": HALF}),
        ("fun", "WanFunControlToVideo", {"control_video": footage(25)}),
        ("scail", "WanSCAILToVideo", {"pose_video": footage(25)}),
    ],
)
def test_a_control_that_ends_early_stops_the_run(model, name, inputs):
    positive, negative, latent, *_ = node(name, **inputs)(49, 1)
    patched, calls = spied(long_video(tiny(model)))
    with pytest.raises(ValueError, match="has at most 25 frames, and the video has 49"):
        sample(patched, latent, positive, negative)
    assert not calls


@pytest.mark.parametrize(
    "inputs",
    [
        {},
        {"control_video": footage(47)},
        {"control_video": IMAGE},
        {"control_video": footage(9), "control_masks": torch.zeros(9, 8, 8)},
        {"control_video": footage(9), "control_masks": first_frame_kept(9)},
    ],
    ids=["none", "rounding", "a picture", "an extension", "a first frame"],
)
def test_grey_that_is_meant_to_be_filled_is_sampled(inputs):
    assert Scene("vace", node("WanVaceToVideo", **inputs)).calls(long_video, 13)


def test_grey_is_found_through_a_vae_that_remembers_earlier_frames():
    def calls(**inputs):
        vace = partial(outputs, "WanVaceToVideo", **prompts(), vae=vaes.wan_2_1(), **size(97, 1))
        return Scene("vace", lambda *_: vace(**inputs)[:3]).calls(long_video, 25)

    with pytest.raises(ValueError, match="nothing would lead the rest"):
        calls(control_video=footage(25))
    assert calls(control_video=IMAGE, control_masks=torch.zeros(1, 8, 8))


def test_humo_stops_where_its_audio_encoder_does():
    heard = speech(30, 33, 1) | {"audio_samples": 40 * 16000}
    positive, negative, latent = node("WanHuMoImageToVideo", audio_encoder_output=heard)(1001, 1)
    with pytest.raises(ValueError, match=r"only the first 30 s.*lasts 40\.0 s.*750 frames"):
        sample(long_video(tiny("humo")), latent, positive, negative)


@pytest.mark.parametrize("name", ["vace", "fun control", "scail"])
def test_a_controls_sound_is_saved_only_at_a_known_rate(name, tmp_path):
    positive, negative, latent = made(SCENES[name], 8)
    result = sample(long_video(tiny(SCENES[name].model)), latent, positive, negative, steps=1)
    audio = {"waveform": torch.from_numpy(tone(29 / 30))[None], "sample_rate": 48000}
    with pytest.raises(ValueError, match="Connect fps from Get Video Components"):
        files.decode({"samples": result}, LabVAE(), audio=audio)
    after = files.saved({"samples": result}, tmp_path, LabVAE(), audio=audio, fps=30.0)
    assert len(after.pixels) / after.rate == pytest.approx(len(after.sound) / 48000, abs=0.03)


@pytest.fixture
def queue(monkeypatch):
    """Runs one node of a workflow in ComfyUI's executor, and returns its error if it has one."""
    run("RandomNoise")  # loads the nodes
    encoder = SimpleNamespace(
        tokenize=lambda *_, **__: None, encode_from_tokens_scheduled=lambda _: [[IMAGE, {}]]
    )

    class Loader:
        RETURN_TYPES, FUNCTION = ("VAE", "CLIP"), "load"
        INPUT_TYPES = dict

        def load(self):
            return vaes.wan_2_1(), encoder

    monkeypatch.setitem(nodes.NODE_CLASS_MAPPINGS, "Loader", Loader)

    def queued(target, **entries):
        entries["loader"] = ("Loader", {})
        prompt = {
            key: {"class_type": kind, "inputs": given} for key, (kind, given) in entries.items()
        }
        server = SimpleNamespace(client_id=None, last_node_id=None, send_sync=lambda *_: None)
        executor = execution.PromptExecutor(server, cache_args={"ram": 0, "ram_inactive": 0})
        executor.execute(prompt, "id", {}, [target])
        return dict(executor.status_messages).get("execution_error", {}).get("exception_message")

    return queued


def test_a_loaded_latent_asks_for_its_rate_and_a_batch_is_saved_as_files(
    queue, tmp_path, monkeypatch
):
    for folder in ("input_directory", "output_directory"):
        monkeypatch.setattr(folder_paths, folder, str(tmp_path))
    safetensors.torch.save_file(
        {"latent_tensor": torch.zeros(3, 16, 2, 2, 2)}, tmp_path / "a.latent"
    )

    def error_at(fps):
        saving = {"filename_prefix": "out", "format": "auto", "codec": "auto"}
        return queue(
            "save",
            load=("LoadLatent", {"latent": "a.latent"}),
            decode=(
                "DiffVFDecodeVideo",
                {"samples": ["load", 0], "vae": ["loader", 0], "fps": fps},
            ),
            save=("SaveVideo", {"video": ["decode", 0], **saving}),
        )

    assert "Save Latent keeps no frame rate, frame count or sound" in error_at(0.0)
    assert error_at(30.0) is None
    assert [len(files.Played(path).frames) for path in tmp_path.glob("out*.mp4")] == [5] * 3


@pytest.mark.parametrize("combined", [False, True])
def test_a_timeline_does_not_drop_the_pictures_of_the_prompt_that_it_replaces(combined, queue):
    lines = {"clip": ["loader", 1], "timeline": "0s: a", "fps": 0.0, "fade_seconds": 0.0}
    both = {"conditioning_1": ["timeline", 0], "conditioning_2": ["h3", 0]}
    error = queue(
        "timeline",
        picture=("EmptyImage", {}),
        h3=("MiniMaxH3ImageToVideo", {"first_frame": ["picture", 0]}),
        timeline=("DiffVFPromptTimeline", lines),
        sampler=("KSampler", {"latent_image": ["h3", 1]}),
        **({"both": ("ConditioningCombine", both)} if combined else {}),
    )
    assert error is None if combined else "Conditioning (Combine)" in error
