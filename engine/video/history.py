"""What a latent's tensor carries about its video, from one node to the next."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

from torch import Tensor

from .marks import note_on


@dataclass(frozen=True)
class History:
    """Times are in latents."""

    fps: float | None = None
    length: int = 0
    cuts: tuple[int, ...] = ()
    openings: tuple[int, ...] = ()  # the cuts after which the first latent is a single frame
    repeats: int = 0  # at the end of a loop, the latents that show its start again
    references: int = 0  # that the sampler had before the video
    guides: int = 0  # and after it
    padding: int = 0  # in frames: those that only fill a file's last latent
    saved_as: tuple[int, float] | None = None  # the frames and fps of a file that was resampled
    follows_control: bool = False  # whose rate is unknown, so `fps` is only the model's
    sound: Tensor | None = field(default=None, compare=False)  # in case a node separates the two
    # What a sampler that goes on from leftover noise cannot see about its job.
    redraws: bool = False
    ranges_served: bool = False
    noise: Tensor | None = field(default=None, compare=False)  # that kept latents were shown in
    noised_clips: dict[str, Tensor] = field(default_factory=dict, compare=False)  # its references

    def period(self, video: Tensor) -> int:
        return video.shape[2] - self.repeats

    def shots(self, length: int) -> list[range]:
        return [range(start, stop) for start, stop in pairwise((0, *self.cuts, length))]


def history_of(samples: Tensor, length: int) -> History:
    """If a node has cut or joined the video since, its times are no longer where they were."""
    history = note_on(samples, History) or History()
    if history.length == length:
        return history
    return replace(history, cuts=(), openings=(), repeats=0, padding=0, saved_as=None, sound=None)


def without_extras(video: Tensor) -> Tensor:
    """[B, C, T, H, W], less any references and guides that no node has trimmed off."""
    history = note_on(video, History) or History()
    if video.shape[2] == history.references + history.length + history.guides:
        return video.narrow(2, history.references, history.length)
    return video
