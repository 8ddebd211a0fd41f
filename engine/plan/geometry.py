"""From sizes in frames, as the nodes take them, to sizes in latents."""

import math

from ..paper.weighted_windows import Geometry
from .bands import Band
from .errors import InputError, Origin
from .passes import Limits
from .settings import HALF, TRAINED, Spacing, Weighting, Windows
from .traits import Traits

LONGEST_PASS = 240  # some models count time in bfloat16, which is exact only up to 256
MARGINS_PER_WINDOW = 4


def window_latents(frames: int, model: Traits) -> int:
    if frames == TRAINED:
        if model.trained_frames is None:
            raise InputError(_unknown_length(model), Origin("window_frames"))
        frames = model.trained_frames
    shortest = model.timebase.frames(model.timebase.remainder + max(2, model.timebase.grid))
    if frames < shortest:
        raise InputError(
            f"window_frames is {frames}, and {model.name} needs at least {shortest}. "
            "Set it to 0 for the length that the model was trained on.",
            Origin("window_frames", value=frames),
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
        raise InputError(
            f"overlap_frames is {windows.overlap_frames}, and it must be smaller than the window "
            f"of {window_frames} frames. Lower it, or set it to -1 for half of the window.",
            Origin("overlap_frames"),
        )
    overlap = window_frames // 2 if windows.overlap_frames == HALF else windows.overlap_frames
    if overlap + windows.extra_overlap_frames >= window_frames:
        raise InputError(
            f"extra_overlap_frames is {windows.extra_overlap_frames}, and with the overlap of "
            f"{overlap} it must be smaller than the window of {window_frames} frames. Lower it.",
            Origin("extra_overlap_frames"),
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
        raise InputError(
            f"{model.name} cannot loop {timebase.frames(length)} frames. Turn loop off.",
            Origin("loop", value=True),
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
    wide = min(model.timebase.whole_latents(windows.band_frames) + 1, geometry.window)
    if wide < min(2, geometry.window):
        raise InputError(
            f"band_frames is {windows.band_frames}, and {model.name} needs at least "
            f"{model.timebase.frames(2)}. Raise it, or set it to 0 for overlapping windows.",
            Origin("band_frames"),
        )
    return Band(geometry.window, wide)


def limits_of(geometry: Geometry, model: Traits, min_passes: int) -> Limits:
    """Passes are as long as the model allows, unless there would be fewer than `min_passes`."""
    window = geometry.window
    margin = math.ceil(window / MARGINS_PER_WINDOW)
    longest = min(int(window * model.pass_windows), LONGEST_PASS)
    if min_passes > 1:
        longest = min(longest, math.ceil((geometry.length - 2 * margin) / min_passes) + 2 * margin)
    return Limits(max(longest, window, 3 * margin), margin)
