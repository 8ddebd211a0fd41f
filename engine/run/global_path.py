"""The two ways in which dilated clips change the windows' prediction (Eq. 8)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ..paper import fusion
from ..paper.calls import Call
from ..paper.slices import add_at, along, take
from ..plan.plan import Plan

# Each dilated call, with its prediction for each cond list as [B, C, T, H, W].
Answers = Iterable[tuple[Call, Sequence[Tensor]]]

FAINTEST = 0.01  # a scene correction weaker than this is not worth a pass over the video
COLOUR_GAIN = 2  # so that the node's default strength of 0.5 matches the clip's colours exactly


class Blend:
    """Eq. 8 as printed: every latent is mixed with its own dilated prediction."""

    def __init__(self, plan: Plan, like: Tensor) -> None:
        self.weights = {call: along(call.weights, like, 2) for call in plan.clips}
        covered = {latent for call in plan.clips for latent in call.counted}
        weights = [1.0 if latent in covered else 0.0 for latent in range(plan.geometry.length)]
        self.covered = along(weights, like, 2)

    def __call__(self, videos: Sequence[Tensor], answers: Answers, weight: float) -> None:
        for video in videos:
            video.mul_(1 - weight * self.covered)
        for call, predictions in answers:
            for video, prediction in zip(videos, predictions, strict=True):
                add_at(video, prediction, weight * self.weights[call], call.latents, 2)


class Correct:
    """A few clips correct the scene and the colours of the whole video."""

    def __init__(self, plan: Plan, like: Tensor) -> None:
        self.plan = plan
        self.weights = {call: along(call.weights, like, 2) for call in plan.clips}
        self.free = plan.free
        answered = {latent for call in plan.clips for latent in call.counted}
        self.counted, self.kept = answered & self.free, answered - self.free

    def __call__(self, videos: Sequence[Tensor], answers: Answers, weight: float) -> None:
        # Each latent takes the clip's answer under its own prompt, as it does the windows'. What
        # the prompts ask to be different is then no error.
        by_shot: dict[range, dict[tuple[int, ...], Tensor]] = defaultdict(dict)
        for call, predictions in answers:
            clips = by_shot[self.plan.parts[call.part].shot]
            weighted = torch.stack(list(predictions)).mul_(self.weights[call])
            clips[call.latents] = weighted.add_(clips.get(call.latents, 0))
        for shot, clips in by_shot.items():
            for n, video in enumerate(videos):
                found = [
                    self._free_part(video, latents, each[n]) for latents, each in clips.items()
                ]
                if found := [(latents, clip) for latents, clip in found if len(latents) > 1]:
                    self._correct(video, found, shot, weight)

    def _free_part(
        self, video: Tensor, latents: Sequence[int], clip: Tensor
    ) -> tuple[list[int], Tensor]:
        """The clip without its kept latents, but with what it got wrong about them put right."""
        kept = [n for n, latent in enumerate(latents) if latent in self.kept]
        slots = [n for n, latent in enumerate(latents) if latent in self.counted]
        if kept and self.plan.job.kept_look_noisy:
            known = take(video, [latents[n] for n in kept], 2)
            clip = clip + (known - take(clip, kept, 2)).mean(2, keepdim=True)
        return [latents[n] for n in slots], take(clip, slots or [0], 2)

    def _correct(
        self, video: Tensor, clips: list[tuple[list[int], Tensor]], shot: range, weight: float
    ) -> None:
        plan, geometry = self.plan, self.plan.geometry
        assert plan.settings.fuse
        # Left to itself, a video has no right look: only the differences within it are errors.
        # A start image or a kept latent is right, and the clip knows it better than later windows.
        anchored = not self.free.issuperset(shot) or (plan.job.has_image and shot.start == 0)

        def relative(errors: Tensor, axis: int) -> Tensor:
            return errors if anchored else errors - errors.mean(axis, keepdim=True)

        own = video[:, :, shot.start : shot.stop]
        times = [latent - shot.start for latents, _ in clips for latent in latents]
        period = geometry.period if geometry.loop and len(shot) == geometry.length else None
        if weight > FAINTEST:
            scene = [relative(clip - take(video, latents, 2), 2) for latents, clip in clips]
            differences = torch.cat(scene, 2).mul_(weight)
            fusion.add_smoothed(own, differences, times, geometry.window, period)
        colours = [
            relative(fusion.recolouring(take(video, latents, 2), clip), 1)
            for latents, clip in clips
        ]
        changes = COLOUR_GAIN * plan.settings.fuse.strength * torch.cat(colours, 1)
        fusion.recolour(own, changes, times, period)
