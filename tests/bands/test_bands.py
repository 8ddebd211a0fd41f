"""Attention in bands, beside other patches and at its limits. test_bands_exact.py has the maths."""

import copy
from functools import partial

import comfy.model_management
import comfy.model_prefetch
import pytest
import torch
from support.models import build, deep, empty, random_latent, text
from support.running import long_video, of_the_video, sample, spied, windowed, windows
from support.scenes import IMAGE, SCENES, Scene, ltx

from diffvf.engine.bands import attention
from diffvf.engine.run.memory import PASS_IN_WINDOWS
from diffvf.engine.ui.report import Report
from lab.bench.meters import peak_in_network
from lab.host import run


def with_override(model, override):
    clone = model.clone()
    clone.model_options["transformer_options"]["optimized_attention_override"] = override
    return clone


@pytest.mark.parametrize("name", ["wan", "vace", "hunyuan", "ltx-2", "minimax"])
@pytest.mark.parametrize("first", [True, False])
def test_another_attention_kernel_gets_every_call_with_no_mask_on_the_video(name, first):
    """This is how sage and flash attention are patched in, before Long Video or after it."""
    scene, seen = SCENES[name], []

    def kernel(stock, q, k, v, heads, mask=None, **options):
        seen.append((k.shape[2 if options.get("skip_reshape") else 1], mask is not None))
        return stock(q, k, v, heads, mask=mask, **options)

    def longest_keys(patch, latents):
        seen.clear()
        result = scene.sample(patch, latents)
        assert not any(masked for keys, masked in seen if keys != 7)  # 7 is the text
        return result, max(keys for keys, _ in seen)

    banded, sage = (
        partial(long_video, window_frames=scene.frames(7)),
        partial(with_override, override=kernel),
    )
    result, keys = longest_keys(lambda m: banded(sage(m)) if first else sage(banded(m)), 22)
    assert keys <= longest_keys(sage, 7)[1] * 1.15  # H3's latents differ in their share of sound
    torch.testing.assert_close(result.unbind()[0], scene.sample(banded, 22).unbind()[0])


def test_a_replaced_cross_attention_sees_each_pieces_own_prompt():
    """This is how NAG is patched in."""
    model, lengths = build("wan"), set()
    stock = model.model.diffusion_model.blocks[0].cross_attn.forward

    def louder(x, context, **options):
        lengths.add(context.shape[1])
        return 2 * stock(x, context, **options)

    plain = sample(long_video(model), empty(16))
    model.add_object_patch("diffusion_model.blocks.0.cross_attn.forward", louder)
    patched, calls = spied(long_video(model))
    assert not torch.allclose(sample(patched, empty(16)), plain, atol=1e-2)
    assert lengths == {7} and {len(call.slots) for call in of_the_video(calls)} == {16}


def test_a_patch_that_skips_a_block_still_skips_it():
    skipping, shorter = deep("wan").clone(), build("wan", num_layers=3)
    skipping.set_model_patch_replace(lambda args, extra: args, "dit", "double_block", 0)
    for name, weight in shorter.model.diffusion_model.blocks[0].named_parameters():
        if name.startswith(("self_attn.o.", "cross_attn.o.", "ffn.2.")):
            weight.data.zero_()
    torch.testing.assert_close(*(sample(long_video(own), empty(16)) for own in (skipping, shorter)))


def own_attention(model):
    """As the memory-efficient sage nodes do: it never calls ComfyUI's attention."""
    name = "diffusion_model.blocks.0.self_attn"
    stock = model.get_model_object(name).forward
    model.add_object_patch(f"{name}.forward", lambda x, freqs, **_: stock(x, freqs))
    return model


def own_block(model):
    """Nothing in this patch's name says so, so it shows only when the block runs."""
    stock = model.get_model_object("diffusion_model.blocks.0").forward

    def forward(x, transformer_options, **rest):
        return stock(x, **rest)

    model.add_object_patch("diffusion_model.blocks.0.forward", forward)
    return model


def between_blocks(model):
    model.set_model_patch(lambda args: args, "double_block")
    return model


@pytest.mark.parametrize(
    ("patch", "reason"),
    [
        (own_attention, "replaced the model's self-attention"),
        (own_block, "runs the model's attention in its own way"),
        (between_blocks, "patched the model's blocks (double_block)"),
    ],
)
def test_a_patch_that_rules_out_bands_gets_windows_and_the_reason(patch, reason, caplog):
    def independent_noise(model):
        return run("DiffVFHybridNoiseInit", model=model, fresh_noise=1.0)

    result = sample(independent_noise(long_video(patch(build("wan")))), empty(16))
    torch.testing.assert_close(result, sample(independent_noise(windowed(build("wan"))), empty(16)))
    assert (
        f"take the place of attention bands: another node {'has ' * (patch != own_block)}{reason}"
        in caplog.text
    )


@pytest.mark.parametrize(
    ("scene", "reason"),
    [
        (SCENES["phantom"], "positions of their own"),
        (
            Scene(
                "ltxv", partial(ltx, guides=[{"image": IMAGE, "frame_idx": 0, "strength": 0.7}]), 8
            ),
            "needs masked attention",
        ),
    ],
)
def test_a_cond_that_rules_out_bands_gets_windows_and_the_reason(scene, reason, caplog):
    calls = scene.calls(partial(long_video, window_frames=scene.frames(5)))
    assert max(len(call.slots) for call in calls) <= 6
    assert reason in caplog.text


