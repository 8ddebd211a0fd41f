"""What a sampler's latent and mask mean, given that it may not be the first to get them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool3d

from ..models.layout import Layout
from ..paper.slices import along
from ..plan.plan import Plan
from ..video.history import History, history_of
from ..video.marks import Marked, note_on
from ..video.source import same_speed
from .keep import Kept, free_times, release

SOURCE_SHOWS = 0.98  # above this noise level, next to nothing is left of the latent
THUMBNAIL = 4  # coarse enough for a resized latent to look as it did
RESIZING_SLACK = 1.5  # resizing moves a free latent at most this many times as far as a kept one
ROUNDING = 1e-3


@dataclass(frozen=True)
class Start:
    """A sampler's inputs."""

    noise: Tensor
    latent: Tensor
    mask: Tensor | None
    keeps_ranges: bool = False
    ranges_served: bool = False  # the mask held kept ranges, but for an earlier job
    redraws: bool = False  # the latent is a video that shows through the noise, or around a mask
    inpaints: bool = False
    continues: bool = False  # from the noise that an earlier sampler has left
    fps: float | None = None  # as typed into Extend or Redo, or that of the latent's video
    history: History = field(default_factory=History)

    def with_noise(self, noise: Tensor) -> Start:
        """A sampler that adds none keeps an earlier one's on record."""
        history = replace(self.history, noise=noise) if noise.any() else self.history
        return replace(self, noise=noise, history=history)


def received(start: Start, layout: Layout, first_level: float) -> Start:
    job = history_of(start.latent, layout.length + layout.repeats)
    if start.noise.any():
        redraws = first_level < SOURCE_SHOWS and _is_a_video(start.latent, layout)
        job = replace(job, redraws=redraws, ranges_served=False, noised_clips={})
    start = replace(
        start,
        latent=start.latent.as_subclass(Tensor),
        ranges_served=job.ranges_served,
        fps=job.fps,
        history=job,
        continues=first_level < 1 and not start.noise.any(),
    )
    start = _with_kept_ranges(start, layout)
    inpaints = _inpaints(start.mask, layout)
    return replace(start, redraws=job.redraws or inpaints, inpaints=inpaints)


def handed_on(
    result: Tensor, start: Start, layout: Layout, plan: Plan, noised_clips: dict[str, Tensor]
) -> Tensor:
    def lasting(cuts: Iterable[int]) -> set[int]:
        return {cut for cut in cuts if start.redraws or cut in plan.job.kept}

    later = [part for part in plan.parts if part.shot.start]
    cuts = {part.shot.start for part in later} | lasting(start.history.cuts)
    openings = {part.shot.start for part in later if part.opened} | lasting(start.history.openings)
    history = History(
        plan.job.fps,
        layout.length + layout.repeats,
        tuple(sorted(cuts)),
        tuple(sorted(openings)),
        layout.repeats,
        layout.references,
        len(layout.guided),
        start.history.padding,
        start.history.saved_as,
        follows_control=start.history.follows_control
        or (bool(layout.controlled) and plan.job.fps == layout.family.fps),
        sound=layout.unpack(result)[1].clone() if layout.audio else None,
    )
    if plan.job.levels[-1] > 0:
        history = replace(
            history,
            redraws=start.redraws,
            ranges_served=start.ranges_served,
            noise=None if start.mask is None else start.history.noise,
            noised_clips=noised_clips,
        )
    return Marked.of(result, history)


def _is_a_video(latent: Tensor, layout: Layout) -> bool:
    """An empty latent with a start image in it is not. Empty is flat, but not always zero."""
    lowest, highest = rearrange(layout.video(latent), "b c t h w -> b c t (h w)").aminmax(dim=3)
    filled = (lowest < highest).any(1).any(0)
    return bool(2 * filled.sum() > len(filled))


def _inpaints(mask: Tensor | None, layout: Layout) -> bool:
    """Whether most latents that are generated keep a part of their picture."""
    if mask is None:
        return False
    lowest, highest = rearrange(layout.video(mask), "b c t h w -> t (b c h w)").aminmax(dim=1)
    return bool(2 * (lowest < highest).sum() > (highest > 0).sum())


