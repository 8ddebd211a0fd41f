"""Each family's own way of being given a frame, built as its stock node builds it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import comfy.utils
import torch
from comfy.model_base import BaseModel
from comfy_extras.nodes_lt import LTXVAddGuide
from torch import Tensor

from .family import CAUSAL_4, Cond, masked_in
from .minimax import FRAME
from .vaes.stream import Stream, within_memory
from .vaes.table import stream_for

GREY = 0.5
GREY_LATENTS = 21  # Wan has never seen more after a picture, so the last of them stands for all
WAN_I2V_CHANNELS = 36
(WAN_FRAMES,) = CAUSAL_4.pattern  # in a latent; Wan's mask has a channel for each
VACE_MASK_CHANNELS = 64  # one for each pixel of a latent's 8 × 8


@dataclass(frozen=True, eq=False)
class Given:
    image: Tensor  # [H, W, 3], at the video's size
    frame: int
    latent: int
    opens: bool  # a shot


@dataclass(frozen=True, eq=False)
class Stage:
    """What a sampler is about to get."""

    model: Any
    vae: Any
    cond: Cond  # any prompt's, for the pictures and controls that it already has
    video: Tensor  # with its references and guides
    mask: Tensor | None
    references: int
    length: int
    values: Cond = field(default_factory=dict)  # to set on every cond


@dataclass(frozen=True)
class Way:
    take: Callable[[Stage, Sequence[Given]], Stage]
    restarts: bool = False  # a picture at a cut is a clip's first latent, of one frame
    latent_ends: bool = False  # it is trained on first and last frames, which end their latents
    recut: bool = False  # ComfyUI's own conds cannot hold it, so even one window is cut by us


def _encoded(vae: Any, frames: Sequence[Tensor]) -> Tensor:
    height, width, _ = frames[0].shape

    def job(stream: Stream) -> Tensor:
        return torch.cat([own.float().cpu() for own in stream.encode(frames, (height, width))], 2)

    return within_memory(job, stream_for(vae))


def _still(vae: Any, given: Given) -> Tensor:
    """One latent: of a single frame if it opens a shot, and otherwise of a picture that holds."""
    frames = 1 if given.opens else stream_for(vae).timebase.frames(2)
    return _encoded(vae, [given.image] * frames)[:, :, -1:]


def _put_stills(vae: Any, pictures: Sequence[Given], video: Tensor, mask: Tensor) -> None:
    for given in pictures:
        video[:, :, given.latent] = _still(vae, given)[:, :, 0]
        mask[:, :, given.latent] = 0


def _among_grey(stage: Stage, pictures: Sequence[Given], grey: Tensor) -> Tensor:
    """A grey video with the pictures in it. Only a clip's length after each is encoded."""
    starts = sorted({0, *(given.latent for given in pictures if given.opens)})
    shown = {given.latent: given.image for given in pictures}
    shots = (range(*edges) for edges in pairwise([*starts, stage.length]))
    return torch.cat([_grey_shot(stage.vae, shot, shown, grey) for shot in shots], 2)


def _grey_shot(vae: Any, shot: range, shown: dict[int, Tensor], grey: Tensor) -> Tensor:
    frames, sources, since_change = [shown.get(shot.start, grey)], [0], 1
    for latent in shot[1:]:
        since_change = 1 if latent in shown else since_change + 1
        if since_change <= GREY_LATENTS:
            frames += [grey] * (WAN_FRAMES - 1) + [shown.get(latent, grey)]
        sources.append(CAUSAL_4.latents(len(frames)) - 1)
    return _encoded(vae, frames)[:, :, sources]


def _after_each(pictures: Sequence[Given], stage: Stage, taken: Sequence[int]) -> Iterator[int]:
    """The latents that `pictures` change, up to any that the stock node has `taken`."""
    for given in pictures:
        later = (latent for latent in taken if latent > given.latent)
        stop = min(given.latent + GREY_LATENTS, stage.length, *later)
        yield from range(given.latent, stop)


def _wan(stage: Stage, pictures: Sequence[Given]) -> Stage:
    """Channels beside the noise: a grey video with the pictures in it, and a mask by frame."""
    video = _among_grey(stage, pictures, torch.full_like(pictures[0].image, GREY))
    mask = torch.ones(1, WAN_FRAMES, *video.shape[2:])
    for given in pictures:
        mask[:, slice(None) if given.opens else -1, given.latent] = 0
    if (earlier := _stock_pictures(stage, video)) is not None:
        changed = list(_after_each(pictures, stage, masked_in(stage.cond["concat_mask"])))
        earlier[:, :, changed] = video[:, :, changed]
        video, mask = earlier, mask * stage.cond["concat_mask"].cpu()
    return replace(stage, values={"concat_latent_image": video, "concat_mask": mask})


def _stock_pictures(stage: Stage, like: Tensor) -> Tensor | None:
    """A copy of what an image-to-video node before the keyframes has made."""
    earlier = stage.cond.get("concat_latent_image")
    if earlier is not None and earlier.shape[1:] != like.shape[1:]:
        raise ValueError(
            f"The image-to-video node made a latent of {list(earlier.shape[2:])}, and the video's "
            f"is {list(like.shape[2:])}. Put a Keyframe at 0 s in its place."
        )
    return None if earlier is None else earlier.cpu().clone()


