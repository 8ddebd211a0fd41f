"""Splitting a video into passes: calls of several windows' length, with attention in bands."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from ..paper.calls import Call, normalised
from ..paper.weighted_windows import Geometry
from .parts import Part, shares_by_latent, shots
from .references import Hold
from .windows import stretches

Mix = tuple[tuple[int, float], ...]  # the parts whose prompts a latent reads, and their shares


@dataclass(frozen=True)
class Pass(Call):
    """Consecutive latents of one shot, or those on both sides of a loop's join."""

    mixes: tuple[Mix, ...] = ()  # for each slot
    holds: tuple[Hold, ...] = ()


@dataclass(frozen=True)
class Limits:
    """In latents."""

    longest: int
    margin: int  # context on each side of what a pass generates, and half of an overlap


@dataclass(frozen=True)
class Splitter:
    geometry: Geometry
    limits: Limits
    parts: Sequence[Part]
    kept: frozenset[int]
    prompts_share_a_pass: bool
    opening_is_given: bool

    def passes(self) -> list[Pass]:
        """Weights sum to 1 on every latent that is not kept."""
        mixes = shares_by_latent(self.parts)
        found: list[Pass] = []
        if self.prompts_share_a_pass:
            for shot in shots(self.parts):
                found += self._cover(shot, dict.fromkeys(shot, 1.0), mixes.__getitem__)
        else:
            for index, part in enumerate(self.parts):
                found += self._cover(part.shot, part.shares(), partial(_only, index))
        return normalised(found)

    def _cover(
        self, shot: range, shares: dict[int, float], mix_at: Callable[[int], dict[int, float]]
    ) -> list[Pass]:
        """The passes that generate the latents in `shares`."""
        free = sorted(shares.keys() - self.kept)
        last = self.geometry.length - 1
        if last in shares and last in self.kept and self._redoes_the_join():
            free.append(last)  # it is not generated, but the pass that holds it reaches across
        if not free:
            return []
        return [
            self._pass(run, shot, shares, mix_at)
            for stretch in stretches(free, 2 * self.limits.margin)
            for run in self._runs(stretch, shot)
        ]

    def _redoes_the_join(self) -> bool:
        opening = self.parts[0].shot[self.geometry.head : self.limits.margin + 1]
        return self.geometry.loop and not self.kept.issuperset(opening)

    def _runs(self, wanted: range, shot: range) -> list[range]:
        """Overlapping runs of one length. On a loop, the last reaches past the video's end."""
        geometry, overlap = self.geometry, 2 * self.limits.margin
        start = max(wanted.start - self.limits.margin, shot.start)
        stop = min(wanted.stop + self.limits.margin, shot.stop)
        if geometry.loop and stop == geometry.length:
            stop += min(overlap, self.parts[0].shot.stop - geometry.head)
        if stop - start <= self.limits.longest:
            return [range(start, stop)]
        count = math.ceil((stop - start - overlap) / (self.limits.longest - overlap))
        size = math.ceil((stop - start - overlap) / count) + overlap
        starts = (start + (stop - start - size) * n // (count - 1) for n in range(count))
        return [range(first, first + size) for first in starts]

    def _pass(
        self,
        run: range,
        shot: range,
        shares: dict[int, float],
        mix_at: Callable[[int], dict[int, float]],
    ) -> Pass:
        geometry = self.geometry
        run = range(run.start - run.start % geometry.grid, run.stop)  # a slot's frames go by index
        # After a cut a shot's first latent is its own lead-in, as it is in a window.
        after_a_cut = 0 < run.start == shot.start and shot not in self._opened_shots
        lead_in = [run.start] if geometry.lead_in and after_a_cut else []
        latents = (*lead_in, *map(geometry.wrapped, run))
        weights = [self._weight(time, run, shot, shares) for time in run]
        return Pass(
            latents,
            (0.0,) * len(lead_in) + tuple(weights),
            part=min(mix_at(latents[0])),
            mixes=tuple(tuple(mix_at(latent).items()) for latent in latents),
        )

    def _weight(self, time: int, run: range, shot: range, shares: dict[int, float]) -> float:
        latent, length = self.geometry.wrapped(time), self.geometry.length
        # Past a loop's join, a pass does not see the given frame that the opening must follow.
        if latent in self.kept or (time >= length and self.opening_is_given):
            return 0.0
        # Past a loop's join, a pass under the last prompt alone only has a say in one latent.
        past_the_join = time >= length if self.prompts_share_a_pass else time == length
        share = shares.get(latent, 1.0 if past_the_join else 0.0)
        return share * self._ramp(time, run, shot)

    def _ramp(self, time: int, run: range, shot: range) -> float:
        """A latent counts for less toward a run's ends, where it has fewer neighbours."""
        if self.geometry.lead_in and time == run.start > shot.start:
            return 0.0
        return float(min(time - run.start + 1, run.stop - time))

    @cached_property
    def _opened_shots(self) -> set[range]:
        return {part.shot for part in self.parts if part.opened}


def _only(part: int, latent: int) -> dict[int, float]:
    return {part: 1.0}
