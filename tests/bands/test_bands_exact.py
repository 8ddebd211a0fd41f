"""On each family, attention in pieces equals a plain masked attention over the whole video."""

from dataclasses import replace
from functools import partial
from statistics import mean

import pytest
import torch
from comfy.patcher_extension import WrappersMP
from support import masked
from support.masked import REFERENCE, Rules, Sequence, each
from support.models import deep
from support.running import long_video, sample, windows
from support.scenes import SCENES, made, streams

from diffvf.engine.bands import attention, heads, reference
from diffvf.engine.plan import planning
from diffvf.engine.plan.bands import Band
from diffvf.engine.run.clip_sampler import READING_LEVEL
from diffvf.engine.run.executors import pieces
from lab.host import run

LENGTH, WINDOW, TEXT = 12, 7, 7
VIDEO = range(LENGTH)
# Two prompts, which fade into each other over latents 5 and 6.
SHARES = [{0: 1.0}] * 5 + [{0: 0.75, 1: 0.25}, {0: 0.25, 1: 0.75}] + [{1: 1.0}] * 5


def wan(network, prompts, references=0, pose=0, picture=False):
    labels = [REFERENCE] * references + each(VIDEO, 4) + each(VIDEO, pose)
    tokens, script = Sequence(labels, masked.flux_rope(10000), references), []
    for block in range(len(network.blocks)):
        script += [(block, tokens, tokens), *[None] * picture, (tokens,)]
        if hasattr(network, "k_img") or (network.model_type == "i2v" and not picture):
            script += [(tokens,)]  # with no picture features, the text is read in their place too
        if block in getattr(network, "vace_layers_mapping", ()):
            script += [(None, tokens, tokens), (tokens,)]
    return script


def hunyuan(network, prompts, references=0):
    text = each([("text", prompt) for prompt in range(prompts)], TEXT)
    labels = text + [REFERENCE] * references + each(VIDEO, 4)
    tokens = Sequence(labels, masked.flux_rope(256), -1)
    return [None] * 2 * prompts + [(block, tokens, tokens) for block in range(4)]


def ltx(network, prompts, guides=()):
    tokens = Sequence(each([*VIDEO, *guides], 4), masked.ltx_rope(3, middle=False), 0)
    return [entry for block in range(3) for entry in ((block, tokens, tokens), (tokens,))]


def ltx2(network, prompts, guides=()):
    video = Sequence(each([*VIDEO, *guides], 4), masked.ltx_rope(3, middle=False), 0)
    heard = replace(video, rope=masked.ltx_rope(1, middle=True), first_picture=None)
    sound = replace(heard, labels=[0, *each(VIDEO[1:], 8)])
    script = []
    for n in range(3):
        script += [(n, video, video), (video,), (n, sound, sound), (sound,)]
        script += [(n, video, sound), (n, sound, heard)]
    return script


def minimax(network, prompts):
    starts = [round(masked.minimax_frames(latent) * 40 / 24) for latent in range(LENGTH + 1)]
    sound = [latent for latent in VIDEO for _ in range(starts[latent], starts[latent + 1])]
    text = each([("text", prompt) for prompt in range(prompts)], TEXT)
    labels = text + each([0, LENGTH - 1], 4) + 2 * sound + each(VIDEO, 4)
    offsets = {("text", prompt): TEXT * (prompts - 1.0 - prompt) for prompt in range(prompts)}
    heard = range(len(text) + 8, len(labels) - 4 * LENGTH)
    delay = TEXT * (prompts - 1.0)
    tokens = Sequence(labels, masked.minimax_rope(network), -1, offsets, heard, delay)
    return [(block, tokens, tokens) for block in range(3)]