def _with_kept_ranges(start: Start, layout: Layout) -> Start:
    marked = start.mask
    if not isinstance(marked, Marked) or not (kept := note_on(marked, Kept)):
        return start
    mask = marked.as_subclass(Tensor).clone(memory_format=torch.contiguous_format)
    start = replace(start, mask=mask, fps=kept.fps if kept.fps_was_given else start.fps)
    continues = not start.noise.any()
    if marked.served is None and continues:
        marked.served = start.ranges_served
    elif marked.served is None:
        marked.served = _already_sampled(start.latent, kept, layout)
    if marked.served:
        _release(mask, kept, layout)
        return replace(start, mask=None if mask.all() else mask, ranges_served=True)
    told = layout.conditioned_fps
    if kept.fps_is_the_files and told and not same_speed(told, kept.fps):
        raise ValueError(
            f"The file has {kept.fps:g} fps and the conditioning says {told:g}, so new frames "
            f"would move at another speed. Set the conditioning's frame_rate to {kept.fps:g}."
        )
    if not kept.fps_was_given and layout.conditioned_fps not in (None, kept.fps):
        _retime(mask, kept, layout)
    latent = _restored(start.latent, mask, kept, layout) if continues else start.latent
    return replace(start, latent=latent, keeps_ranges=True)


def _shared_part(stream: Tensor, original: Tensor, axis: int) -> Tensor | None:
    """What `stream` has in the place of `original`, if it is still the same size."""
    if stream.shape[axis] < original.shape[axis]:
        return None
    part = stream.narrow(axis, 0, original.shape[axis])
    return part if part.shape == original.shape else None


def _already_sampled(latent: Tensor, kept: Kept, layout: Layout) -> bool:
    """Then this sampler begins a new job, such as enhancing, and the ranges have served."""
    video, original = map(layout.as_video, (layout.unpack(latent)[0], kept.samples[0]))
    if video.shape[2] < original.shape[2]:
        return True
    now, before = _thumbnails(video[:, :, : original.shape[2]]), _thumbnails(original)
    moved = torch.cdist(now, before, p=1).amin((1, 2))  # any item of a batch may have been picked
    free = torch.tensor(kept.free[0])
    if video.shape[3:] == original.shape[3:]:
        return bool(moved[free].min() > ROUNDING)
    # Resizing moves kept and free latents alike, and sampling moves only the free ones.
    return bool(moved[free].median() > RESIZING_SLACK * moved[~free].max() + ROUNDING)


def _thumbnails(video: Tensor) -> Tensor:
    small = adaptive_avg_pool3d(video.cpu().float(), (video.shape[2], THUMBNAIL, THUMBNAIL))
    return rearrange(small, "b c t h w -> t b (c h w)")


def _release(mask: Tensor, kept: Kept, layout: Layout) -> None:
    for n, (stream, axis) in enumerate(zip(layout.unpack(mask), layout.axes, strict=False)):
        release(stream, kept, n, axis)


def _retime(mask: Tensor, kept: Kept, layout: Layout) -> None:
    """The node could not see the conditioning, which has turned out to name another frame rate."""
    _release(mask, kept, layout)
    lengths = list(map(len, kept.free))
    free = free_times(kept.ranges, layout.family, kept.old_lengths, lengths, layout.fps)
    for stream, flags, axis in zip(layout.unpack(mask), free, layout.axes, strict=False):
        stream.narrow(axis, 0, len(flags)).mul_(along(flags, stream, axis))


def _restored(latent: Tensor, mask: Tensor, kept: Kept, layout: Layout) -> Tensor:
    """A first sampler with no Diff-VF node hands the kept ranges on noisy."""
    latent = latent.clone(memory_format=torch.contiguous_format)
    streams, masks = layout.unpack(latent), layout.unpack(mask)
    for stream, own_mask, original, axis in zip(
        streams, masks, kept.samples, layout.axes, strict=False
    ):
        if (part := _shared_part(stream, original, axis)) is not None:
            fixed = own_mask.narrow(axis, 0, original.shape[axis]).to(part.device) == 0
            part.copy_(original.to(part).where(fixed, part))
    return latent
