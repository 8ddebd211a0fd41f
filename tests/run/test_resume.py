"""Save and Resume in one process. test_restart.py kills a real server."""

import os
from contextlib import contextmanager

import comfy.sd
import folder_paths
import pytest
import safetensors
import torch
from comfy.model_management import InterruptProcessingException
from support.models import build, empty, text, tiny
from support.running import long_video, passes, sample, with_two_models
from support.scenes import SCENES, made, streams

from diffvf.engine.run.resume import store
from lab.host import run
from lab.toy.models import SHAPES


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "user_directory", str(tmp_path))
    return store.root()


def saving(model, **inputs):
    return run("DiffVFResume", model=model, **inputs)


@contextmanager
def cancelled_after(model, count):
    def cancel(*_):
        if len(seen) > count:
            raise InterruptProcessingException

    network = model.model.diffusion_model
    with passes(model) as seen, network.register_forward_pre_hook(cancel):  # noqa: SIM117
        with pytest.raises(InterruptProcessingException):
            yield


def counted(model, *given, **inputs):
    with passes(model) as seen:
        return sample(model, *given, **inputs), len(seen)


def assert_equal(a, b):
    assert all(map(torch.equal, streams(a), streams(b), strict=True))


@pytest.mark.parametrize(
    "sampler", ["euler", "uni_pc", "heun", "dpmpp_3m_sde", "lcm", "euler_ancestral_cfg_pp"]
)
@pytest.mark.parametrize("patch", [long_video, lambda model: model], ids=["long", "alone"])
def test_a_cancelled_run_goes_on_to_the_same_video(wan, sampler, patch):
    inputs = {"steps": 6, "cfg": 3.0, "sampler_name": sampler}
    whole, total = counted(patch(wan), empty(12), **inputs)
    with cancelled_after(wan, total // 2):
        sample(saving(patch(wan)), empty(12), **inputs)
    resumed, rest = counted(saving(patch(tiny("wan"))), empty(12), **inputs)
    assert_equal(resumed, whole)
    assert rest == total - total // 2


@pytest.mark.parametrize("name", ["ltx-2 guides", "minimax", "vace reference", "hunyuan replace"])
def test_other_families_resume(name):
    positive, negative, latent = made(SCENES[name], 17)
    model = saving(long_video(tiny(SCENES[name].model), window_frames=41))
    first, _ = counted(model, latent, positive, negative)
    again, calls = counted(model, latent, positive, negative)
    assert_equal(again, first)
    assert calls == 0


def with_lora(model, strength, value=0.1):
    clone, key = model.clone(), "diffusion_model.head.head.weight"
    clone.add_patches({key: (torch.full_like(model.model.state_dict()[key], value),)}, strength)
    return clone


def with_one_weight_changed(model):
    other = build("wan")
    other.model.diffusion_model.blocks[0].ffn[0].weight.data[3, 3] += 0.1
    return other


def scaled(model, factor):
    clone = model.clone()
    clone.set_model_unet_function_wrapper(
        lambda apply, given: factor * apply(given["input"], given["timestep"], **given["c"])
    )
    return clone


CHANGES = {
    "weights": (with_one_weight_changed, {}),
    "LoRA": (lambda model: with_lora(model, 1.0), {}),
    "shift": (lambda model: run("ModelSamplingSD3", model=model, shift=2.0), {}),
    "another patch": (lambda model: scaled(model, 0.9), {}),
    "prompt": (None, {"positive": text(7)}),
    "negative": (None, {"negative": text(7)}),
    "seed": (None, {"seed": 4}),
    "cfg": (None, {"cfg": 2.5}),
    "steps": (None, {"steps": 4}),
    "sampler": (None, {"sampler_name": "dpmpp_2m"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_starts_afresh(wan, change):
    patch, inputs = CHANGES[change]
    sample(saving(long_video(wan)), empty(8), cfg=2.0)
    changed, inputs = long_video(patch(wan) if patch else wan), {"cfg": 2.0, **inputs}
    expected, total = counted(changed, empty(8), **inputs)
    result, calls = counted(saving(changed), empty(8), **inputs)
    assert torch.equal(result, expected) and calls == total


@pytest.mark.parametrize(
    "patches",
    [
        [lambda model, n=n: with_lora(model, n) for n in (1.0, 1.0, 0.9)],
        [lambda model, n=n: with_lora(model, 1.0, n) for n in (0.1, 0.1, 0.2)],
        [lambda model, n=n: scaled(model, n) for n in (0.9, 0.9, 0.8)],
        [lambda model, n=n: long_video(model, window_frames=n) for n in (17, 17, 21)],
    ],
    ids=["LoRA strength", "LoRA file", "closure", "window"],
)
def test_an_equal_patch_resumes_and_another_does_not(wan, patches):
    calls = [counted(saving(patch(wan)), empty(8))[1] for patch in patches]
    assert calls == [3, 0, 3]


@pytest.mark.parametrize("damage", ["cut off", "a flipped bit", "empty", "missing", "swapped"])
def test_a_damaged_file_costs_that_step_only(wan, folder, damage):
    model = saving(long_video(wan))
    whole = sample(model, empty(8), steps=5)
    files = sorted(folder.glob("*/*.safetensors"))
    data = files[2].read_bytes()
    files[2].write_bytes(
        {
            "cut off": data[:-100],
            "a flipped bit": data[:-1] + bytes([data[-1] ^ 1]),
            "swapped": files[3].read_bytes(),
        }.get(damage, b"")
    )
    if damage == "missing":
        files[2].unlink()
    result, calls = counted(model, empty(8), steps=5)
    assert torch.equal(result, whole) and calls == 1


def test_the_oldest_runs_make_room_but_not_one_whose_video_is_unsaved(wan, folder):
    def run_with(seed, cap=8e-5):
        sample(saving(wan, max_gigabytes=cap), empty(8), seed=seed)
        newest = max(folder.glob("?" * 32), key=lambda own: own.stat().st_mtime_ns)
        os.utime(newest, (seed, seed))
        assert sum(map(store.size_of, folder.iterdir())) <= cap * 1e9
        return newest

    first, second, third = map(run_with, (1, 2, 3))
    store.protect(first, "")
    os.utime(first, (1, 1))
    (folder / "notes").mkdir()
    fourth = run_with(4)
    assert set(folder.iterdir()) == {first, third, fourth, folder / "notes"} and not second.exists()
    with pytest.raises(ValueError, match=r"takes 2\.5e-05 GB.*never saved hold 2\.\de-05"):
        run_with(5, cap=4e-5)


def test_a_disk_that_cannot_be_written_does_not_stop_the_render(wan, folder, caplog):
    folder.parent.mkdir()
    folder.write_text("a file in the folder's place")
    assert torch.equal(sample(saving(wan), empty(4)), sample(wan, empty(4)))
    assert caplog.text.count("no more steps are saved") == 1


def test_an_audition_is_not_repeated_when_its_seed_is_chosen(wan):
    model = long_video(wan)
    for seed in (1, 2, 3):
        with passes(wan) as seen, pytest.raises(InterruptProcessingException):
            sample(saving(model, audition_steps=2), empty(8), steps=5, seed=seed)
        assert len(seen) == 2
    chosen, calls = counted(saving(model), empty(8), steps=5, seed=2)
    assert torch.equal(chosen, sample(model, empty(8), steps=5, seed=2)) and calls == 3


def test_lazycache_resumes_and_easycache_is_refused(wan):
    lazy = saving(run("LazyCache", model=long_video(wan), reuse_threshold=2.0))
    first, _ = counted(lazy, empty(8), steps=12)
    again, calls = counted(lazy, empty(8), steps=12)
    assert torch.equal(again, first) and calls == 0
    with pytest.raises(ValueError, match="EasyCache remembers"):
        sample(saving(run("EasyCache", model=wan)), empty(4))


@pytest.mark.parametrize(
    "patch",
    [
        lambda model: run("APG", model=model, momentum=0.5),
        lambda model: run("LazyCache", model=run("ModelSamplingSD3", model=model, shift=2.0)),
        lambda model: run("TorchCompileModel", model=with_lora(model, 1.0), backend="eager"),
    ],
    ids=["APG", "LazyCache", "compiled"],
)
def test_what_earlier_runs_have_left_in_a_patch_does_not_count(patch):
    used = saving(patch(build("wan")))
    sample(used, empty(2), cfg=2.0, seed=1, steps=2)
    expected = sample(used, empty(2), cfg=2.0, seed=2, steps=2)
    result, calls = counted(saving(patch(build("wan"))), empty(2), cfg=2.0, seed=2, steps=2)
    torch.compiler.reset()
    assert_equal(result, expected)
    assert calls == 0


def test_a_guiders_second_model_counts(wan):
    def guided(strength):
        second = with_lora(build("wan"), strength)
        return with_two_models(saving(wan), second, empty(2), [1.0, 0.5, 0.0])

    assert not torch.equal(guided(1.0), guided(3.0))


def test_the_loaders_options_count():
    def calls(**options):
        model = comfy.sd.load_diffusion_model(str(SHAPES.file), options)
        return counted(saving(model), empty(2), steps=1)[1]

    assert [calls(), calls(), calls(fp8_optimizations=True)] == [1, 0, 1]


def test_a_step_is_stored_in_format_1(wan, folder):
    """Later releases must go on reading files like this one."""
    sample(saving(wan), empty(1), steps=1, cfg=2.0)
    (file,) = folder.glob("*/*")
    with safetensors.safe_open(file, "pt") as step:
        assert file.name == "00000.safetensors" and step.keys() == ["0", "1"]
        assert step.metadata().keys() == {"format", "input", "contents"}
        assert step.metadata()["format"] == "1"
