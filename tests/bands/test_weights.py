"""What a pass does for a device that is short of memory, and beside the newest host's kernels."""

import sys
from collections import Counter
from functools import partial
from types import SimpleNamespace

import comfy.model_management
import comfy.model_prefetch
import comfy.ops
import pytest
import torch
from comfy.ldm.modules.attention import attention_pytorch
from comfy.model_base import BaseModel
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP
from support.models import build, deep, empty
from support.running import long_video, sample, spied, windowed, windows
from support.scenes import SCENES, made, streams

from diffvf.engine.bands.weights import holding_weights


def in_one_pass(scene, model):
    positive, negative, latent = made(scene, 22)
    banded = windows(model, scene.frames(12), band_frames=scene.frames(12))
    return streams(sample(banded, latent, positive, negative, steps=1))


@pytest.mark.parametrize("name", ["wan i2v", "vace", "hunyuan", "ltx-2", "minimax"])
def test_a_pass_casts_each_weight_once_and_applies_its_lora_once(name):
    """As for a LoRA on a model that does not fit, which is added whenever a weight is moved."""
    scene, casts = SCENES[name], Counter()
    lazy, merged = build(scene.model), build(scene.model)

    def lora(key, weight):
        casts[key] += 1
        return weight.mul_(1.1)

    for path, layer in merged.model.named_modules():
        if isinstance(layer, torch.nn.Linear) and "blocks." in path and "refiner" not in path:
            layer.weight.data.mul_(1.1)
            lazy.add_weight_wrapper(f"{path}.weight", partial(lora, path))
    layers = list(lazy.model.modules())
    torch.testing.assert_close(*(list(in_one_pass(scene, model)) for model in (lazy, merged)))
    assert set(casts.values()) == {1}
    assert list(lazy.model.modules()) == layers


def quantised(dequantises=True):
    layer = comfy.ops.mixed_precision_ops({}, torch.float32, dequantises).Linear(16, 16)
    kind = torch.tensor(list(b'{"format": "float8_e4m3fn"}'), dtype=torch.uint8)
    weights = {"weight": torch.randn(16, 16).to(torch.float8_e4m3fn), "bias": torch.randn(16)}
    layer.load_state_dict(weights | {"weight_scale": torch.tensor(0.5), "comfy_quant": kind}, False)
    return layer


def stored_as(dtype):
    layer = comfy.ops.manual_cast.Linear(16, 16, dtype=dtype)
    layer.load_state_dict({"weight": torch.randn(16, 16), "bias": torch.randn(16)})
    return layer


@pytest.mark.parametrize("functions", [[], [lambda weight: 2 * weight]], ids=["plain", "LoRA"])
@pytest.mark.parametrize(
    "make",
    [
        quantised,
        partial(quantised, False),
        partial(stored_as, torch.float8_e4m3fn),
        partial(stored_as, torch.bfloat16),
    ],
)
def test_a_held_layer_answers_as_the_layer_does(make, functions):
    block, x = torch.nn.Sequential(make()), torch.randn(3, 16)
    block[0].weight_function = functions
    with torch.inference_mode():
        expected = block(x)
        with holding_weights(block, x):
            assert torch.equal(block(x), expected) and torch.equal(block(x), expected)


def test_a_held_layer_takes_another_type_than_the_hidden_states():
    """As MiniMax H3's modulation does."""
    block, x = torch.nn.Sequential(stored_as(torch.float16)), torch.randn(3, 16)
    block[0].weight_comfy_model_dtype = torch.float32
    with torch.inference_mode():
        expected = block(x)
        with holding_weights(block, x.bfloat16()):
            assert torch.equal(block(x), expected)


@pytest.mark.parametrize("name", ["ltx-2", "minimax"])
def test_a_pass_keeps_the_hosts_prefetch(name, monkeypatch):
    asked, applying = [], BaseModel._apply_model.__code__
    monkeypatch.setattr(ModelPatcher, "is_dynamic", lambda _: sys._getframe(1).f_code is applying)
    monkeypatch.setattr(
        comfy.model_prefetch,
        "make_prefetch_queue",
        lambda _, device, options: asked.append(options["prefetch_dynamic_vbars"]),
    )
    in_one_pass(SCENES[name], build(SCENES[name].model))
    assert asked == [True]


def piece_sizes(model, most=None):
    """The tokens that each call of the last block has. With more than `most`, memory runs out."""
    sizes = []

    def watch(_, args):
        if most and args[0].shape[1] > most:
            raise torch.OutOfMemoryError
        sizes.append(args[0].shape[1])

    return sizes, model.model.diffusion_model.blocks[-1].register_forward_pre_hook(watch)


def test_a_pass_that_runs_out_of_memory_goes_on_in_smaller_pieces_to_the_same_video(caplog):
    model = long_video(deep("wan"), window_frames=97)
    expected = sample(model, empty(40))
    _, hook = piece_sizes(model, most=4 * 10)
    with hook:
        torch.testing.assert_close(sample(model, empty(40)), expected)
    assert caplog.text.count("out of memory") == 1


def test_memory_that_no_piece_fits_is_reported_as_it_is():
    model = windows(deep("wan"), band_frames=17)
    with piece_sizes(model, most=3)[1], pytest.raises(torch.OutOfMemoryError):
        sample(model, empty(12))


def test_less_free_memory_gives_smaller_pieces_and_the_same_video(monkeypatch):
    model = windows(deep("wan"), 81, band_frames=81)
    expected, (sizes, hook) = sample(model, empty(40)), piece_sizes(model)
    clip = model.model.memory_required([1, 16, 21, 4, 4])
    monkeypatch.setattr(ModelPatcher, "get_free_memory", lambda *_: clip / 2)
    with hook:
        torch.testing.assert_close(sample(model, empty(40)), expected)
    assert max(sizes) == 4 * 5


def test_sparse_attention_gets_whole_windows_and_the_plan_says_so(wan, caplog):
    """The stock node is newer than this ComfyUI. It is known by the key of its callbacks."""
    wan.add_callback_with_key(
        CallbacksMP.ON_PREPARE_STATE, "block_sparse_attention", lambda *_: None
    )
    model, calls = spied(long_video(wan))
    assert torch.equal(sample(model, empty(16)), sample(windowed(wan), empty(16)))
    assert {len(call.slots) for call in calls} == {5}
    assert "Model Sparse Attention works only on whole windows" in caplog.text


def test_the_kernel_that_a_checkpoint_prefers_answers_the_bands():
    model, keys = build("wan"), set()

    def preferred(q, k, *rest, **options):
        keys.add(k.shape[2])
        return attention_pytorch(q, k, *rest, **options)

    attention = model.model.diffusion_model.blocks[0].self_attn
    attention.comfy_attention = SimpleNamespace(function=preferred)
    sample(windows(model, band_frames=17), empty(12))
    assert keys == {4 * 5}
