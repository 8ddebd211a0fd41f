"""Encoding a run's control video and keyframes, and taking what they added off its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from comfy.model_base import BaseModel
from torch import Tensor
from torch.nn import functional

from ..models.family import IMAGE_KEYS, NamedConds, all_conds
from ..models.keyframes import Given, Stage, fitted, way_of
from ..models.layout import Layout, pack
from ..timeline.control import Controlled, control_of
from ..timeline.hand_over import Start
from ..timeline.keyframes import Keyframes, Placed
from .prepare import rate_of


@dataclass(frozen=True)
class Staged:
    """A sampler's inputs with those in them. References and guides make the stream longer."""

    conds: NamedConds
    start: Start
    layout: Layout
    original: Layout

    def restored(self, tensor: Tensor) -> Tensor:
        if self.layout.shapes == self.original.shapes:
            return tensor
        video, *others = self.layout.unpack(tensor)
        first = self.layout.references - self.original.references
        return pack([video.narrow(2, first, self.original.shapes[0][2]), *others])


def with_control_video(
    model: BaseModel, layout: Layout, conds: NamedConds, start: Start, level: float, seed: int
) -> Staged:
    """As if the model's stock node had made the inputs. `level` is the first noise level."""
    control = control_of(all_conds(conds))
    if not control:
        return Staged(conds, start, layout, layout)
    encoded = control.encoded(model, layout, rate_of(all_conds(conds), start, layout))
    values = dict.fromkeys(conds, encoded.values) | {"negative": encoded.values | encoded.negative}
    conds = {
        name: [Controlled.removed(cond) | values[name] for cond in entries]
        for name, entries in conds.items()
    }
    if encoded.reference is None:
        return Staged(conds, start, layout, layout)
    start = _after_reference(model, encoded.reference, start, level, seed)
    return Staged(conds, start, replace(layout, shapes=(start.latent.shape,), references=1), layout)


def _after_reference(
    model: BaseModel, reference: Tensor, start: Start, level: float, seed: int
) -> Start:
    """No sampler hands the reference on, so each starts from the picture, at its noise level."""
    latent, noise, mask = start.latent, start.noise, start.mask
    picture = reference.to(latent).expand_as(latent[:, :, :1])
    # The sampler's own noise came from `seed`, and this must not repeat it.
    drawn = torch.randn(picture.shape, generator=torch.Generator().manual_seed(seed ^ 1))
    if start.continues:  # its noise is in its latent, which a flow model scales by 1 - level
        leftover = drawn.to(latent) * level / (1 - level)
        picture = model.process_latent_out(model.process_latent_in(picture) + leftover)
    elif not latent.any():  # ComfyUI leaves a latent as it is only while all of it is zero
        picture = torch.zeros_like(picture)
    return replace(
        start,
        latent=torch.cat([picture, latent], 2),
        noise=torch.cat([drawn.to(noise) * noise.any(), noise], 2),
        mask=None if mask is None else functional.pad(mask, (0, 0, 0, 0, 1, 0), value=1.0),
    )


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
