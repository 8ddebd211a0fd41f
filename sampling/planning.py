"""From the nodes' settings to the plan of one run. It needs no model, so the chart uses it too."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..core import guidance, noise, plan, schedules
from ..core.plan import Call, Geometry
from ..core.timeline import Part, shots
from . import presets
from .families import Family
from .settings import (
    HALF,
    TRAINED,
    Clips,
    Fusion,
    GuidanceMode,
    Settings,
    Shuffle,
    Spacing,
    Weighting,
    Windows,
)

log = logging.getLogger("Diff-VF")
LOOP_RELEASE = 0.4
MOTION_LEVELS = (0.75, 0.95)  # above, little shows through the noise; below, paths are set


@dataclass(frozen=True)
class Context:
    """What the run's conds and latent add to the settings."""

    has_image: bool = False  # a picture in the conds fixes how some frames look
    kept_look_noisy: bool = False  # the model gets kept latents noised like the others
    source_is_enough: bool = True  # nothing but the guided video needs the model


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with the preset expanded, and without parts that would do nothing
    geometry: Geometry
    parts: Sequence[Part]
    windows: Sequence[Call]
    denser: Sequence[Call]  # the windows while motion is decided; often the same ones
    clips: Sequence[Call]  # the dilated calls
    notes: Sequence[str]  # what the user asked for and will not get
    levels: Sequence[float]  # t/T at the start of each step, and at the end of the last
    context: Context = Context()

    @property
    def splits(self) -> bool:
        """Whether the model is called on anything but the whole video with all its conds."""
        spanned = any(part.spans for part in self.parts)
        return spanned or self.geometry.window < self.geometry.length or self.geometry.loop

    def step(self, level: float) -> int:
        """A solver may call the model between two levels of the schedule, or a hair off one."""
        return sum(start > level - 6e-4 for start in self.levels[1:-1])

    def local(self, level: float) -> Sequence[Call]:
        """The windows at one noise level."""
        return self.denser if MOTION_LEVELS[0] <= level < MOTION_LEVELS[1] else self.windows

    def fusion(self, level: float) -> float:
        """c(t) of Eq. 9, or 0 where no dilated clips are run."""
        fuse = self.settings.fuse
        return (
            fuse.strength * schedules.cosine(level, fuse.decay)
            if fuse and self.dilated(level)
            else 0.0
        )

    def dilated(self, level: float) -> Sequence[Call]:
        """The dilated calls at one noise level."""
        dilation = self.settings.dilation
        return self.clips if dilation and dilation.applies(level) else []

    def ties_first_latent(self, level: float) -> bool:
        """A causal latent 0 is outside a loop's ring, so it is held between its two neighbours.

        The last steps are the model's, to make a proper first latent of it. A given first frame
        is never moved.
        """
        free = not self.context.has_image and any(0 in call.counted for call in self.windows[:1])
        early = level >= LOOP_RELEASE and level > self.levels[-2] * (self.levels[-1] == 0)
        return self.geometry.loop and self.geometry.causal and free and early

    def pull(self, level: float) -> guidance.Pull:
        """How far the step at `level` is drawn toward the source."""
        settings = self.settings.guidance
        if settings is None:
            return guidance.Pull(0.0, 0.0)
        if settings.mode is GuidanceMode.PAPER:
            return guidance.Pull(settings.strength * schedules.cosine(level, settings.decay), 0.0)
        step = self.step(level)
        return guidance.pull(self.levels[step], self.levels[step + 1], settings.strength)

    def skips(self, level: float) -> bool:
        """Whether guidance would discard all that the model says at `level`."""
        settings = self.settings.guidance
        on_predictions = settings is not None and settings.mode is GuidanceMode.LAYOUT
        return on_predictions and self.context.source_is_enough and self.pull(level).whole >= 1

    def calls(self, level: float) -> Sequence[Call]:
        """Every call of the step at `level`, unless it is extrapolated."""
        return [] if self.skips(level) else [*self.local(level), *self.dilated(level)]

    def noise_recipe(self, window: int) -> noise.Recipe:
        assert self.settings.noise
        if self.settings.noise.shuffle is Shuffle.PAPER:
            return noise.rotated(shots(self.parts), window)
        geometry = replace(self.geometry, window=window)
        strided = bool(self.settings.dilation and self.settings.dilation.clips is Clips.PAPER)
        # Clips count even when they are not run, so that bypassing them leaves the noise as it is.
        clips = [clip for shot in plan.dilated(geometry, self.parts, strided) for clip in shot]
        calls = [clip.latents[geometry.causal and not strided :] for clip in clips]
        if window == self.geometry.window:
            calls += [call.latents for call in dict.fromkeys([*self.windows, *self.denser])]
        return noise.spread(shots(self.parts), window, calls)