def _vace(stage: Stage, pictures: Sequence[Given]) -> Stage:
    """The pictures are the kept half of its control. Its mask is too coarse to show one frame."""
    grey, first = torch.full_like(pictures[0].image, GREY), stage.references
    kept = _among_grey(stage, pictures, grey)
    if "vace_frames" not in stage.cond:
        frames = torch.cat([kept, _among_grey(stage, [], grey)], 1)
        masks = [torch.ones(1, VACE_MASK_CHANNELS, *kept.shape[2:])]
        return replace(stage, values={"vace_frames": [frames], "vace_mask": masks})
    frames, *others = stage.cond["vace_frames"]
    if (stage.cond["vace_mask"][0][:, :, first:] < 1).any():
        raise ValueError(
            "Keyframes cannot join a VACE node that has control_masks. Put the pictures into its "
            "control video, or disconnect the masks."
        )
    frames = frames.clone()
    frames[:, : kept.shape[1], first:] = kept
    return replace(stage, values={"vace_frames": [frames, *others]})


def _hunyuan_1_5(stage: Stage, pictures: Sequence[Given]) -> Stage:
    """Channels beside the noise, which are zero but for the pictures."""
    video = torch.zeros(1, *stage.video.shape[1:])
    mask = torch.ones_like(video[:, :1])
    if (earlier := _stock_pictures(stage, video)) is not None:
        video, mask = earlier, mask * stage.cond["concat_mask"].cpu()
    _put_stills(stage.vae, pictures, video, mask)
    return replace(stage, values={"concat_latent_image": video, "concat_mask": mask})


def _in_place(stage: Stage, pictures: Sequence[Given]) -> Stage:
    """Clean latents in the video itself, under the noise mask."""
    # ComfyUI leaves a latent as it is only while all of it is zero.
    video = stage.video if stage.video.any() else stage.model.latent_format.process_out(stage.video)
    video = video.clone()
    mask = torch.ones_like(video) if stage.mask is None else stage.mask.clone()
    _put_stills(stage.vae, pictures, video, mask)
    return replace(stage, video=video, mask=mask)


def _ltx(stage: Stage, pictures: Sequence[Given]) -> Stage:
    """The first frame is put in place, and every other is a guide after the video."""
    stage = _in_place(stage, [given for given in pictures if given.frame == 0])
    assert stage.mask is not None
    keys = ("keyframe_idxs", "guide_attention_entries")
    conds = [[None, {key: stage.cond.get(key) for key in keys}]]
    latent = {"samples": stage.video[:1], "noise_mask": stage.mask[:1, :1].cpu()}
    for given in pictures:
        if given.frame:
            inputs = (stage.vae, latent, given.image[None], given.frame, 1.0)
            conds, _, latent = LTXVAddGuide.execute(conds, conds, *inputs).result
    added = latent["samples"][:, :, stage.video.shape[2] :]
    guides = added.expand(len(stage.video), *added.shape[1:])
    return replace(
        stage,
        video=torch.cat([stage.video, guides], 2),
        mask=torch.cat([stage.mask, torch.zeros_like(guides).to(stage.mask)], 2),
        values=conds[0][1] or {},
    )


def _minimax(stage: Stage, pictures: Sequence[Given]) -> Stage:
    """Tokens of their own, at their frame's time."""
    added = [
        {"resolved_frame_index": 0, FRAME: own.frame, "latent": stage.vae.encode(own.image[None])}
        for own in pictures
    ]
    earlier = stage.cond.get("minimax_keyframes") or ()
    return replace(stage, values={"minimax_keyframes": [*earlier, *added]})


# By the family's name.
WAYS = {
    "Wan": Way(_wan, restarts=True, latent_ends=True),
    "Wan VACE": Way(_vace, restarts=True, latent_ends=True),
    "Wan 2.2 5B": Way(_in_place, restarts=True, latent_ends=True),
    "HunyuanVideo 1.5": Way(_hunyuan_1_5, restarts=True, latent_ends=True),
    "LTX-Video": Way(_ltx),
    "LTX-2": Way(_ltx),
    "MiniMax H3": Way(_minimax, recut=True),
}


def way_of(name: str) -> Way:
    if name not in WAYS:
        raise ValueError(
            f"{name} takes no keyframes. Remove the Keyframe nodes, or use one of these models: "
            f"{', '.join(WAYS)}."
        )
    return WAYS[name]


def require_pictures_taken(name: str, model: BaseModel) -> None:
    """A model that is known only by its file's name does not tell its channels."""
    channels = model.model_config.unet_config.get("in_dim", WAN_I2V_CHANNELS)
    if way_of(name).take is _wan and channels != WAN_I2V_CHANNELS:
        raise ValueError(
            "This Wan model takes no pictures: it is for text or control videos. Load an "
            "image-to-video, first-last-frame, VACE or 5B model, or remove the Keyframe nodes."
        )


def fitted(image: Tensor, vae: Any, like: Tensor) -> Tensor:
    """At the size of the latent `like`, cropped to its shape as the stock nodes crop it."""
    if vae.latent_channels != like.shape[1]:
        raise ValueError(
            f"A Keyframe's VAE makes {vae.latent_channels} channels, and the model samples "
            f"{like.shape[1]}. Connect the VAE that goes with the model."
        )
    height, width = (side * vae.spacial_compression_decode() for side in like.shape[-2:])
    planes = comfy.utils.common_upscale(image.movedim(-1, 1), width, height, "bilinear", "center")
    return planes[0, :3].movedim(0, -1)
