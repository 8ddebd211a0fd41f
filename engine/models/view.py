"""Where one model call lies in the sampled tensor."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..method.timebase import Timebase


@dataclass(frozen=True, eq=False)
class View:
    """A call's latents, and the other slots that go with them."""

    latents: tuple[int, ...]  # counted from the video's start
    slots: tuple[int, ...]  # counted from the tensor's start: references, `latents`, then guides
    guides: Mapping[int, int]  # each guide in the call → the frames by which it moves
    guide_count: int  # in the whole tensor
    audio: tuple[int, ...]
    part: int
    length: int  # of the whole video
    timebase: Timebase

    @property
    def indices(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Where the call lies in each stream."""
        return self.slots, self.audio
