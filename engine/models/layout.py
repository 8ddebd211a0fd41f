"""Where the video lies in the sampled tensor, among references, guides and audio."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import comfy.utils
import torch
from comfy.nested_tensor import NestedTensor
from torch import Tensor

from ..paper.calls import Call
from ..plan.traits import Audio
from .family import Cond, Family, masked_in
from .others import UNET
from .view import View

MAX_FRAMES = 20_000
COMMON_RATES = (8, 10, 12, 15, 16, 20, 24, 25, 30, 48, 50, 60)
SOUND_ROUNDING = 2  # audio latents by which a track may miss the length that a rate gives
MOST_MISFIT_SECONDS = 1
# Sound at a window's edge may belong to no weighted latent, so none may count for nothing.
LEAST_SOUND_WEIGHT = 1e-4


def too_long(frames: int) -> str:
    return (
        f"The video has {frames} frames, and Diff-VF's limit is {MAX_FRAMES}. "
        "Make it in several parts."
    )


def streams_of(samples: Any) -> list[Tensor]:
    """A LATENT's samples or mask as a list: the video, then the audio if there is any."""
    return list(samples.unbind()) if samples.is_nested else [samples]


def joined(streams: Sequence[Tensor]) -> Any:
    return NestedTensor(streams) if len(streams) > 1 else streams[0]


def pack(streams: Sequence[Tensor]) -> Tensor:
    """As a sampler holds them. `Layout.unpack` is the inverse."""
    return streams[0] if len(streams) == 1 else comfy.utils.pack_latents(streams)[0]


def _guides_for(
    guided: Sequence[int], latents: Sequence[int], length: int, frames: int
) -> dict[int, int]:
    """The guides that a call needs, and how many frames each moves to reach its slot."""
    slot_of = {latent: slot for slot, latent in enumerate(latents)}
    return {
        guide: (slot_of.get(latent, latent) - latent) * frames
        for guide, latent in enumerate(guided)
        if latent in slot_of or not 0 <= latent < length  # one outside the video is a reference
    }


