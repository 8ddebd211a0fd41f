"""From sizes in frames, as the nodes take them, to sizes in latents."""

import math
from dataclasses import replace

from ..paper.weighted_windows import Geometry
from .bands import REPEATS, Band
from .passes import Limits
from .settings import HALF, TRAINED, Spacing, Weighting, Windows
from .traits import Traits

LONGEST_PASS = 240  # some models count time in bfloat16, which is exact only up to 256
KEYS_PER_QUERY = 7  # smaller groups follow their bands more closely, but gather keys more often
PIECE_SHARE = 2 / 3  # of a window; smaller pieces save memory, but more keys are computed twice
MARGINS_PER_WINDOW = 4


def window_latents(frames: int, model: Traits) -> int:
    if frames == TRAINED:
        if model.trained_frames is None:
            raise ValueError(_unknown_length(model))
        frames = model.trained_frames
    shortest = model.timebase.frames(model.timebase.remainder + max(2, model.timebase.grid))
    if frames < shortest:
        raise ValueError(
            f"window_frames is {frames}, and {model.name} needs at least {shortest}. "
            "Set it to 0 for the length that the model was trained on."
        )
    latents = model.timebase.latents(frames)
    return latents + -latents % model.window_multiple


def _unknown_length(model: Traits) -> str:
    if model.axis == 0:
        return (
            "This U-Net is not a video model, as far as Diff-VF can tell. If it has motion layers "
            "and takes frames in the batch, set window_frames to the length that they were "
            "trained on (16 for AnimateDiff)."
        )
    return (
        f"Diff-VF does not know how many frames {model.name} was trained on. Set window_frames "
        "to that length, on Long Video or on the Weighted Window Sampler."
    )


def require_overlap_below_window(windows: Windows, window_frames: int) -> None:
    if windows.overlap_frames >= window_frames:
        raise ValueError(
            f"overlap_frames is {windows.overlap_frames}, and it must be smaller than the window "
            f"of {window_frames} frames. Lower it, or set it to -1 for half of the window."
        )
    overlap = window_frames // 2 if windows.overlap_frames == HALF else windows.overlap_frames
    if overlap + windows.extra_overlap_frames >= window_frames:
        raise ValueError(
            f"extra_overlap_frames is {windows.extra_overlap_frames}, and with the overlap of "
            f"{overlap} it must be smaller than the window of {window_frames} frames. Lower it."
        )


def geometry_of(windows: Windows, model: Traits, length: int) -> Geometry:
    timebase = model.timebase
    window = window_latents(windows.frames, model)
    require_overlap_below_window(windows, windows.frames or timebase.frames(window))
    overlap = timebase.whole_latents(windows.overlap_frames)
    if windows.overlap_frames == HALF:
        overlap = window - window // 2
    longest = length - timebase.head if windows.loop else length
    if windows.loop and longest < 2:
        raise ValueError(
            f"{model.name} cannot loop {timebase.frames(length)} frames. Turn loop off."
        )
    if longest < window:
        window, overlap = longest, min(overlap, longest // 2)
    # Sound runs between latents as well, so windows that only touch would leave gaps in it.
    least_overlap = 1 if model.audio else 0
    overlap = max(min(overlap, window - timebase.grid), least_overlap)
    return Geometry(
        length,
        window,
        overlap,
        causal=timebase.causal,
        lead_in=timebase.causal and windows.lead_in and window > 1,
        even=windows.spacing is Spacing.EVEN,
        weighted=windows.weighting is Weighting.CENTRED,
        loop=windows.loop,
        grid=timebase.grid,
    )


def band_of(windows: Windows, geometry: Geometry, model: Traits) -> Band:
    """Without anchors, whose number changes from step to step."""
    window = geometry.window
    keys = min(model.timebase.whole_latents(windows.band_frames) + 1, window)
    if keys < min(2, window):
        raise ValueError(
            f"band_frames is {windows.band_frames}, and {model.name} needs at least "
            f"{model.timebase.frames(2)}. Raise it, or set it to 0 for overlapping windows."
        )
    group = max(round(keys / KEYS_PER_QUERY), 1)
    piece = math.ceil(window * PIECE_SHARE)
    return Band(window, keys, anchors=0, group=group, piece=piece, causal=geometry.causal)


def limits_of(band: Band, model: Traits) -> Limits:
    """For a `band` with as many anchors as any step has."""
    margin = math.ceil(band.window / MARGINS_PER_WINDOW)
    shared = math.ceil(band.anchors / REPEATS)
    longest = min(int(band.window * model.pass_windows), LONGEST_PASS)
    shortest = 3 * margin + shared  # a margin on each side, and as much again that is new
    return Limits(max(longest, shortest), margin, shared)


def for_passes(limits: Limits, count: int, geometry: Geometry) -> Limits:
    """Short enough to give `count` passes, but never shorter than a window and its anchors."""
    repeated = 2 * limits.margin + limits.shared
    longest = math.ceil((geometry.length - repeated) / count) + repeated
    shortest = geometry.window + limits.shared
    return replace(limits, longest=min(limits.longest, max(longest, shortest)))
