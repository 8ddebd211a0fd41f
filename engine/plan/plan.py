"""The plan of one run, and the step that it prescribes at each noise level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from ..paper import hybrid_noise, skip_residual
from ..paper.calls import Call
from ..paper.fusion import cosine
from ..paper.levels import LEVEL_ROUNDING
from ..paper.skip_residual import Pull
from ..paper.weighted_windows import Geometry
from . import clips
from .bands import Band
from .parts import Part, shots
from .settings import Clips, GuidanceMode, Settings, Shuffle
from .traits import Traits
from .windows import overlapping

LOOP_RELEASE = 0.4  # below this noise level, a loop's first latent is left to the model
MOTION_LEVELS = (0.75, 0.95)  # above, little shows through the noise; below, paths are set


class Tie(Enum):
    """Which end of a loop follows the other."""

    FIRST = "the first latent is held between its two neighbours on the ring"
    SECOND = "the first latent is the model's, and moves as fusing has moved the second"
    LAST = "the last latent is held at the first, which is given"


@dataclass(frozen=True)
class Job:
    """What the sampler was given, as far as the plan depends on it."""

    model: Traits
    flow: bool  # whether the model predicts a flow, as opposed to noise
    parts: Sequence[Part]
    levels: Sequence[float]  # t/T at the start of each step, and at the end of the last
    fps: float = 1.0
    kept: frozenset[int] = frozenset()  # the latents that a noise mask keeps whole
    redraws: bool = False  # video-to-video or inpainting
    inpaints: bool = False  # a mask keeps a part of most pictures
    has_latent_timesteps: bool = False  # kept latents can be given less noise than the rest
    source_is_enough: bool = True  # nothing but the guided video needs the model
    given: frozenset[int] = frozenset()  # the latents whose picture is supplied, kept or not
    prompts_share_a_pass: bool = True  # the spans' conds differ in nothing but their text
    keyframes: tuple[int, ...] = ()  # the frames that Keyframe nodes show
    padding: int = 0  # the frames at the end that only fill a latent, and are not saved
    saved_as: tuple[int, float] | None = None  # the frames and fps of a file that was resampled
    recut: bool = False  # the conds must go through our cutter, even for one window
    notes: tuple[str, ...] = ()
    remaining_levels: Sequence[float] = ()  # that a later sampler is likely to go on with
    later_stages: Sequence[float] | None = ()  # the sampler's calls within a step; None: unknown
    continues: bool = False  # an earlier sampler has begun the video, and made its references
    obstacle: str | None = None  # why attention cannot be in bands, on a model that has them

    @property
    def length(self) -> int:
        return self.parts[-1].latents.stop

    @property
    def saved(self) -> tuple[int, float]:
        """The video's frames and fps, as the user counts them."""
        return self.saved_as or (self.model.timebase.frames(self.length) - self.padding, self.fps)


@dataclass(frozen=True)
class Step:
    """The calls of one noise level, and how their answers are combined."""

    index: int
    level: float
    windows: Sequence[Call]  # none, if guidance would discard all that the model says
    clips: Sequence[Call]
    fusion: float  # c(t) of Eq. 9: the weight of the dilated clips, or of the reference
    pull: Pull
    tie: Tie | None
    band: Band | None = None  # if `windows` are passes

    @cached_property
    def calls(self) -> list[Call]:
        return [*self.windows, *self.clips]