@dataclass(frozen=True)
class Layout:
    """The tensor holds one stream, or video and audio packed together.

    Along its time axis the first stream is `references`, then `length` latents, then the guides.
    """

    family: Family
    shapes: tuple[torch.Size, ...]
    references: int
    guided: tuple[int, ...]  # the latent that each guide shows
    conditioned_fps: float | None  # the rate that the model is told
    controlled: int = 0  # the latents that a control video leads
    repeats: int = 0  # the latents after a loop that only show its start again

    @classmethod
    def of(cls, family: Family, shapes: Sequence[torch.Size], conds: Sequence[Cond]) -> Self:
        """From the conds as the sampler received them, so that errors come before loading."""
        if len(shapes[0]) != (5 if family.axis else 4):
            raise ValueError(
                f"{family.name} needs a video latent, and this one has the shape "
                f"{list(shapes[0])}. Use the model's own empty-latent or image-to-video node."
            )
        tokens = math.prod(shapes[0][3:])
        guided = max((family.guided(cond, tokens) for cond in conds), key=len, default=())
        return cls(
            family,
            tuple(shapes),
            max(map(family.references, conds), default=0),
            tuple(guided),
            next((cond["frame_rate"] for cond in conds if cond.get("frame_rate")), None),
            max(map(family.controlled, conds), default=0),
        )

    def __post_init__(self) -> None:
        if self.family is UNET and self.length == 1:
            raise ValueError(
                "This is one image for a U-Net, not a video. Use a video model, or a U-Net with "
                "motion layers and one batch item per frame."
            )
        if self.length < 1:
            raise ValueError(
                f"The conditioning adds {self.references + len(self.guided)} reference or guide "
                f"latents, and the latent has {self.shapes[0][self.family.axis]} in all. Use the "
                "latent that the conditioning node put out."
            )
        if self.length > self.family.timebase.covering(MAX_FRAMES):
            raise ValueError(too_long(self.frames))

    @property
    def length(self) -> int:
        return self.shapes[0][self.family.axis] - self.references - self.repeats - len(self.guided)

    def looped(self) -> Self:
        """A loop is a whole number of the VAE's patterns, so what is left over repeats."""
        timebase = self.family.timebase
        return replace(self, repeats=timebase.remainder if self.length > timebase.grid else 0)

    def close_loop(self, tensor: Tensor) -> None:
        if self.repeats:
            periods = (self.length, self._sound_length)
            for stream, axis, period in zip(self.unpack(tensor), self.axes, periods, strict=False):
                rest = stream.shape[axis] - period
                stream.narrow(axis, period, rest).copy_(stream.narrow(axis, 0, rest))

    @property
    def audio(self) -> Audio | None:
        """None too if the model can make sound, but this latent has no stream for it."""
        return self.family.audio if len(self.shapes) > 1 else None

    @property
    def sound_seconds(self) -> float:
        assert self.audio
        return self.shapes[1][self.audio.axis] / self.audio.per_second

    @property
    def _sound_length(self) -> int:
        audio = self.family.audio
        assert audio
        if self.repeats:
            return round(audio.latents(self.frames, self.fps))
        return self.shapes[1][audio.axis]

    @property
    def frames(self) -> int:
        return self.family.timebase.frames(self.length)

    @cached_property
    def fps(self) -> float:
        """The conditioning's rate, or the one at which the sound fits, or the model's usual."""
        audio = self.audio
        if self.conditioned_fps or audio is None:
            return self.conditioned_fps or self.family.fps
        sound = self.shapes[1][audio.axis]
        misfits = {
            rate: abs(audio.latents(self.frames, rate) - sound)
            for rate in (self.family.fps, *COMMON_RATES)
        }
        best = min(misfits, key=misfits.__getitem__)
        return best if audio.sets_the_rate and misfits[best] < SOUND_ROUNDING else self.family.fps

    @property
    def axes(self) -> tuple[int, ...]:
        """Each stream's time axis."""
        return (self.family.axis, self.audio.axis) if self.audio else (self.family.axis,)

    def unpack(self, tensor: Tensor) -> list[Tensor]:
        return comfy.utils.unpack_latents(tensor, self.shapes)

    def video(self, tensor: Tensor) -> Tensor:
        """The video's latents as a [B, C, T, H, W] view of `tensor`, whatever the model's axes."""
        stream = self.unpack(tensor)[0]
        return self.as_video(stream).narrow(2, self.references, self.length)

    def as_video(self, stream: Tensor) -> Tensor:
        return stream if self.family.axis else stream.movedim(0, 1)[None]

    def view(self, call: Call) -> View:
        ratio = int(self.family.timebase.frames_per_latent)
        held = _guides_for(self.guided, call.latents, self.length, ratio)
        slots = (
            *range(self.references),
            *(self.references + latent for latent in call.latents),
            *(self.references + self.length + guide for guide in held),
        )
        slot_of = {latent: slot for slot, latent in enumerate(call.latents)}
        audio = self._sound_of(call.latents)
        return View(
            call,
            slots,
            held,
            guide_slots=tuple(slot_of.get(self.guided[guide]) for guide in held),
            guide_count=len(self.guided),
            audio=tuple(index for index, _ in audio),
            audio_slots=tuple(slot for _, slot in audio),
            size=self.shapes[0][-2:],
            length=self.length,
            timebase=self.family.timebase,
        )

    def weights(self, call: Call, view: View) -> list[list[float]]:
        """How much a window counts at each index of each stream, before normalising."""
        video = [1.0] * self.references + list(call.weights) + [1.0] * len(view.guides)
        audio = [call.weights[slot] + LEAST_SOUND_WEIGHT for slot in view.audio_slots]
        return [video, audio][: len(self.axes)]

    def _sound_of(self, latents: Sequence[int]) -> list[tuple[int, int]]:
        """For each audio latent of a call: its index in the whole track, and its video slot."""
        audio, timebase = self.audio, self.family.timebase
        if audio is None:
            return []
        if self.family.heard:
            return [
                (index, slot)
                for slot, latent in enumerate(latents)
                for index in self.family.heard(latent)
            ]
        total, per_frame = self._sound_length, audio.per_second / self.fps
        per_latent = per_frame * timebase.frames_per_latent
        natural = round(timebase.frames(len(latents)) * per_frame)
        to_next = math.ceil((len(latents) - 1) * per_latent)  # or rounding could leave a gap
        # The last window ends where the track does, and the others take the same length.
        count = max(natural, to_next, total - round((self.length - len(latents)) * per_latent))
        # At a high frame rate a first latent of one frame would round to no sound at all.
        ends = [max(round(timebase.frames(n + 1) * per_frame), 1) for n in range(len(latents))]
        slots = [min(bisect_right(ends, n), len(latents) - 1) for n in range(max(count, ends[-1]))]
        if self.length - 1 in latents:  # in the middle of a call, if that crosses a loop's join
            last = latents.index(self.length - 1)
            tail = total - round((self.length - 1 - last) * per_latent)
            slots[:tail] = [min(slot, last) for slot in slots[:tail]]
        shifts = [round((latent - slot) * per_latent) for slot, latent in enumerate(latents)]
        return [(min(max(n + shifts[slot], 0), total - 1), slot) for n, slot in enumerate(slots)]

    def require_windowable(self) -> None:
        family, timebase = self.family, self.family.timebase
        length = self.length + self.repeats
        if timebase.latents(timebase.frames(length)) != length:
            raise ValueError(
                f"{family.name} cannot be windowed at {self.frames} frames. The nearest shorter "
                f"length that it takes is {timebase.rounded_down(self.frames)}."
            )
        if len(self.shapes) > len(self.axes):
            raise ValueError(
                f"{family.name} packs {len(self.shapes)} streams into its latent, and Diff-VF "
                "does not know how they line up in time. Sample it without Diff-VF."
            )
        if self.audio and not family.heard:
            self._require_sound_to_fit()

    def _require_sound_to_fit(self) -> None:
        sound, video = self.sound_seconds, self.frames / self.fps
        if abs(sound - video) > MOST_MISFIT_SECONDS:
            raise ValueError(
                f"The audio lasts {sound:.1f} s and the video {video:.1f} s ({self.frames} frames "
                f"at {self.fps:g} fps). They may differ by {MOST_MISFIT_SECONDS} s at most: trim "
                "or pad the audio, or correct the frame rate."
            )

    def free(self, mask: Tensor | None) -> list[bool]:
        """Whether a noise mask leaves each latent, or its sound, anything to generate."""
        if mask is None:
            return [True] * self.length
        video, *audio = (
            stream.movedim(axis, 0).flatten(1).gt(0).any(1).tolist()
            for stream, axis in zip(self.unpack(mask), self.axes, strict=False)
        )
        free = video[self.references : self.references + self.length]
        for index, latent in self._sound_of(range(self.length)):
            free[latent] = free[latent] or audio[0][index]
        return free

    def given(self, conds: Sequence[Cond], mask: Tensor | None) -> set[int]:
        """The latents whose picture is supplied: by the conds, as guides, or under a mask."""
        slots = {slot for cond in conds for slot in self.family.given(cond)}
        if mask is not None:
            stream = self.as_video(self.unpack(mask)[0])
            slots.update(masked_in(stream))
        latents = {slot - self.references for slot in slots}.union(self.guided)
        return latents.intersection(range(self.length))