def test_torch_compile_compiles_the_blocks_and_changes_nothing():
    graphs, runs = [], []

    def backend(graph, inputs, **options):
        graphs.append(graph)
        return lambda *args: runs.append(None) or graph.forward(*args)

    compiled = run("TorchCompileModel", model=build("wan", num_layers=3), backend=backend)
    sample(compiled, empty(5), steps=1)  # a graph that knows nothing of bands must not be reused
    sample(compiled, empty(4), steps=1)
    before = len(runs)
    result, counts = sample(long_video(compiled), empty(16)), [len(graphs)]
    assert len(runs) > before
    sample(long_video(compiled), empty(16), seed=4)
    counts.append(len(graphs))
    torch.compiler.reset()
    torch.testing.assert_close(
        result, sample(long_video(deep("wan")), empty(16)), atol=1e-4, rtol=0
    )
    assert counts[0] == counts[1]


def test_weights_that_are_patched_as_they_are_used_equal_merged_ones():
    """GGUF and low-memory LoRAs apply a function to each weight on every call."""
    lazy, merged = build("wan"), build("wan")
    merged.model.diffusion_model.blocks[0].self_attn.k.weight.mul_(2)
    lazy.add_weight_wrapper(
        "diffusion_model.blocks.0.self_attn.k.weight", lambda weight: 2 * weight
    )
    torch.testing.assert_close(*(sample(long_video(own), empty(16)) for own in (lazy, merged)))


@pytest.mark.parametrize("name", ["wan", "hv"])
def test_positions_are_exact_in_bfloat16_past_256_latents(name):
    """With no reference, a video that repeats every 60 latents gets a prediction that does."""
    period = random_latent(100)["samples"]
    model = windows(build(name, torch.bfloat16), 21, band_frames=21)
    inputs = {"noise": run("DisableNoise"), "sigmas": torch.tensor([0.5, 0.0])}
    result = run(
        "SamplerCustomAdvanced",
        guider=run("BasicGuider", model=model, conditioning=text()),
        sampler=run("KSamplerSelect", sampler_name="euler"),
        latent_image={"samples": period.repeat(1, 1, 12, 1, 1)},
        **inputs,
    )["samples"]
    early, middle, late = (result[:, :, start : start + 60] for start in (60, 180, 600))
    assert (late - early).std() < 1.2 * (middle - early).std() + 0.02 * early.std()


WAN = {"dim": 640, "ffn_dim": 1728, "num_heads": 5}
LTX = {"num_attention_heads": 4, "attention_head_dim": 128, "cross_attention_dim": 512}
# Wide enough for hidden states to outweigh the latents, and in the real models' proportions.
WIDE = {
    **dict.fromkeys(("wan i2v", "scail", "vace"), WAN),
    "hunyuan 1.5": {"hidden_size": 256, "mlp_ratio": 4.0, "axes_dim": [16, 56, 56]},
    **dict.fromkeys(("ltxv i2v", "ltx-2"), LTX),
    "minimax": {
        "hidden_size": 384,
        "num_attention_heads": 4,
        "attention_head_dim": 128,
        "ffn_hidden_size": 1024,
    },
}


@pytest.mark.parametrize("name", WIDE)
def test_activations_stay_within_what_is_reserved(name, monkeypatch):
    monkeypatch.setattr(attention, "MOST_BATCHED_KEYS", 0)  # as at any real size
    scene = SCENES[name]
    sound = (
        {"audio_num_attention_heads": 4, "audio_cross_attention_dim": 48} if name == "ltx-2" else {}
    )
    model = build(scene.model, **WIDE[name], **sound)
    banded = long_video(model, window_frames=scene.frames(22))
    native = peak_in_network(model, lambda: scene.sample(lambda _: model, 22))
    peak = max(peak_in_network(model, partial(scene.sample, lambda _: banded, n)) for n in (62, 87))
    assert peak < PASS_IN_WINDOWS * native


def test_progress_is_counted_and_cancel_is_heard_within_a_pass(monkeypatch):
    shares = []

    def progressed(self, step, position, done):
        shares.append(done)
        comfy.model_management.interrupt_current_processing(len(shares) == 2)

    monkeypatch.setattr(Report, "progressed", progressed)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        sample(long_video(deep("wan")), empty(16))
    assert shares == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize(("strength", "reaches"), [(0.0, False), (0.6, True)])
def test_the_first_latent_reaches_the_last_only_through_the_reference(strength, reaches):
    model = run(
        "DiffVFLocalGlobalFuse", model=long_video(deep("wan"), window_frames=41), strength=strength
    )
    latent = random_latent(60)
    nudged = copy.deepcopy(latent)
    nudged["samples"][:, :, 0] += 5
    ends = (sample(model, own, steps=1, denoise=0.3)[:, :, -1] for own in (latent, nudged))
    assert torch.equal(*ends) != reaches


def test_a_band_of_one_latent_is_refused(wan):
    with pytest.raises(ValueError, match="band_frames is 3, and Wan needs at least 5"):
        sample(windows(wan, band_frames=3), empty(12))