GUIDES = [*VIDEO, LENGTH - 1]
SCRIPTS = {
    **dict.fromkeys(("wan", "wan first-last", "wan 5b", "vace", "camera", "fun control"), wan),
    "wan i2v": partial(wan, picture=True),
    **dict.fromkeys(("vace reference", "animate"), partial(wan, references=4)),
    **dict.fromkeys(("scail", "scail-2"), partial(wan, references=4, pose=1)),
    **dict.fromkeys(("hunyuan", "hunyuan concat", "hunyuan 1.5", "hunyuan 1.5 i2v"), hunyuan),
    "hunyuan replace": hunyuan,
    "hunyuan custom": partial(hunyuan, references=4),
    "ltxv i2v": ltx,
    "ltxv guides": partial(ltx, guides=GUIDES),
    "ltx-2": ltx2,
    "ltx-2 guides": partial(ltx2, guides=GUIDES),
    "minimax": minimax,
}


def assert_same(result, expected, tolerance=1e-4):
    for one, other in zip(streams(result), streams(expected), strict=True):
        torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def one_step(model, scene, positive=None):
    own, negative, latent = made(scene, LENGTH)
    return sample(model, latent, positive or own, negative, steps=1, denoise=0.5)


def script_of(name, prompts=1):
    return SCRIPTS[name](deep(SCENES[name].model).model.diffusion_model, prompts)


def banded(name, preset="balanced"):
    """The patched model, and a list that gets what the stock model makes of each reference clip."""
    scene, clips = SCENES[name], []

    def read(executor, x, sigma, concat, text, control, options, **conds):
        if sigma[0] == READING_LEVEL:
            clips.append({"latents": len(conds["diffvf_pass"].view.latents)})
            plain = {key: value for key, value in conds.items() if key != "diffvf_pass"}
            override = {
                "optimized_attention_override": masked.recording(script_of(name), clips[-1])
            }
            executor.class_obj._apply_model(x, sigma, concat, text, control, override, **plain)
        return executor(x, sigma, concat, text, control, options, **conds)

    # The strength is the preset's, which would leave the reference out of video-to-video.
    model = run("DiffVFLocalGlobalFuse", model=deep(scene.model), strength=0.83, decay=0.0)
    model = windows(model, scene.frames(WINDOW), band_frames=BANDS[preset](scene))
    model = run("DiffVFTemporalExtendedSampler", model=model, max_noise=1.0)
    model.add_wrapper(WrappersMP.APPLY_MODEL, read)
    return model, clips


BANDS = {
    "balanced": lambda scene: scene.frames(WINDOW),
    "fast": lambda scene: 14 if scene.model == "minimax" else scene.frames(5),
}


def oracle(name, plan, clips, shares=({0: 1.0},) * LENGTH, wide=WINDOW):
    script = script_of(name, len({prompt for latent in shares for prompt in latent}))
    depth = 1 + max(entry[0] or 0 for entry in script if entry and len(entry) == 3)
    (call,) = plan.windows
    references = [
        (clip, hold.weights, [1 - latent.get(hold.clip.part, 0) for latent in shares])
        for clip, hold in zip(clips, call.holds, strict=True)
    ]
    limits = heads.LOOKS_BEYOND, heads.LOOKS_FAR
    rules = Rules(shares, WINDOW, wide, TEXT, 0.83, references, depth, limits)
    return masked.masked(deep(SCENES[name].model), script, rules)


@pytest.mark.parametrize("preset", BANDS)
@pytest.mark.parametrize("name", SCRIPTS)
def test_pieces_equal_one_masked_attention(name, preset, plans):
    scene, (model, clips) = SCENES[name], banded(name, preset)
    result, wide = one_step(model, scene), WINDOW if preset == "balanced" else 5
    assert_same(result, one_step(oracle(name, plans[0], clips, wide=wide), scene))
    for other in (deep(scene.model), windows(model, scene.frames(WINDOW), band_frames=0)):
        assert not torch.allclose(streams(result)[0], streams(one_step(other, scene))[0], atol=1e-2)


