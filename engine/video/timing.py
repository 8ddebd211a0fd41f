"""When each frame is shown."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

NTSC = Fraction(1000, 1001)
NTSC_ROUNDING = 0.002  # in fps, as between 29.97 and 30000/1001
FINE_TICK = 0.1  # of a frame; within a coarser tick, an uneven rate would pass for rounding


@dataclass(frozen=True)
class Timing:
    """At an uneven rate, `edges` has each frame's start and the last one's end, in seconds."""

    rate: Fraction  # the mean one, which any further frames follow
    tick: Fraction  # the unit of the file's timestamps
    edges: tuple[Fraction, ...] = (Fraction(0),)

    @classmethod
    def constant(cls, fps: float | Fraction) -> Timing:
        """A typed 29.97 means 30000/1001."""
        rate, broadcast = Fraction(fps).limit_denominator(1001), round(fps) * NTSC
        if abs(rate - broadcast) < NTSC_ROUNDING:
            rate = broadcast
        return cls(rate, 1 / rate)

    @classmethod
    def of(
        cls, starts: Sequence[Fraction], end: Fraction, tick: Fraction, nominal: Fraction
    ) -> Timing:
        """From timestamps that begin at 0. A container rounds them to its `tick`."""
        rounding = tick if tick * nominal < FINE_TICK else 0
        even = all(abs(start - n / nominal) <= rounding for n, start in enumerate(starts))
        if even and end <= (len(starts) + 1) / nominal:
            return cls(nominal, 1 / nominal)
        edges = (*starts, end)
        if all(start < following for start, following in pairwise(edges)):
            return cls(len(starts) / end, tick, edges)
        return cls.constant(len(starts) / end)

    @property
    def is_even(self) -> bool:
        return len(self.edges) == 1

    def start_of(self, frame: int) -> Fraction:
        listed = min(frame, len(self.edges) - 1)
        return self.edges[listed] + (frame - listed) / self.rate

    def frame_at(self, seconds: float) -> float:
        frame = bisect_right(self.edges, seconds) - 1
        start = self.start_of(frame)
        return frame + float((seconds - start) / (self.start_of(frame + 1) - start))
