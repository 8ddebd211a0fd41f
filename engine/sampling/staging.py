"""Encoding a run's keyframes into its conds and its latent, and taking guides off its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import comfy.utils
import torch
from torch import Tensor
from torch.nn import functional

from ..editing.hand_over import Start
from ..editing.keyframes import Keyframes, Placed
from ..models.family import IMAGE_KEYS, Cond
from ..models.keyframes import Given, Stage, fitted, way_of
from ..models.layout import Layout

Conds = dict[str, list[Cond]]


@dataclass(frozen=True)
class Staged:
    """A sampler's inputs with the keyframes in them. Guides make the video's stream longer."""

    conds: Conds
    start: Start
    layout: Layout
    original: Layout

    def restored(self, tensor: Tensor) -> Tensor:
        if self.layout.shapes == self.original.shapes:
            return tensor
        video, *others = self.layout.unpack(tensor)
        return _packed([video[:, :, : self.original.shapes[0][2]], *others])


def staged(
    patcher: Any, layout: Layout, conds: Conds, start: Start, keyframes: Sequence[Placed]
) -> Staged:
    if not keyframes:
        return Staged(conds, start, layout, layout)
    every_cond = [cond for own in conds.values() for cond in own]
    with_pictures = next((cond for cond in every_cond if IMAGE_KEYS & cond.keys()), {})
    video, *sound = layout.unpack(start.latent)
    masks = [] if start.mask is None else layout.unpack(start.mask.to(video.device))
    vae = keyframes[0].keyframe.vae
    pictures = [
        Given(fitted(own.keyframe.image, own.keyframe.vae, video), own.frame, own.latent, own.opens)
        for own in keyframes
    ]
    before = Stage(
        patcher.model,
        vae,
        with_pictures,
        video,
        masks[0] if masks else None,
        layout.references,
        layout.length,
    )
    stage = way_of(layout.family.name).take(before, pictures)
    conds = {
        name: [Keyframes.removed(cond) | stage.values for cond in own]
        for name, own in conds.items()
    }
    shapes = (stage.video.shape, *layout.shapes[1:])
    every_cond = [cond for own in conds.values() for cond in own]
    longer = replace(Layout.of(layout.family, shapes, every_cond), repeats=layout.repeats)
    if stage.mask is not None:
        sound_masks = masks[1:] if masks else [torch.ones_like(own) for own in sound]
        noise, *sound_noise = layout.unpack(start.noise)
        noise = functional.pad(noise, (0, 0, 0, 0, 0, shapes[0][2] - video.shape[2]))
        start = replace(
            start,
            latent=_packed([stage.video, *sound]),
            mask=_packed([stage.mask, *sound_masks]).to(patcher.load_device),  # as ComfyUI has it
            noise=_packed([noise, *sound_noise]),
        )
    return Staged(conds, start, longer, layout)


def _packed(streams: Sequence[Tensor]) -> Tensor:
    return streams[0] if len(streams) == 1 else comfy.utils.pack_latents(streams)[0]
