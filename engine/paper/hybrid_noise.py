"""Hybrid noise (Eq. 1-2): later latents reuse the first clip's noise, in another order."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Mixture:
    """Latent i mixes the noise drawn for `base[i]` with that drawn for `own[i]`."""

    base: tuple[int, ...]
    own: tuple[int, ...]

    def mix(self, noise: Tensor, fresh: float, out: Tensor) -> None:
        """Eq. 1 on [B, C, T, H, W], where `fresh` is w. `out` starts as a copy of `noise`."""
        for latent, (base, own) in enumerate(zip(self.base, self.own, strict=True)):
            if base != latent:
                mixed = torch.mul(noise[:, :, base], math.sqrt(1 - fresh), out=out[:, :, latent])
                mixed.add_(noise[:, :, own], alpha=math.sqrt(fresh))


def rotated(shots: Sequence[range], window: int) -> Mixture:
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
    return Mixture(tuple(base), tuple(own))


def spread(shots: Sequence[range], window: int, calls: Sequence[Sequence[int]]) -> Mixture:
    """Eq. 2's aim, at any length: none of `calls` should see one base frame twice."""
    shot_of = {latent: shot for shot in shots for latent in shot}
    inside: dict[range, list[list[int]]] = {shot: [] for shot in shots}
    for call in calls:
        for shot in {shot_of[latent] for latent in call if latent in shot_of}:
            inside[shot].append(_within(shot, call))
    base: list[int] = []
    for shot in shots:
        base += [shot[frame] for frame in base_frames(len(shot), window, inside[shot])]
    return Mixture(tuple(base), tuple(range(len(base))))


def _within(shot: range, latents: Sequence[int]) -> list[int]:
    """Counted from the shot's start."""
    return [latent - shot.start for latent in latents if latent in shot]


def base_frames(length: int, window: int, calls: Sequence[Sequence[int]]) -> list[int]:
    """For each latent, a frame in range(window). The first window keeps its own.

    A model takes two latents with the same noise for the same moment, so no call should hold a base
    frame twice. A greedy choice always manages that for windows, and mostly for dilated clips.
    """
    earliest = list(range(length))  # the first latent that shares a window with each
    clips: list[list[Counter[int]]] = [[] for _ in range(length)]  # the frames that each holds
    for call in filter(None, calls):
        consecutive = list(call) == list(range(call[0], call[-1] + 1))
        held: Counter[int] = Counter()
        for latent in call:
            if consecutive:
                earliest[latent] = min(earliest[latent], call[0])
            else:
                clips[latent].append(held)
    chance = random.Random(0)  # the order belongs to the plan; the seed only chooses the noise
    frames: list[int] = []
    for latent in range(length):
        free = sorted(set(range(window)).difference(frames[earliest[latent] :]))
        chance.shuffle(free)
        repeats = {frame: sum(held[frame] for held in clips[latent]) for frame in free}
        frames.append(latent if latent < window else min(free, key=repeats.__getitem__))
        for held in clips[latent]:
            held[frames[-1]] += 1
    return frames
