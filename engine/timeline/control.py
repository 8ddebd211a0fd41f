"""A control video. It waits in the conditioning until a sampler knows the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from comfy.model_base import BaseModel
from comfy.sd import VAE
from torch import Tensor

from ..models.controls.inputs import ControlInputs, Encoded, Options
from ..models.controls.table import STOCK_KEYS, Encoder, encoder_for
from ..models.family import Cond
from ..models.layout import Layout, joined, streams_of
from ..plan.errors import InputError, Origin
from ..video.clip import Clip
from ..video.decoding import RATE_ROUNDING
from ..video.history import History
from ..video.marks import Marked, note_on
from .marked_conds import Mark
from .short_inputs import SLACK


@dataclass(frozen=True, eq=False)
class Control:
    clips: Mapping[str, Clip]  # by the node's input
    vae: VAE
    options: Options
    origin: Origin

    def __post_init__(self) -> None:
        if self.options.reference_mask is not None and self.options.reference_image is None:
            raise ValueError("reference_mask needs its picture. Connect reference_image.")

    def encoded(self, model: BaseModel, layout: Layout, fps: float) -> Encoded:
        encoder = encoder_for(layout.family.name, model)
        self._require_inputs_taken(encoder)
        self._require_long_enough(layout, fps)
        _, channels, latents, rows, columns = layout.shapes[0]
        if self.vae.latent_channels != channels:
            raise InputError(
                f"Control Video's VAE makes {self.vae.latent_channels} channels, and the model "
                f"samples {channels}. Connect the VAE that goes with the model.",
                self.origin,
            )
        count, pixels = (
            layout.family.timebase.frames(latents),
            self.vae.spacial_compression_decode(),
        )
        videos = {name: partial(clip.images, fps, count) for name, clip in self.clips.items()}
        size = rows * pixels, columns * pixels
        return encoder.encode(ControlInputs(self.vae, self.options, latents, size, **videos))

    def _require_inputs_taken(self, encoder: Encoder) -> None:
        options = self.options
        given = {
            **{name: name != "video" for name in self.clips},
            "reference_mask": options.reference_mask is not None,
            "replacement": options.replacement,
            "strength": options.strength != 1,
        }
        for name, is_given in given.items():
            if is_given and name not in encoder.takes:
                raise InputError(
                    f"{encoder.name} takes no {name}. Disconnect it on Control Video, or set it "
                    "back to its default.",
                    Origin(name, self.origin.node),
                )

    def _require_long_enough(self, layout: Layout, fps: float) -> None:
        for name, clip in self.clips.items():
            if clip.seconds < layout.frames / fps - SLACK:
                fitting = layout.family.timebase.rounded_up(clip.frames_at(fps))
                raise InputError(
                    f"Control Video's {name} lasts {clip.seconds:.1f} s, and the latent "
                    f"{layout.frames / fps:.1f} s ({layout.frames} frames at {fps:g} fps). Set the "
                    f"latent's length to {fitting}, or supply a longer {name}.",
                    Origin(name, self.origin.node),
                )


class Controlled(Mark):
    key, subject = "diffvf_control", "This conditioning has a control video"


def with_control(conditioning: list[Any], control: Control, extras: Cond) -> list[Any]:
    for _, cond in conditioning:
        _require_only(control, cond)
    return [[text, Controlled.put(cond | extras, control)] for text, cond in conditioning]


def control_of(conds: Sequence[Cond]) -> Control | None:
    """It holds for the video, whichever prompt it was attached to."""
    control = next(filter(None, map(Controlled.read, conds)), None)
    if control:
        for cond in conds:
            _require_only(control, cond)
    return control


def _require_only(control: Control, cond: Cond) -> None:
    if Controlled.read(cond) not in (None, control):
        raise InputError("A video takes one Control Video. Remove the other.", control.origin)
    if STOCK_KEYS & cond.keys():
        raise InputError(
            "Control Video takes the place of the model's own conditioning node. Remove that "
            "node, and start from an empty latent.",
            control.origin,
        )


def at_rate(latent: dict[str, Any], fps: float) -> dict[str, Any]:
    """`latent`, to be sampled at `fps` unless that is 0."""
    if not fps:
        return latent
    video, *sound = streams_of(latent["samples"])
    history = note_on(video, History) or History()
    if history.fps and not math.isclose(history.fps, fps, abs_tol=RATE_ROUNDING):
        raise ValueError(
            f"fps is {fps:g}, and the latent is a video at {history.fps:g}. Set it to 0."
        )
    marked = Marked.of(video.as_subclass(Tensor), replace(history, fps=history.fps or fps))
    return {**latent, "samples": joined([marked, *sound])}
