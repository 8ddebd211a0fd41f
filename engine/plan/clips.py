"""Dilated clips for each shot, under each of its prompts."""

from collections.abc import Mapping, Sequence

from ..paper.calls import Call, normalised
from ..paper.dilated_clips import spread_clips, strided_clips
from ..paper.weighted_windows import Geometry
from .parts import Part, shots

CLIPS_PER_CORRECTION = 5  # one clip in five leaves about two of its latents in every window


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
