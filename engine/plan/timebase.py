"""The one place where frames are converted to latents and back."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Timebase:
    """How a VAE groups frames: `pattern` repeats, after a one-frame latent if it is `causal`.

    Wan is Timebase((4,), causal=True): 81 frames are 21 latents.
    """

    pattern: tuple[int, ...] = (1,)
    causal: bool = False
    remainder: int = 0  # a valid length is this many latents past a whole number of patterns

    @classmethod
    def of_ratio(cls, frames: int) -> Self:
        """For a VAE that declares only its compression in time. Those that have any are causal."""
        return cls((frames,), causal=frames > 1)

    @property
    def head(self) -> int:
        """The latents before the pattern begins, of one frame each."""
        return 1 if self.causal else 0

    @property
    def grid(self) -> int:
        """Windows start at multiples of this, so that the model sees its usual pattern."""
        return len(self.pattern)

    @property
    def frames_per_latent(self) -> float:
        return sum(self.pattern) / self.grid

    def frames(self, latents: int) -> int:
        """The frames in the first `latents` latents, which is also where the next one starts."""
        head = self.head if latents > 0 else 0
        whole, part = divmod(latents - head, self.grid)
        return head + whole * sum(self.pattern) + sum(self.pattern[:part])

    def latents(self, frames: int) -> int:
        """The longest valid length that has at most `frames` frames."""
        shortest = self.remainder + self.head
        patterns = (frames - self.frames(shortest)) // sum(self.pattern)
        return max(0, shortest + patterns * self.grid)

    def covering(self, frames: int) -> int:
        """The shortest valid length that has at least `frames` frames."""
        return max(self.latents(frames + sum(self.pattern) - 1), self.remainder)

    def rounded_up(self, frames: int) -> int:
        """`frames`, raised to the next valid length."""
        return self.frames(self.covering(frames))

    def rounded_down(self, frames: int) -> int:
        return self.frames(self.latents(frames))

    def frames_of(self, latent: int) -> range:
        return range(self.frames(latent), self.frames(latent + 1))

    def within(self, frames: range) -> range:
        """The latents that hold nothing but `frames`."""
        first = self.latent_at(frames.start - 1) + 1 if frames.start else 0
        return range(first, self.latent_at(frames.stop))

    def whole_latents(self, frames: int) -> int:
        """How many latents fit into `frames`, somewhere in the middle of a video."""
        return int(frames / self.frames_per_latent)

    def latent_at(self, frame: float) -> int:
        return bisect_right(range(int(frame) + 1), frame, key=self.frames) - 1

    def nearest_boundary(self, frame: float) -> int:
        """How many latents lie mostly before `frame`."""
        latent = self.latent_at(frame)
        own = self.frames_of(latent)
        return latent + 1 if frame > (own.start + own.stop) / 2 else latent