@dataclass(frozen=True)
class Plan:
    job: Job
    settings: Settings  # with the preset expanded, and without parts that would do nothing
    geometry: Geometry
    windows: Sequence[Call]
    denser: Sequence[Call]  # the windows while motion is decided; often the same ones
    clips: Sequence[Call]  # the dilated calls
    levels: Sequence[float]  # the job's, unless guidance has moved them
    notes: Sequence[str]  # what the user would not expect
    band: Band | None = None  # if `windows` are passes
    references: Sequence[Call] = ()  # the clips that the passes attend to

    @property
    def parts(self) -> Sequence[Part]:
        return self.job.parts

    @property
    def splits(self) -> bool:
        """Whether the model is called on anything but the whole video with all its conds."""
        spanned = self.job.recut or any(part.spans for part in self.parts)
        return spanned or self.geometry.window < self.geometry.length or self.geometry.loop

    @property
    def every_call(self) -> list[Call]:
        return [*self.windows, *self.denser, *self.clips]

    @cached_property
    def free(self) -> set[int]:
        """The latents that are generated, as opposed to kept."""
        return {latent for call in self.windows for latent in call.counted}

    @cached_property
    def unfinished_references(self) -> list[Call]:
        """Those that have to be sampled, since they are not all kept or all source."""
        return [clip for clip in self.references if clip.counted]

    @cached_property
    def reference_steps(self) -> list[Step]:
        """Down to a clean clip, even if this sampler stops short of that."""
        clips = self.unfinished_references
        levels = [*self.job.levels, *self.job.remaining_levels][:-1] if clips else []
        return [
            Step(n, level, clips, [], 0.0, Pull(0.0, 0.0), None) for n, level in enumerate(levels)
        ]

    @cached_property
    def steps(self) -> list[Step]:
        return [self.step(level) for level in self.levels[:-1]]

    @cached_property
    def evaluations(self) -> list[Step]:
        """One for each prediction that the sampler asks for. `heun` asks for two a step."""
        found = list(self.steps)
        for index in range(len(self.steps)):
            for stage in self.job.later_stages or ():
                start, end = self.levels[index], self.levels[index + math.ceil(stage) :][:1]
                if any(end):  # the step to a clean video takes one
                    found.append(self.step(start + (end[0] - start) * min(stage, 1)))
        return found

    def step(self, level: float) -> Step:
        """A solver may call the model between two levels of the schedule, or a hair off one."""
        index = sum(start > level - LEVEL_ROUNDING for start in self.levels[1:-1])
        pull = self._pull(index, level)
        if self._source_stands_in(pull):
            return Step(index, level, [], [], 0.0, pull, None)
        windows = self.denser if MOTION_LEVELS[0] <= level < MOTION_LEVELS[1] else self.windows
        dilation, fuse = self.settings.dilation, self.settings.fuse
        tied = self._tie(level)
        if not (dilation and fuse and dilation.applies(level)):
            return Step(index, level, windows, [], 0.0, pull, tied, self.band)
        fusion = fuse.strength * cosine(level, fuse.decay)
        if self.band and self.references:
            band = replace(self.band, fusion=fusion)
            return Step(index, level, windows, [], fusion, pull, tied, band)
        if self.band:
            return Step(index, level, windows, [], 0.0, pull, tied, self.band)
        return Step(index, level, windows, self.clips, fusion if self.clips else 0.0, pull, tied)

    def _pull(self, index: int, level: float) -> Pull:
        guidance = self.settings.guidance
        if guidance is None:
            return Pull(0.0, 0.0)
        if guidance.mode is GuidanceMode.PAPER:
            return Pull(guidance.strength * cosine(level, guidance.decay), 0.0)
        return skip_residual.pull(self.levels[index], self.levels[index + 1], guidance.strength)

    def _source_stands_in(self, pull: Pull) -> bool:
        guidance = self.settings.guidance
        on_predictions = guidance is not None and guidance.mode is GuidanceMode.LAYOUT
        return on_predictions and self.job.source_is_enough and pull.whole >= 1

    def _tie(self, level: float) -> Tie | None:
        """A causal latent 0 is outside a loop's ring, and shows the same moment as the last one.

        The last steps are the model's, to make a proper latent of whichever was tied.
        """
        last_step = self.levels[-1] == 0 and level <= self.levels[-2]
        if not (self.geometry.loop and self.geometry.causal):
            return None
        if level < LOOP_RELEASE or last_step:
            return Tie.SECOND if self.band and self.job.given.isdisjoint((0, 1)) else None
        if 0 not in self.job.given:
            return Tie.FIRST
        return None if self.job.length - 1 in self.job.given else Tie.LAST

    def noise_mixture(self, window: int) -> hybrid_noise.Mixture:
        assert self.settings.noise
        if self.settings.noise.shuffle is Shuffle.PAPER:
            return hybrid_noise.rotated(shots(self.parts), window)
        geometry = replace(self.geometry, window=window)
        strided = bool(self.settings.dilation and self.settings.dilation.clips is Clips.PAPER)
        # Clips count even when they are not run, so that bypassing them leaves the noise as it is.
        dilated = [clip for shot in clips.dilated(geometry, self.parts, strided) for clip in shot]
        lead_in = 0 if strided else geometry.head
        calls = [clip.latents[lead_in:] for clip in dilated]
        windows = [*self.windows, *self.denser]
        if self.band or window != self.geometry.window:
            halfway = replace(geometry, overlap=window // 2, loop=False)
            windows = overlapping(halfway, self.parts)
        calls += [call.latents for call in dict.fromkeys(windows)]
        return hybrid_noise.spread(shots(self.parts), window, calls)
