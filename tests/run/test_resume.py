"""Save and Resume in one process. test_restart.py kills a real server."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import comfy.sd
import folder_paths
import pytest
import safetensors
import torch
from comfy.model_management import InterruptProcessingException
from support.models import build, empty, text, tiny
from support.running import dilated, long_video, passes, sample, windows, with_two_models
from support.scenes import SCENES, made, streams

from diffvf.engine.run.resume import store
from lab.host import run
from lab.toy.models import SHAPES

PROBE = 2  # latents, on Wan
RELEASED = Path(__file__).parents[1] / "released/resume-0.2.0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "user_directory", str(tmp_path))
    return store.root()


def saving(model, **inputs):
    return run("DiffVFResume", model=model, **inputs)


def without_probes(shapes):
    return sum(shape[2] > PROBE for shape in shapes)


@contextmanager
def cancelled_after(model, count):
    def cancel(*_):
        if without_probes(seen) > count:
            raise InterruptProcessingException

    network = model.model.diffusion_model
    with passes(model) as seen, network.register_forward_pre_hook(cancel):  # noqa: SIM117
        with pytest.raises(InterruptProcessingException):
            yield


def counted(model, *given, **inputs):
    with passes(model) as seen:
        return sample(model, *given, **inputs), without_probes(seen)


def assert_equal(a, b):
    assert all(map(torch.equal, streams(a), streams(b), strict=True))


@pytest.mark.parametrize(
    "sampler", ["euler", "uni_pc", "heun", "dpmpp_3m_sde", "lcm", "euler_ancestral_cfg_pp"]
)
@pytest.mark.parametrize("patch", [long_video, lambda model: model], ids=["long", "alone"])
def test_a_cancelled_run_goes_on_to_the_same_video(wan, sampler, patch):
    inputs = {"steps": 6, "cfg": 3.0, "sampler_name": sampler}
    whole, total = counted(patch(wan), empty(12), **inputs)
    with cancelled_after(wan, done := 3 * total // 4):
        sample(saving(patch(wan)), empty(12), **inputs)
    resumed, rest = counted(saving(patch(tiny("wan"))), empty(12), **inputs)
    assert_equal(resumed, whole)
    assert 0 <= rest - (total - done) < total / 6  # only the step that was running is repeated


@pytest.mark.parametrize("name", ["ltx-2 guides", "minimax", "vace reference", "hunyuan replace"])
def test_other_families_resume(name):
    positive, negative, latent = made(SCENES[name], 17)
    model = saving(long_video(tiny(SCENES[name].model), window_frames=41))
    with passes(model) as calls:
        first = sample(model, latent, positive, negative)
    with passes(model) as probes:
        assert_equal(sample(model, latent, positive, negative), first)
    assert set(probes) == {min(calls, key=torch.Size.numel)} != set(calls)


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
def test_no_change_gives_the_old_video(wan, change):
    patch, inputs = CHANGES[change]
    sample(saving(long_video(wan)), empty(8), cfg=2.0)
    changed, inputs = long_video(patch(wan) if patch else wan), {"cfg": 2.0, **inputs}
    assert_equal(sample(saving(changed), empty(8), **inputs), sample(changed, empty(8), **inputs))


class Setting:
    factor = 1.0


@pytest.mark.parametrize("levels", [(0, 1), (0, 0.85), (0.95, 1)], ids=["all", "late", "early"])
@pytest.mark.parametrize("patch", [long_video, lambda model: model], ids=["long", "alone"])
@pytest.mark.parametrize("place", ["model", "cfg"])
def test_a_setting_that_a_patch_keeps_out_of_sight_counts(wan, monkeypatch, levels, patch, place):
    def factor(sigma):
        return Setting.factor if levels[0] <= sigma[0] <= levels[1] else 1.0

    if place == "model":
        wan.set_model_unet_function_wrapper(
            lambda apply, call: (
                factor(call["timestep"]) * apply(call["input"], call["timestep"], **call["c"])
            )
        )
    else:
        wan.set_model_sampler_post_cfg_function(lambda at: factor(at["sigma"]) * at["denoised"])
    old = sample(saving(patch(wan)), empty(8))
    monkeypatch.setattr(Setting, "factor", 0.9)
    new = sample(saving(patch(wan)), empty(8))
    assert torch.equal(new, sample(patch(wan), empty(8))) and not torch.equal(new, old)


def test_a_patch_that_holds_itself_in_a_set_resumes(wan):
    """As Model Sparse Attention does."""
    installed = set()

    def attend(attention, *args, **kwargs):
        assert attend in installed
        return attention(*args, **kwargs)

    installed.add(attend)
    wan.model_options["transformer_options"]["optimized_attention_override"] = attend
    assert [counted(saving(wan), empty(4))[1] for _ in range(2)] == [3, 0]


def test_a_patch_that_takes_no_probe_is_confirmed_by_repeating_steps(wan, monkeypatch):
    def whole_only(apply, call):
        return apply(call["input"], call["timestep"], **call["c"]) * torch.full((4, 1, 1), factor)

    wan.set_model_unet_function_wrapper(whole_only)
    calls = []
    for factor in (1.0, 1.0, 0.9):  # noqa: B007
        result, count = counted(saving(wan), empty(4), steps=8)
        assert torch.equal(result, sample(wan, empty(4), steps=8))
        calls.append(count)
    assert calls == [8, 2, 8]


def test_a_model_whose_file_has_been_renamed_resumes(tmp_path):
    file = Path(shutil.copy(SHAPES.file, tmp_path))
    model = saving(comfy.sd.load_diffusion_model(str(file)))
    sample(model, empty(3), steps=1)
    file.rename(tmp_path / "renamed.safetensors")
    assert counted(model, empty(3), steps=1)[1] == 0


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
    assert calls[0] >= 3 and calls[1] == 0 and calls[2] >= 3


@pytest.mark.parametrize("damage", ["cut off", "a flipped bit", "empty", "missing", "swapped"])
def test_a_damaged_file_costs_that_step_only(wan, folder, damage):
    model = saving(long_video(wan))
    whole = sample(model, empty(8), steps=5)
    files = sorted(folder.glob("*/*.safetensors"))[-5:]  # after those of the reference clip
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
    assert torch.equal(result, whole) and calls == 2  # one reads the reference clip


def test_the_oldest_runs_make_room_but_not_one_whose_video_is_unsaved(wan, folder):
    def run_with(seed, cap=9e-5):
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
    with pytest.raises(ValueError, match=r"takes 3\.1e-05 GB.*never saved hold 2\.\de-05"):
        run_with(5, cap=4e-5)


@pytest.mark.parametrize("sampler", ["euler", "heun", "seeds_3", "euler_cfg_pp"])
@pytest.mark.parametrize("patch", [long_video, lambda model: model], ids=["long", "alone"])
def test_the_room_that_is_asked_for_is_what_the_run_takes(wan, folder, sampler, patch, caplog):
    def run_within(gigabytes):
        model = saving(patch(wan), max_gigabytes=gigabytes)
        sample(model, empty(8, size=8), steps=4, sampler_name=sampler)

    with pytest.raises(ValueError, match="Saving these 4 steps") as refusal:
        run_within(0)
    asked = float(re.search(r"takes (\S+) GB", str(refusal.value))[1])
    run_within(1.05 * asked)  # it is given to two digits
    assert "no more steps are saved" not in caplog.text
    assert store.size_of(*folder.iterdir()) > 0.75 * asked * 1e9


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
        assert sum(shape[2] == 8 for shape in seen) == 2
    chosen, calls = counted(saving(model), empty(8), steps=5, seed=2)
    assert torch.equal(chosen, sample(model, empty(8), steps=5, seed=2))
    assert calls == 1 + 3  # one reads the reference clip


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
    sample(used, empty(3), cfg=2.0, seed=1, steps=2)
    expected = sample(used, empty(3), cfg=2.0, seed=2, steps=2)
    result, calls = counted(saving(patch(build("wan"))), empty(3), cfg=2.0, seed=2, steps=2)
    torch.compiler.reset()
    assert_equal(result, expected)
    assert calls == 0


def test_a_guiders_second_model_counts(wan):
    def guided(strength):
        second = with_lora(build("wan"), strength)
        return with_two_models(saving(wan), second, empty(2), [1.0, 0.5, 0.0])

    assert not torch.equal(guided(1.0), guided(3.0))


def test_a_step_is_stored_in_format_2(wan, folder):
    """Later releases must go on reading files like this one."""
    sample(saving(wan), empty(1), steps=1, cfg=2.0)
    (file,) = folder.glob("*/*")
    with safetensors.safe_open(file, "pt") as step:
        assert file.name == "00000.safetensors"
        assert set(step.keys()) == {"0", "1", "rows of 0", "rows of 1", "probe"}
        assert step.metadata().keys() == {"format", "input", "contents"}
        assert step.metadata()["format"] == "2"


METHODS = {
    "paper": lambda model: long_video(model, "paper"),
    "windows": lambda model: long_video(model, "windows"),
    "nodes": lambda model: dilated(windows(run("DiffVFHybridNoiseInit", model=model))),
    "balanced": long_video,
}


def as_0_2_0_left_it(name, folder):
    """Five steps of seven."""
    shutil.copytree(RELEASED / name, folder, dirs_exist_ok=True)
    return folder / next((RELEASED / name).iterdir()).name


@pytest.mark.parametrize("name", ["paper", "windows", "nodes"])
def test_a_run_of_0_2_0_goes_on_if_its_method_is_unchanged(wan, folder, name, caplog):
    runs = {each: as_0_2_0_left_it(each, folder) for each in METHODS}
    model = METHODS[name](wan)
    expected, total = counted(model, empty(12, size=2), steps=7)
    result, calls = counted(saving(model), empty(12, size=2), steps=7)
    torch.testing.assert_close(result, expected)
    assert calls <= 0.7 * total  # two new steps, and two that confirm the saved ones
    assert [each for each in METHODS if not runs[each].exists()] == [name]
    assert "0.2.0" not in caplog.text
    assert counted(saving(model), empty(12, size=2), steps=7)[1] == 0


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("balanced", lambda model: model),
        ("windows", lambda model: with_lora(model, 1.0)),
        ("paper", lambda model: run("DiffVFLocalGlobalFuse", model=model, strength=0.2)),
    ],
    ids=["a new method", "another model", "a setting that acts only later"],
)
def test_any_other_run_of_0_2_0_stays_with_a_message(wan, folder, name, change, caplog):
    old, model = as_0_2_0_left_it(name, folder), change(METHODS[name](wan))
    files = {file: file.read_bytes() for file in old.iterdir()}
    result = sample(saving(model), empty(12, size=2), steps=7)
    torch.testing.assert_close(result, sample(model, empty(12, size=2), steps=7))
    assert {file: file.read_bytes() for file in old.iterdir()} == files
    assert caplog.text.count(f"0.2.0 saved in {old}") == 1
