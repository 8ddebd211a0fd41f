"""The plan of one run: what happens at each noise level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core import guidance, noise, plan, schedules
from ..core.plan import Call, Geometry
from ..core.timeline import Part, shots
from .settings import (
    Clips,
    Fusion,
    GuidanceMode,
    Settings,
    Shuffle,
)

LOOP_RELEASE = 0.4  # below this noise level, a loop's first latent is left to the model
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
    notes: Sequence[str]  # what the user would not expect
    levels: Sequence[float]  # t/T at the start of each step, and at the end of the last
    context: Context = Context()

    @property
    def splits(self) -> bool:
        """Whether the model is called on anything but the whole video with all its conds."""
        spanned = any(part.spans for part in self.parts)
        return spanned or self.geometry.window < self.geometry.length or self.geometry.loop

    @property
    def every_call(self) -> list[Call]:
        return [*self.windows, *self.denser, *self.clips]

    @property
    def free(self) -> set[int]:
        """The latents that are generated, as opposed to kept."""
        return {latent for call in self.windows for latent in call.counted}

    @property
    def corrects(self) -> bool:
        """Whether clips correct the windows. c(t) then weighs the scene, and not the colours."""
        return self.settings.fuse is not None and self.settings.fuse.mode is Fusion.CORRECT

    def step(self, level: float) -> int:
        """A solver may call the model between two levels of the schedule, or a hair off one."""
        return sum(start > level - schedules.LEVEL_ROUNDING for start in self.levels[1:-1])

    def local(self, level: float) -> Sequence[Call]:
        """The windows at one noise level."""
        return self.denser if MOTION_LEVELS[0] <= level < MOTION_LEVELS[1] else self.windows

    def fusion(self, level: float) -> float:
        """c(t) of Eq. 9, or 0 outside the range of the dilated clips."""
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
        last_step = self.levels[-1] == 0 and level <= self.levels[-2]
        early = level >= LOOP_RELEASE and not last_step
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
