"""Where one model call lies in the sampled tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..paper.calls import Call
from ..plan.timebase import Timebase


@dataclass(frozen=True, eq=False)
class View:
    """A call's latents, and the other slots that go with them."""

    call: Call
    slots: tuple[int, ...]  # counted from the tensor's start: references, `latents`, then guides
    guides: Mapping[int, int]  # each guide in the call → the frames by which it moves
    guide_slots: tuple[int | None, ...]  # which of the call's latents each of `guides` shows
    guide_count: int  # in the whole tensor
    audio: tuple[int, ...]
    audio_slots: tuple[int, ...]  # which of the call's latents each of `audio` goes with
    size: Sequence[int]  # of one latent
    length: int  # of the whole video
    timebase: Timebase

    @property
    def latents(self) -> tuple[int, ...]:
        """Counted from the video's start."""
        return self.call.latents

    @property
    def indices(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Where the call lies in each stream."""
        return self.slots, self.audio