@pytest.mark.parametrize("name", ["wan", "hunyuan", "ltx-2", "minimax"])
@pytest.mark.parametrize("limits", [(0.0, 0.0), (0.0, 1.0), (1.0, 1.0), "between two heads"])
def test_each_kind_of_head_equals_it(name, limits, plans, monkeypatch):
    """Random heads are all alike, so the limits are moved to sort them."""
    if isinstance(limits, str):
        seen, sort = [], reference.sorted_heads
        with monkeypatch.context() as patch:
            patch.setattr(
                reference, "sorted_heads", lambda *given: seen.append(given[0]) or sort(*given)
            )
            one_step(banded(name)[0], SCENES[name])
        limits = (mean(seen[0]) - 1e-4, mean(seen[-1]) - 1e-4)
    monkeypatch.setattr(heads, "LOOKS_BEYOND", limits[0])
    monkeypatch.setattr(heads, "LOOKS_FAR", limits[1])
    scene, (model, clips) = SCENES[name], banded(name)
    assert_same(one_step(model, scene), one_step(oracle(name, plans[-1], clips), scene))


@pytest.mark.parametrize("name", [name for name in SCRIPTS if name != "hunyuan replace"])
def test_each_latent_reads_its_own_prompt_within_the_one_pass(name, plans, monkeypatch):
    """ComfyUI times a `replace` image by its row among the text, so more text would move it."""
    scene = SCENES[name]
    ((first, extras),) = made(scene, LENGTH)[0]
    if name == "minimax":
        first = first[..., :24]  # text of the network's own width skips its refiner
    texts, per_latent = [first, first.flip(2)], {"minimax": 3.4}.get(name, scene.ratio)
    edge = (masked.minimax_frames(6) if name == "minimax" else scene.frames(6)) / 16
    spans = [
        run(
            "DiffVFPromptSpan",
            conditioning=[[text, extras]],
            start_seconds=start,
            end_seconds=end,
            fps=16.0,
            fade_seconds=2 * per_latent / 16,
        )[0]
        for text, (start, end) in zip(texts, ((0, edge), (edge, 0)), strict=True)
    ]
    monkeypatch.setattr(heads, "LOOKS_FAR", 0.1)
    model, clips = banded(name)
    result = one_step(model, scene, spans)

    if "attention_mask" in extras:
        extras = {**extras, "attention_mask": extras["attention_mask"].repeat(1, 2)}
    if name.startswith("hunyuan"):
        refiner = deep(scene.model).model.diffusion_model.txt_in
        refine = refiner.forward

        def apart(text, *rest, **options):
            return torch.cat([refine(own, *rest, **options) for own in text.split(TEXT, 1)], 1)

        monkeypatch.setattr(refiner, "forward", apart)
    joined = [[torch.cat(texts, 1), extras]]
    assert_same(result, one_step(oracle(name, plans[0], clips, SHARES), scene, joined))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_band_that_covers_the_video_equals_the_stock_model(name, monkeypatch):
    scene = SCENES[name]
    monkeypatch.setattr(planning, "band_of", lambda *_: Band(LENGTH, LENGTH))
    monkeypatch.setattr(pieces, "PIECE_SHARE", 0.3)
    model = windows(deep(scene.model), scene.frames(WINDOW), band_frames=scene.frames(WINDOW))
    assert_same(one_step(model, scene), one_step(deep(scene.model), scene))


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_sizes_of_pieces_and_of_batches_change_nothing(name, monkeypatch):
    scene, results = SCENES[name], []
    monkeypatch.setattr(heads, "LOOKS_FAR", 0.1)
    for share, keys in ((100, 10**6), (0.01, 10**6), (0.4, 100), (100, 0)):
        monkeypatch.setattr(pieces, "PIECE_SHARE", share)
        monkeypatch.setattr(attention, "MOST_BATCHED_KEYS", keys)
        model = long_video(deep(scene.model), window_frames=scene.frames(WINDOW), loop=True)
        results.append(scene.sample(lambda _, model=model: model, 37))
    for result in results[1:]:
        assert_same(result, results[0])
