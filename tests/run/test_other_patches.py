"""Caches, compilers, extra devices and patches that keep a timeline of their own."""

import threading
from collections import Counter
from functools import partial

import comfy.ldm.wan.uni3c
import comfy.model_management
import comfy.model_patcher
import comfy.ops
import pytest
import torch
from comfy.model_management import get_torch_device
from comfy.patcher_extension import WrappersMP
from support.encoders import Vae, footage, speech
from support.models import build, empty, fill, text, tiny
from support.running import dilated, long_video, passes, sample, spied, windowed, windows
from support.scenes import IMAGE, SCENES, made, prompts, size, streams
from torch.utils._python_dispatch import TorchDispatchMode

from lab.host import outputs, run

CPU = torch.device("cpu")
ALWAYS = {"reuse_threshold": 3.0, "start_percent": 0.0, "end_percent": 1.0}


def split(model):
    return dilated(windows(model))


@pytest.mark.parametrize("cache_first", [True, False])
def test_easycache_gives_each_call_only_its_own_residual(wan, cache_first, caplog):
    answers = []

    def network(executor, x, *args, **kwargs):
        """Its residual names the call. It lies inside the cache, so a hit does not reach it."""
        answers.append(None)
        return x + sum(args[-1]["context_window"].index_list)

    def check(executor, x, *args, **kwargs):
        before, slots = x.clone(), args[-1]["context_window"].index_list
        output = executor(x, *args, **kwargs)
        asked.append(float((output - before).mean()) - sum(slots))
        return output

    asked = []
    wan.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, "check", check)
    cached = partial(run, "EasyCache", **ALWAYS)
    model = split(cached(model=wan)) if cache_first else cached(model=split(wan))
    model.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, "network", network)
    with caplog.at_level("INFO"):
        sample(model, empty(9), steps=8, cfg=2.0)
    assert 0 < len(answers) < len(asked)
    assert asked == pytest.approx([0] * len(asked), abs=1e-3)
    assert "EasyCache - skipped" in caplog.text and "skipped 0/" not in caplog.text


def test_lazycache_skips_whole_steps_as_it_does_without_windows(wan):
    results, steps = [], []
    for patch in (lambda model: model, split):
        model, calls = spied(
            patch(run("LazyCache", model=wan, **ALWAYS)), lambda call: call.x.tanh()
        )
        results.append(sample(model, empty(9), steps=8))
        steps.append({call.sigma for call in calls})
    assert steps[0] == steps[1] and len(steps[0]) < 8
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_torch_compile_builds_as_many_graphs_as_for_one_window():
    graphs = []

    def backend(graph, inputs, **options):
        graphs.append(graph)
        return graph.forward

    model = run("TorchCompileModel", model=build("wan"), backend=backend)
    sample(model, empty(5), steps=2)
    for_one_window = len(graphs)
    sample(dilated(windowed(model)), empty(12), steps=2)
    torch.compiler.reset()
    assert len(graphs) == for_one_window > 0


def with_second_device(model, name):
    """As ComfyUI's multi-GPU node does it. "cpu:1" is another device to it, and the same memory."""
    model.cached_patcher_init = (build, (name,))
    clone = model.deepclone_multigpu(new_load_device=torch.device("cpu", 1))
    clone.is_multigpu_base_clone = True
    model.set_additional_models("multigpu", [clone])
    return model, clone


@pytest.mark.parametrize("preset", ["balanced", "windows"])
@pytest.mark.parametrize("name", SCENES)
def test_two_devices_share_the_calls_at_cfg_1(name, preset):
    scene, threads = SCENES[name], Counter()
    patch = partial(long_video, preset=preset, window_frames=scene.frames(4))
    model, clone = with_second_device(build(scene.model), scene.model)
    for own in (model, clone):
        own.model.diffusion_model.register_forward_hook(
            lambda network, *_: threads.update([(network, threading.get_ident())])
        )
    result, expected = (
        scene.sample(own, 28, denoise=0.6) for own in (lambda _: patch(model), patch)
    )
    assert len(threads) == 2 and len({thread for _, thread in threads}) == 2
    for one, other in zip(streams(result), streams(expected), strict=True):
        assert one.std() > 0.01
        torch.testing.assert_close(
            one, other, atol=2e-3, rtol=1e-4
        )  # GPU against CPU, if there is one


