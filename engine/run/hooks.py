"""How Diff-VF attaches to a model, and the wrapper around each sampler that uses that model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from comfy.model_management import InterruptProcessingException
from comfy.model_patcher import create_model_options_clone
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from ..models.family import NamedConds, all_conds
from ..models.table import family_of
from ..plan.settings import Settings
from ..timeline.hand_over import Start, handed_on, received
from .events import Listener
from .executors.team import Team
from .hybrid_noise import with_hybrid_noise
from .other_patches import refuse_context_windows, refuse_hidden_timelines
from .prepare import (
    KEY,
    LISTENER,
    layout_of,
    levels_of,
    prepare,
)
from .resume.replay import Replay
from .run import Run
from .staging import Staged, staged, with_control_video
from .version import require_supported_host


def patched(model: Any, listener: Callable[..., Listener], **parts: Any) -> Any:
    """A clone of `model` whose Settings have `parts` replaced. Each run makes a `listener`."""
    require_supported_host()
    family_of(model.model)
    refuse_context_windows(model.model_options)
    clone = model.clone()
    clone.model_options[KEY] = replace(clone.model_options.get(KEY, Settings()), **parts)
    clone.model_options[LISTENER] = listener
    clone.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, KEY)
    clone.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, KEY, sample)
    return clone


def sample(
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    mask: Tensor | None,
    callback: Any,
    disable_pbar: bool = False,
    seed: int | None = None,
    *,
    latent_shapes: Sequence[torch.Size],
    **kwargs: Any,
) -> Tensor:
    """The OUTER_SAMPLE wrapper. Another wrapper may call it more than once."""
    guider = executor.class_obj
    refuse_context_windows(guider.model_options)
    if len(sigmas) < 2:  # no steps, as after a split at the very end
        given = (noise, latent, sampler, sigmas, mask, callback, disable_pbar, seed)
        return executor(*given, latent_shapes=latent_shapes, **kwargs)
    patcher, schedule = guider.model_patcher, sigmas.tolist()
    layout = layout_of(patcher, latent_shapes, all_conds(guider.conds))
    level = levels_of(patcher, schedule)[0]
    start = received(Start(noise, latent, mask), layout, level)
    inputs = with_control_video(patcher.model, layout, guider.conds, start, level, seed or 0)
    prepared = prepare(patcher, inputs.layout, inputs.conds, schedule, inputs.start, sampler)
    inputs = staged(patcher, inputs.layout, prepared.conds, inputs.start, prepared.keyframes)
    inputs = replace(inputs, original=layout)
    start, layout = inputs.start, inputs.layout
    listener = guider.model_options[LISTENER](guider.model_patcher)
    run = Run(prepared.plan, inputs, Team(guider), listener)
    if run.plan.settings.resume:
        run.replay = Replay(guider, run.plan, inputs, listener.workflow(), sigmas, seed)
        listener.recording(run.replay.store.folder)
        run.replay.require_room(run.plan, guider, sampler, start.latent)
    callback = _watching(run, inputs, callback)
    noise, sampler = with_hybrid_noise(run.plan, layout, start.noise, sampler)
    start = start.with_noise(noise)
    if run.guidance:
        sampler, sigmas = run.guidance.sampler(sampler), run.guidance.respaced(sigmas)

    def proceed(own: Start) -> Tensor:
        given = (own.noise, own.latent, sampler, sigmas, own.mask, callback, disable_pbar, seed)
        return executor(*given, latent_shapes=list(layout.shapes), **kwargs)

    masked = start.mask is not None and "denoise_mask_function" not in guider.model_options
    with _hooked(guider, run, inputs.conds):
        keeps = masked and (run.plan.splits or start.keeps_ranges)
        result = _keeping_clean(start, proceed) if keeps else proceed(start)
    if run.replay:
        run.listener.recorded()
    return handed_on(inputs.restored(result), start, inputs.original, run.plan, run.noised_clips)


def _watching(run: Run, inputs: Staged, callback: Any) -> Callable[..., None]:
    """An audition ends as a cancel does, so that nothing after the sampler runs."""
    resume = run.plan.settings.resume
    audition_steps = resume.audition_steps if resume else 0

    def stepped(step: int, x0: Tensor, x: Tensor, steps: int) -> None:
        run.listener.stepped(step, inputs.layout.video(x0))
        if callback:
            callback(step, inputs.restored(x0), inputs.restored(x), steps)
        if audition_steps and step + 1 >= min(audition_steps, steps):
            raise InterruptProcessingException

    return stepped


@contextmanager
def _hooked(guider: Any, run: Run, conds: NamedConds) -> Iterator[None]:
    """The run's other hooks go into a copy of the options, so that none outlives it."""
    original = guider.model_options, guider.conds
    options = {**create_model_options_clone(guider.model_options), "context_handler": run}
    if run.plan.splits:
        refuse_hidden_timelines(guider.model_patcher, options)
        add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, KEY, run.memory.reserve, options, True)
    add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, KEY, run.start, options, True)
    guider.model_options, guider.conds = options, _copied(conds)
    try:
        with run.team:
            working_memory = run.needs.device - guider.model_patcher.model_size()
            run.team.gather(run.plan, run.layout, working_memory)
            yield
    finally:
        guider.model_options, guider.conds = original


def _keeping_clean(start: Start, proceed: Callable[[Start], Tensor]) -> Tensor:
    """What a mask keeps goes from sampler to sampler clean, and returns bit for bit.

    ComfyUI would hand it on noisy, and the next sampler would keep that. So a later sampler noises
    it again, with the first one's noise if that came along.
    """
    assert start.mask is not None
    kept, noise = start.mask == 0, start.noise
    if not noise.any():
        drawn = start.history.noise
        if drawn is None or drawn.shape != noise.shape:
            drawn = torch.randn(noise.shape, generator=torch.Generator().manual_seed(0))
        noise = drawn.to(noise) * kept.to(noise.device)
    result = proceed(replace(start, noise=noise))
    return torch.where(kept.to(result.device), start.latent.to(result), result)


def _copied(conds: NamedConds) -> NamedConds:
    """ComfyUI goes on to process its conds in place."""
    return {name: [dict(cond) for cond in entries] for name, entries in conds.items()}
