"""A run's reference clips: made before the first step, or else taken over from an earlier run."""

from dataclasses import dataclass
from functools import partial

from torch import Tensor

from ..models.layout import pack
from ..models.levels import noise_level, sigma_at
from ..paper.calls import Call
from .clip_sampler import READING_LEVEL, ClipSampler
from .conds import applies_at
from .denoiser import Denoiser
from .events import Listener
from .executors.interface import Reference, Request, Work, indexed
from .executors.local import LocalExecutor
from .resume.replay import Replay

# They say when and where a prompt counts, and a reference is read under all of it.
PROMPT_LIMITS = {"timestep_start", "timestep_end", "default", "mask"}
NoisedClips = dict[str, Tensor]  # each as the model reads it, by its name


def name_of(clip: Call) -> str:
    return f"latents {clip.latents[0]}-{clip.latents[-1]}"


@dataclass(frozen=True)
class ReferenceMaker:
    sampler: ClipSampler
    denoiser: Denoiser
    executor: LocalExecutor
    latent: Tensor  # the sampler's, or else the video that it is to follow

    def fits(self, clips: NoisedClips) -> bool:
        """A latent may have been resized or trimmed since an earlier sampler made `clips`."""
        shapes = {name: tensor.shape for name, tensor in clips.items()}
        return shapes == {name: tensor.shape for name, tensor in self._cut(self.latent).items()}

    def make(self, listener: Listener, replay: Replay | None) -> NoisedClips:
        plan, finished = self.denoiser.plan, self.latent
        if steps := plan.reference_steps:
            model_sampling = self.sampler.guider.inner_model.model_sampling

            def predict(request: Request) -> list[Tensor]:
                level = noise_level(model_sampling, float(request.sigma[0]))
                step = min(steps, key=lambda each: abs(each.level - level))
                listener.referenced(step.index / len(steps))
                denoise = partial(self.denoiser, request, step, lambda position, done: None)
                return replay(request, step, denoise, lambda step: None) if replay else denoise()

            finished = self.sampler.finished(finished, [step.level for step in steps], predict)
        listener.referenced(1.0)
        noised = self._cut(self.sampler.to_read(finished).x)
        return {name: clip.to("cpu", copy=True).contiguous() for name, clip in noised.items()}

    def references(self, clips: NoisedClips) -> dict[Call, Reference]:
        guider, options = self.sampler.guider, self.sampler.extra["model_options"]
        sigma = sigma_at(guider.inner_model.model_sampling, READING_LEVEL)
        sigmas = self.latent.new_full([len(self.latent)], sigma)
        found = {}
        for clip in self.denoiser.plan.references:
            work = Work(self.denoiser.views[clip])
            conds = self.executor.conds(
                indexed([guider.conds["positive"]]), work, self.executor.streams(self.latent, work)
            )
            assert conds[0]
            prompt = next((cond for cond in conds[0] if applies_at(cond, sigma)), conds[0][0])
            cond = {key: value for key, value in prompt.items() if key not in PROMPT_LIMITS}
            found[clip] = Reference(work.view, clips[name_of(clip)], sigmas, cond, options)
        return found

    def _cut(self, x: Tensor) -> NoisedClips:
        views = self.denoiser.views
        return {
            name_of(clip): pack(self.executor.streams(x, Work(views[clip])))
            for clip in self.denoiser.plan.references
        }