class Reads(TorchDispatchMode):
    """Counts the operations at which the host would wait for a GPU."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        names = ("item", "_local_scalar_dense", "is_nonzero", "nonzero", "equal")
        self.count += operation.overloadpacket.__name__ in names
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ["wan i2v", "vace reference", "ltx-2"])
def test_the_host_waits_for_the_device_no_more_often_in_a_longer_video(name, monkeypatch):
    scene, reads, tolist = SCENES[name], Reads(), torch.Tensor.tolist

    def counted(tensor):
        reads.count += 1
        return tolist(tensor)

    def patch(model):
        return dilated(long_video(model, window_frames=scene.frames(5)))

    def count(latents, steps):
        made(scene, latents)
        reads.count = 0
        with reads:
            scene.sample(patch, latents, steps=steps)
        return reads.count

    monkeypatch.setattr(torch.Tensor, "tolist", counted)
    short, long = (count(latents, 2) - count(latents, 1) for latents in (8, 16))
    assert short == long > 0


def model_patch(network):
    return comfy.model_patcher.ModelPatcher(fill(network), get_torch_device(), CPU)


def test_uni3c_is_encoded_once_and_each_call_gets_its_own_camera_track(wan):
    widths = dict.fromkeys(("conv_out_dim", "dim", "ffn_dim", "time_embed_dim", "out_proj_dim"), 24)
    network = comfy.ldm.wan.uni3c.WanUni3CControlnet(
        **widths, num_heads=2, num_layers=1, operations=comfy.ops.disable_weight_init
    )
    tracks, encoded, vae = [], [], Vae()
    network.controlnet_patch_embedding.register_forward_pre_hook(
        lambda _, args: tracks.append(wan.model.process_latent_out(args[0][:, 20:].cpu()))
    )
    vae.encode = lambda frames: encoded.append(len(frames)) or Vae().encode(frames)
    inputs = {"model_patch": model_patch(network), "vae": vae, "render_video": footage(45)}
    model, calls = spied(split(run("WanUni3CControlnetApply", model=wan, **inputs)))
    sample(model, empty(12), steps=2)
    assert encoded == [45] and any(call.is_dilated for call in calls)
    seen = [(track[0, 0, :, 0, 0] * 64).round().tolist() for track in tracks]
    assert seen == [call.slots for call in calls]


def refused(model, message):
    with passes(model) as shapes, pytest.raises(ValueError, match=message):
        sample(long_video(model), empty(12))
    assert not shapes


def test_infinitetalk_is_refused():
    from comfy_extras.nodes_model_patch import MultiTalkModelPatch

    widths = {"intermediate_dim": 8, "in_dim": 40, "out_dim": 8, "num_layers": 1}
    network = MultiTalkModelPatch(**widths, operations=comfy.ops.disable_weight_init)
    model, *_ = outputs(
        "WanInfiniteTalkToVideo",
        mode={"mode": "single_speaker"},
        model=tiny("wan_i2v"),
        model_patch=model_patch(network),
        vae=Vae(),
        audio_encoder_output_1=speech(2, 13, 768),
        start_image=IMAGE,
        **prompts(),
        **{key: value for key, value in size(45, 1).items() if key != "batch_size"},
    )
    refused(model, "InfiniteTalk holds its audio")


def test_animatediff_evolved_is_refused(wan):
    """It is not part of ComfyUI. `ModelPatcherHelper.set_motion_models` in its
    animatediff/model_injection.py attaches the motion module under this key."""
    wan.set_additional_models("ADE", [model_patch(torch.nn.Identity())])
    refused(wan, "AnimateDiff-Evolved")


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("promptrelay_mask_fn", "Prompt Relay and LTX Director"),
        ("rel_l1_thresh", "TeaCache"),
        ("enhance_weight", "Enhance-A-Video"),
        ("animate2_cache", "Animate 2 Cache"),
    ],
)
def test_a_patch_with_its_own_clock_or_memory_is_refused_only_on_a_split_video(wan, key, name):
    wan.model_options["transformer_options"][key] = 1
    refused(wan, name)
    assert sample(long_video(wan), empty(5)).isfinite().all()


def test_ltx_director_with_a_single_prompt_has_no_timeline_to_replay(wan):
    expected = sample(long_video(wan), empty(12))
    wan.model_options["transformer_options"]["promptrelay_mask_fn"] = None
    assert torch.equal(sample(long_video(wan), empty(12)), expected)


def test_prompt_relay_on_wan_and_nabla_are_refused(wan):
    def relay(mask_fn):
        return lambda x, *args, **kwargs: mask_fn(x)

    def attention_override_nabla(*args, **kwargs): ...

    relayed = wan.clone()
    relayed.add_object_patch("diffusion_model.blocks.0.cross_attn.forward", relay(torch.tanh))
    refused(relayed, "Prompt Relay")
    wan.model_options["transformer_options"]["optimized_attention_override"] = (
        attention_override_nabla
    )
    refused(wan, "NABLA")


@pytest.mark.parametrize("outermost", [True, False])
def test_a_wrapper_may_sample_in_two_legs(wan, outermost):
    def two_legs(executor, noise, latent, sampler, sigmas, *rest, **options):
        halfway = executor(noise, latent, sampler, sigmas[:3], *rest, **options)
        return executor(0 * noise, halfway, sampler, sigmas[2:], *rest, **options)

    def in_legs(model):
        model = model.clone()
        model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "legs", two_legs)
        return model

    spans = [
        run("DiffVFPromptSpan", conditioning=text(n), start_seconds=n, end_seconds=2.0 * n + 1)[0]
        for n in (0, 1)
    ]
    model = long_video(in_legs(wan)) if outermost else in_legs(long_video(wan))
    results = (sample(own, empty(12), spans, steps=4) for own in (model, long_video(wan)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_minimax_fun_control_of_newer_hosts_is_refused(wan):
    wan.set_model_patch_replace(type("MiniMaxH3FunControlBlockPatch", (), {})(), "dit", "block", 0)
    refused(wan, "Fun Control would give every window")
