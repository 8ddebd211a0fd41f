"""The global path: dilated clips that span the video (Eq. 6-7)."""

import math
from collections.abc import Mapping, Sequence

from .calls import Call, normalised
from .timeline import Part, shots
from .windows import Geometry

CLIPS_PER_CORRECTION = 5  # one clip in five leaves about two of its latents in every window


def strided_clips(geometry: Geometry, shot: range) -> list[Call]:
    """Eq. 6 as printed. Unless N divides the length, the clips differ in length."""
    count = math.ceil(len(shot) / geometry.window)
    return [Call(tuple(shot[n::count]), (1.0,) * len(shot[n::count])) for n in range(count)]


def spread_clips(geometry: Geometry, shot: range) -> list[Call]:
    """Eq. 6 with every clip one window long: clip n takes the n-th latent of each equal stretch.

    On a causal model each clip leads in with the shot's first latent, which also carries a start
    image to the whole video.
    """
    lead_in = shot[: geometry.head]
    rest, size = shot[len(lead_in) :], geometry.window - len(lead_in)
    stretches = [rest[len(rest) * k // size : len(rest) * (k + 1) // size] for k in range(size)]
    count = math.ceil(len(rest) / size)
    lead_in_weight = 1.0 if shot.start == 0 else 0.0
    weights = (lead_in_weight,) * len(lead_in) + (1.0,) * size
    return [
        Call((*lead_in, *(stretch[n * len(stretch) // count] for stretch in stretches)), weights)
        for n in range(count)
    ]


def dilated(geometry: Geometry, parts: Sequence[Part], strided: bool) -> list[list[Call]]:
    """The clips of each shot that is longer than a window."""
    clips = strided_clips if strided else spread_clips
    return [clips(geometry, shot) for shot in shots(parts) if len(shot) > geometry.window]


def under_each_prompt(clips: Sequence[Call], shares: Sequence[Mapping[int, float]]) -> list[Call]:
    """Eq. 7: every clip under every prompt, counted where `shares` says that the prompt holds."""
    calls = []
    for clip in normalised(clips):
        for part in sorted({part for latent in clip.counted for part in shares[latent]}):
            pairs = zip(clip.latents, clip.weights, strict=True)
            weights = tuple(weight * shares[latent].get(part, 0.0) for latent, weight in pairs)
            calls.append(Call(clip.latents, weights, part))
    return normalised(calls)


def a_few(clips: Sequence[Call], prompts: int) -> list[Call]:
    """Enough of a shot's clips for a correction. More `prompts` in the shot get fewer of them."""
    count = max(1, round(len(clips) / CLIPS_PER_CORRECTION / prompts))
    return [clips[(2 * n + 1) * len(clips) // (2 * count)] for n in range(count)]
