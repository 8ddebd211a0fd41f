"""The global path: dilated clips that span the video (Eq. 6-7)."""

import math
from collections.abc import Sequence

from .calls import Call, normalised, prompted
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
    lead_in = shot[: geometry.causal]
    rest, size = shot[len(lead_in) :], geometry.window - len(lead_in)
    stretches = [rest[len(rest) * k // size : len(rest) * (k + 1) // size] for k in range(size)]
    count = math.ceil(len(rest) / size)
    weights = (float(shot.start == 0),) * len(lead_in) + (1.0,) * size
    return [
        Call((*lead_in, *(stretch[n * len(stretch) // count] for stretch in stretches)), weights)
        for n in range(count)
    ]


def dilated(geometry: Geometry, parts: Sequence[Part], strided: bool) -> list[list[Call]]:
    """The clips of each shot that is longer than a window."""
    clips = strided_clips if strided else spread_clips
    return [clips(geometry, shot) for shot in shots(parts) if len(shot) > geometry.window]


def under_each_prompt(clips: Sequence[Call], parts: Sequence[Part]) -> list[Call]:
    """The global path (Eq. 7): every clip under every prompt, counted where that prompt holds."""
    calls = [call for n, part in enumerate(parts) for call in prompted(clips, part.shares(), n)]
    return normalised(calls)


def a_few(clips: Sequence[Call], parts: Sequence[Part]) -> list[Call]:
    """Enough of a shot's clips for a correction.

    Each runs under every prompt of the shot, so more prompts get fewer clips.
    """
    prompts = sum(clips[0].latents[0] in part.shot for part in parts)
    count = max(1, round(len(clips) / CLIPS_PER_CORRECTION / prompts))
    return [clips[(2 * n + 1) * len(clips) // (2 * count)] for n in range(count)]
