"""Encoding a run's keyframes into its conds and its latent, and taking guides off its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..models.family import IMAGE_KEYS, NamedConds, all_conds
from ..models.keyframes import Given, Stage, fitted, way_of
from ..models.layout import Layout, pack
from ..timeline.hand_over import Start
from ..timeline.keyframes import Keyframes, Placed


@dataclass(frozen=True)
class Staged:
    """A sampler's inputs with the keyframes in them. Guides make the video's stream longer."""

    conds: NamedConds
    start: Start
    layout: Layout
    original: Layout

    def restored(self, tensor: Tensor) -> Tensor:
        if self.layout.shapes == self.original.shapes:
            return tensor
        video, *others = self.layout.unpack(tensor)
        return pack([video[:, :, : self.original.shapes[0][2]], *others])


def staged(
    patcher: Any, layout: Layout, conds: NamedConds, start: Start, keyframes: Sequence[Placed]
) -> Staged:
    if not keyframes:
        return Staged(conds, start, layout, layout)
    stage = _with_pictures(patcher.model, layout, conds, start, keyframes)
    conds = {
        name: [Keyframes.removed(cond) | stage.values for cond in own]
        for name, own in conds.items()
    }
    shapes = (stage.video.shape, *layout.shapes[1:])
    longer = replace(Layout.of(layout.family, shapes, all_conds(conds)), repeats=layout.repeats)
    if stage.mask is None:
        return Staged(conds, start, longer, layout)
    video, *sound = layout.unpack(start.latent)
    sound_masks = _masks(start, layout)[1:] or [torch.ones_like(own) for own in sound]
    noise, *sound_noise = layout.unpack(start.noise)
    guides = stage.video.shape[2] - video.shape[2]
    noise = functional.pad(noise, (0, 0, 0, 0, 0, guides))
    start = replace(
        start,
        latent=pack([stage.video, *sound]),
        mask=pack([stage.mask, *sound_masks]).to(patcher.load_device),  # as ComfyUI has it
        noise=pack([noise, *sound_noise]),
    )
    return Staged(conds, start, longer, layout)


def _with_pictures(
    model: Any, layout: Layout, conds: NamedConds, start: Start, keyframes: Sequence[Placed]
) -> Stage:
    cond = next((own for own in all_conds(conds) if IMAGE_KEYS & own.keys()), {})
    video, vae = layout.unpack(start.latent)[0], keyframes[0].keyframe.vae
    mask = next(iter(_masks(start, layout)), None)
    pictures = [
        Given(fitted(own.keyframe.image, own.keyframe.vae, video), own.frame, own.latent, own.opens)
        for own in keyframes
    ]
    before = Stage(model, vae, cond, video, mask, layout.references, layout.length)
    return way_of(layout.family.name).take(before, pictures)


def _masks(start: Start, layout: Layout) -> list[Tensor]:
    return [] if start.mask is None else layout.unpack(start.mask.to(start.latent.device))
