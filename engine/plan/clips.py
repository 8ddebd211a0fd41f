"""Dilated clips for each shot, under each of its prompts."""

from collections.abc import Mapping, Sequence

from ..paper.calls import Call, normalised
from ..paper.dilated_clips import spread_clips, strided_clips
from ..paper.weighted_windows import Geometry
from .parts import Part, shots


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
