"""Hybrid noise (Eq. 1-2): later latents reuse the first clip's noise, in another order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from .shuffle import base_frames
from .slices import along, take


@dataclass(frozen=True)
class Recipe:
    """Latent i mixes the noise drawn for `base[i]` with that drawn for `own[i]`."""

    base: tuple[int, ...]
    own: tuple[int, ...]

    def mix(self, noise: Tensor, fresh: float) -> Tensor:
        """Eq. 1 on [B, C, T, H, W], where `fresh` is w. The variance stays 1; zeros stay zeros."""
        # In a shot's first clip both terms are the latent's own noise, which passes unchanged.
        ws = [0.0 if base == latent else fresh for latent, base in enumerate(self.base)]
        shared = take(noise, self.base, 2) * along([math.sqrt(1 - w) for w in ws], noise, 2)
        return shared.addcmul_(
            take(noise, self.own, 2), along([math.sqrt(w) for w in ws], noise, 2)
        )


def rotated(shots: Sequence[range], window: int) -> Recipe:
    """Eq. 2 as printed. A short last group rotates modulo its own length."""
    base, own = [], []
    for shot in shots:
        count = math.ceil(len(shot) / window)
        for n in range(count):
            clip = shot[n * window : (n + 1) * window]
            for a in range(0, len(clip), count):
                group = clip[a : a + count]
                own += [group[(b + n) % len(group)] for b in range(len(group))]
        base += [shot[(latent - shot.start) % window] for latent in own[shot.start :]]
    return Recipe(tuple(base), tuple(own))


def spread(shots: Sequence[range], window: int, calls: Sequence[Sequence[int]]) -> Recipe:
    """Eq. 2's aim, at any length: none of `calls` should see one base frame twice."""
    base = [
        shot[frame]
        for shot in shots
        for frame in base_frames(
            len(shot), window, [[i - shot.start for i in call if i in shot] for call in calls]
        )
    ]
    return Recipe(tuple(base), tuple(range(len(base))))
