"""On each family, attention in pieces equals a plain masked attention over the whole video."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from support import masked
from support.masked import REFERENCE, Rules, Sequence, each
from support.models import deep
from support.running import long_video, sample
from support.scenes import SCENES, made, streams

from diffvf.engine.plan import bands, planning
from diffvf.engine.ui.report import Report
from lab.host import run

LENGTH, WINDOW, TEXT = 12, 7, 7
VIDEO = range(LENGTH)
# Two prompts, which fade into each other over latents 5 and 6.
SHARES = [{0: 1.0}] * 5 + [{0: 0.75, 1: 0.25}, {0: 0.25, 1: 0.75}] + [{1: 1.0}] * 5


def wan(network, prompts, references=0, pose=0, picture=False):
    labels = [REFERENCE] * references + each(VIDEO, 4) + each(VIDEO, pose)
    tokens, script = Sequence(labels, masked.flux_rope(10000)), []
    for block in range(len(network.blocks)):
        script += [(block, tokens, tokens), *[None] * picture, (tokens,)]
        if hasattr(network, "k_img") or (network.model_type == "i2v" and not picture):
            script += [(tokens,)]  # with no picture features, the text is read in their place too
        if block in getattr(network, "vace_layers_mapping", ()):
            script += [(block, tokens, tokens), (tokens,)]
    return script


def hunyuan(network, prompts, references=0):
    text = each([("text", prompt) for prompt in range(prompts)], TEXT)
    labels = text + [REFERENCE] * references + each(VIDEO, 4)
    tokens = Sequence(labels, masked.flux_rope(256))
    return [None] * 2 * prompts + [(block, tokens, tokens) for block in range(4)]


def ltx(network, prompts, guides=()):
    tokens = Sequence(each([*VIDEO, *guides], 4), masked.ltx_rope(3, middle=False))
    return [entry for block in range(3) for entry in ((block, tokens, tokens), (tokens,))]


def ltx2(network, prompts, guides=()):
    video = Sequence(each([*VIDEO, *guides], 4), masked.ltx_rope(3, middle=False))
    heard = replace(video, rope=masked.ltx_rope(1, middle=True))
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
    tokens = Sequence(labels, masked.minimax_rope(network), offsets)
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


@pytest.fixture
def plans(monkeypatch):
    found = []
    monkeypatch.setattr(Report, "planned", lambda self, plan, needs: found.append(plan))
    return found


def rules_of(plan, blocks, shares):
    ((call,), band) = plan.windows, plan.steps[0].band
    assert call.latents == tuple(VIDEO) and band.anchors > 1

    def groups(block):
        return [
            (list(group.queries), [(key.slot, key.distance) for key in group.keys], group.place)
            for group in bands.groups(call, band, block, blocks)
        ]

    return Rules(groups, shares, WINDOW, TEXT)


def assert_same(result, expected, tolerance=1e-4):
    for one, other in zip(streams(result), streams(expected), strict=True):
        torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def one_step(model, scene, positive=None):
    own, negative, latent = made(scene, LENGTH)
    return sample(model, latent, positive or own, negative, steps=1, denoise=0.5)


def banded(scene, **inputs):
    """With the sampler's own noise, as the unpatched model gets it."""
    model = run("DiffVFHybridNoiseInit", model=deep(scene.model), fresh_noise=1.0)
    return long_video(model, window_frames=scene.frames(WINDOW), **inputs)


def reference(name, plan, shares):
    model = deep(SCENES[name].model)
    prompts = len({prompt for own in shares for prompt in own})
    script = SCRIPTS[name](model.model.diffusion_model, prompts)
    blocks = 1 + max(entry[0] for entry in script if entry and len(entry) == 3)
    return masked.masked(model, script, rules_of(plan, blocks, shares))


@pytest.mark.parametrize("loop", [False, True], ids=["line", "loop"])
@pytest.mark.parametrize("name", SCRIPTS)
def test_pieces_equal_one_masked_attention(name, loop, plans):
    if loop and name == "minimax":
        pytest.skip("The reference has no ring for a loop that leaves latents over.")
    scene = SCENES[name]
    result = one_step(banded(scene, loop=loop), scene)
    assert_same(result, one_step(reference(name, plans[0], [{0: 1.0}] * LENGTH), scene))
    stock = one_step(deep(scene.model), scene)
    assert not torch.allclose(streams(result)[0], streams(stock)[0], atol=1e-2)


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
    result = one_step(banded(scene), scene, spans)

    if "attention_mask" in extras:
        extras = {**extras, "attention_mask": extras["attention_mask"].repeat(1, 2)}
    if name.startswith("hunyuan"):
        refiner = deep(scene.model).model.diffusion_model.txt_in
        refine = refiner.forward

        def apart(text, *rest, **options):
            return torch.cat([refine(own, *rest, **options) for own in text.split(TEXT, 1)], 1)

        monkeypatch.setattr(refiner, "forward", apart)
    joined = [[torch.cat(texts, 1), extras]]
    assert_same(result, one_step(reference(name, plans[0], SHARES), scene, joined))


def with_band(monkeypatch, **changes):
    band_of = planning.band_of
    monkeypatch.setattr(planning, "band_of", lambda *given: replace(band_of(*given), **changes))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_band_that_covers_the_video_equals_the_stock_model(name, monkeypatch, plans):
    scene = SCENES[name]
    with_band(monkeypatch, window=LENGTH, keys=LENGTH)
    assert_same(one_step(banded(scene), scene), one_step(deep(scene.model), scene))
    assert plans[0].band.piece < LENGTH


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_size_of_a_piece_changes_nothing(name, monkeypatch):
    scene, results = SCENES[name], []
    for piece in (1, 3, 100):
        with_band(monkeypatch, piece=piece)
        results.append(scene.sample(lambda _: banded(scene), 37, denoise=0.5))
    assert_same(results[0], results[2])
    assert_same(results[1], results[2])