def window_latents(frames: int, family: Family) -> int:
    if frames == TRAINED:
        if family.trained_frames is None:
            raise ValueError(_unknown_length(family))
        frames = family.trained_frames
    shortest = family.timebase.frames(family.timebase.remainder + max(2, family.timebase.grid))
    if frames < shortest:
        raise ValueError(
            f"window_frames is {frames}, and {family.name} needs at least {shortest}. "
            "Set it to 0 for the length that the model was trained on."
        )
    latents = family.timebase.latents(frames)
    return latents + -latents % family.window_multiple


def _unknown_length(family: Family) -> str:
    if family.axis == 0:
        return (
            "This U-Net is not a video model, as far as Diff-VF can tell. If it has motion layers "
            "and takes frames in the batch, set window_frames to the length that they were "
            "trained on (16 for AnimateDiff)."
        )
    return (
        f"Diff-VF does not know how many frames {family.name} was trained on. Set window_frames "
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


def _geometry(windows: Windows, family: Family, length: int) -> Geometry:
    timebase = family.timebase
    window = window_latents(windows.frames, family)
    require_overlap_below_window(windows, windows.frames or timebase.frames(window))
    overlap = int(windows.overlap_frames / timebase.frames_per_latent)
    if windows.overlap_frames == HALF:
        overlap = window - window // 2
    longest = length - (windows.loop and timebase.causal)
    if windows.loop and (timebase.grid > 1 or longest < 2):
        raise ValueError(
            f"{family.name} cannot loop {timebase.frames(length)} frames. Turn loop off."
        )
    if longest < window:
        window, overlap = longest, min(overlap, longest // 2)
    # Sound runs between latents as well, so windows that only touch would leave gaps in it.
    overlap = max(min(overlap, window - timebase.grid), family.audio is not None)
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


def resolve(
    settings: Settings, family: Family, flow: bool, timed: bool
) -> tuple[Settings, list[str]]:
    """The settings that will apply, and a note on each that will not."""
    if settings.guidance and settings.guidance.strength == 0:
        settings = replace(settings, guidance=None)
    if long_video := settings.long_video:
        frames = settings.windows.frames if settings.windows else long_video.window_frames
        frames = family.timebase.frames(window_latents(frames, family))
        settings = presets.expand(settings, long_video, frames, flow, timed)
    notes = []
    if settings.fuse and not settings.dilation:
        notes.append("Local-Global Fuse does nothing without a Temporal Extended Sampler.")
    elif settings.dilation and not settings.fuse:
        notes.append("Temporal Extended Sampler does nothing without a Local-Global Fuse.")
    elif settings.dilation and not settings.windows:
        # The paper's ablation of its weighted windows: plain ones.
        settings = replace(settings, windows=Windows(weighting=Weighting.FLAT))
    if settings.dilation and settings.fuse and family.no_dilation:
        notes.append(f"{family.name} gets no dilated clips: {family.no_dilation}.")
    if notes:
        settings = replace(settings, dilation=None, fuse=None)
    return settings, notes


def make_plan(
    asked: Settings,
    family: Family,
    flow: bool,
    parts: Sequence[Part],
    levels: Sequence[float],
    kept: Collection[int] = (),
) -> Plan:
    settings, notes = resolve(asked, family, flow, timed=len(parts) > 1)
    if settings.guidance and settings.guidance.mode is GuidanceMode.LAYOUT:
        ending = guidance.respaced_ending(levels, settings.guidance.strength)
        levels = [*levels[: -1 - len(ending)], *ending, levels[-1]]
    length, grid = parts[-1].latents.stop, family.timebase.grid
    if grid > 1 and len(shots(parts)) > 1:
        raise ValueError(f"{family.name} cannot cut between shots. Turn cut off on every span.")
    geometry = Geometry(length, length, 0, family.timebase.causal)
    if settings.windows:
        geometry = _geometry(settings.windows, family, length)
    windows = denser = plan.windows(geometry, parts, kept)
    if settings.windows and settings.windows.extra_overlap_frames:
        extra = math.ceil(settings.windows.extra_overlap_frames / family.timebase.frames_per_latent)
        denser = plan.windows(geometry, parts, kept, extra)
    return Plan(
        settings, geometry, parts, windows, denser, _clips(settings, geometry, parts), notes, levels
    )


def _clips(settings: Settings, geometry: Geometry, parts: Sequence[Part]) -> list[Call]:
    if not (settings.dilation and settings.fuse and settings.fuse.strength):
        return []
    if geometry.loop and geometry.window == geometry.period:
        return []
    by_shot = plan.dilated(geometry, parts, settings.dilation.clips is Clips.PAPER)
    if settings.fuse.mode is Fusion.BLEND:
        return plan.under_each_prompt([clip for clips in by_shot for clip in clips], parts)
    # Each of these is weighted on its own, since they are never mixed with one another.
    chosen = [clip for clips in by_shot for clip in plan.a_few(clips, parts)]
    return [call for clip in chosen for call in plan.under_each_prompt([clip], parts)]
