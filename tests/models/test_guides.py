"""LTX guides reach the calls that hold their frames, at their place in each."""

from functools import partial

import pytest
import torch
from comfy.ldm.lightricks.model import LTXVModel
from support.encoders import footage
from support.running import dilated, spied, windows
from support.scenes import IMAGE, Scene, ltx, ltx2, made, streams

LENGTH, TOKENS = 13, 4
MASK = torch.rand(33, 8, 8, generator=torch.Generator().manual_seed(0))
# Each guide's inputs, and the latents that it shows.
GUIDES = {
    "still": ([{"image": IMAGE, "frame_idx": 44}], [6]),
    "ends": ([{"image": IMAGE, "frame_idx": 0}, {"image": IMAGE, "frame_idx": -1}], [0, 12]),
    "control video": ([{"image": footage(97), "frame_idx": 0}], range(13)),
    "mid-video clip": ([{"image": footage(25), "frame_idx": 41}], [6, 7, 8]),
    "masked": ([{"image": footage(33), "frame_idx": 0, "attention_mask": MASK}], range(5)),
    "short mask": ([{"image": footage(33), "frame_idx": 0, "attention_mask": MASK[:3]}], range(5)),
    "half size": (
        [{"image": footage(33), "iclora_parameters": {"reference_downscale_factor": 2}}],
        range(5),
    ),
}


def scene_of(name, model="ltxv"):
    video = partial(ltx, guides=GUIDES[name][0])
    return Scene(model, video if model == "ltxv" else partial(ltx2, video), 8)


def patch(model):
    return dilated(windows(model, 33))


def attention(entries):
    """The weight that the model gives each guide latent's tokens."""
    return [
        row
        for entry in entries
        if entry["pixel_mask"] is not None
        for row in LTXVModel._downsample_mask_to_latent(
            entry["pixel_mask"], *entry["latent_shape"]
        ).view(entry["latent_shape"][0], -1)
    ]


@pytest.mark.parametrize("model", ["ltxv", "ltxav"])
@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_lands_on_its_own_latent_in_every_call_that_holds_it(name, model):
    scene, shown = scene_of(name, model), list(GUIDES[name][1])
    (whole,) = scene.calls(latents=LENGTH)
    places = whole.conds["keyframe_idxs"][0].unflatten(1, (-1, TOKENS))
    weights = attention(whole.conds["guide_attention_entries"])
    for call in scene.calls(patch, LENGTH):
        latents, guides = call.slots[:5], [slot - LENGTH for slot in call.slots[5:]]
        assert guides == [n for n, latent in enumerate(shown) if latent in latents]
        assert torch.equal(
            call.conds["denoise_mask"], whole.conds["denoise_mask"][:, :, call.slots]
        )
        if not guides:
            assert not {"keyframe_idxs", "guide_attention_entries"} & call.conds.keys()
            continue
        own = call.conds["keyframe_idxs"][0].unflatten(1, (-1, TOKENS))
        assert torch.equal(own[1:], places[1:, guides])
        for n, guide in enumerate(guides):
            slot = latents.index(shown[guide])
            moved = places[0, guide, 0] + 8 * (slot - shown[guide])
            assert own[0, n].tolist() == [moved.tolist() if slot else [0, 1]] * TOKENS
        entries = call.conds["guide_attention_entries"]
        assert sum(entry["pre_filter_count"] for entry in entries) == len(guides) * TOKENS
        torch.testing.assert_close(attention(entries), [weights[g] for g in guides if weights])


@pytest.mark.parametrize("name", GUIDES)
def test_the_network_runs_and_the_guides_come_back_to_be_cropped(name):
    scene = scene_of(name)
    shared = scene.sample(patch, LENGTH)
    single = scene.sample(lambda model: spied(patch(model))[0], LENGTH)
    torch.testing.assert_close(shared, single, atol=1e-4, rtol=0)
    (given,) = streams(made(scene, LENGTH)[2]["samples"])
    torch.testing.assert_close(shared[:, :, LENGTH:, 0, 0], given[:, :, LENGTH:, 0, 0])


def test_a_guide_on_a_windows_first_latent_is_not_lost():
    calls = scene_of("still").calls(
        partial(windows, window_frames=41, overlap_frames=0, lead_in=False), 12
    )
    assert [call.slots for call in calls] == [list(range(6)), list(range(6, 13))]


def test_guides_without_their_latent_are_refused():
    def mismatched(frames, batch):
        return *ltx(frames, batch, GUIDES["control video"][0])[:2], ltx(frames, batch)[2]

    with pytest.raises(ValueError, match=r"adds 13 reference or guide latents.*13 in all"):
        Scene("ltxv", mismatched, 8).calls(patch, LENGTH)
