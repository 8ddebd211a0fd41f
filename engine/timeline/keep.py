"""Keeping time ranges of a latent, through ComfyUI's standard noise mask."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import comfy.utils
import torch
from torch import Tensor

from ..models.family import Family
from ..models.layout import MAX_FRAMES, Layout, joined, streams_of, too_long
from ..paper.slices import along, lengthened
from ..plan.timecodes import END, Time
from ..video import source as sources
from ..video.history import History, history_of
from ..video.marks import Marked, note_on
from ..video.timing import Timing

Ranges = Sequence[tuple[Time, Time]]


@dataclass(frozen=True, eq=False)
class Kept:
    """Each sequence has one item for each stream."""

    samples: Sequence[Tensor]  # as the node put them out
    own_masks: Sequence[Tensor]  # what the latent had before, such as an inpainting mask
    free: Sequence[Sequence[bool]]
    ranges: Ranges
    old_lengths: Sequence[int]  # before any extension
    fps: float
    fps_was_given: bool
    fps_is_the_files: bool


def keeping(
    latent: dict[str, Any], family: Family, ranges: Ranges, fps: float, frames: int
) -> dict[str, Any]:
    """`latent`, lengthened to `frames` unless that is 0, with all outside `ranges` free."""
    if frames > MAX_FRAMES:
        raise ValueError(too_long(frames))
    if not fps:
        latent = _at_the_models_rate(latent, family)
    streams = streams_of(latent["samples"])
    layout = Layout.of(family, [stream.shape for stream in streams], [])
    history = history_of(streams[0], layout.length)
    source = sources.source_of(latent, layout.length)
    fps_is_the_files = bool(source and not fps)
    if source:
        source, ranges = _kept_in_file(source, layout.as_video(streams[0]), ranges, fps, frames)
        fps = float(source.model_rate or fps or source.rate)
        frames = family.timebase.rounded_up(source.sampled_length)
    fps = fps or history.fps or 0.0
    rate = fps or layout.fps
    old_lengths = [own.shape[axis] for own, axis in zip(streams, layout.axes, strict=True)]
    lengths = _extended(layout, old_lengths, frames, rate) if frames else old_lengths
    free = free_times(ranges, family, old_lengths, lengths, rate, source.length if source else 0)
    history = History(fps or None, lengths[0], history.cuts, history.openings)
    if source:
        held = [n for n, is_free in enumerate(free[0]) if not is_free]
        latent = {**latent, sources.KEY: replace(source, held=held)}
        saved_as = (source.length, float(source.timing.rate)) if source.model_rate else None
        history = replace(history, padding=source.padding, saved_as=saved_as)
    # New latents start as the last one, which only matters below full denoise.
    samples = list(map(lengthened, streams, lengths, layout.axes, strict=True))
    own_masks = _own_masks(latent, layout, samples)
    kept = Kept(samples, own_masks, free, ranges, old_lengths, rate, bool(fps), fps_is_the_files)
    masks: list[Tensor] = [
        Marked.of(own * along(flags, own, axis), kept)
        for own, flags, axis in zip(own_masks, free, layout.axes, strict=True)
    ]
    video = Marked.of(samples[0], history)
    return {**latent, "samples": joined([video, *samples[1:]]), "noise_mask": joined(masks)}


def _at_the_models_rate(latent: dict[str, Any], family: Family) -> dict[str, Any]:
    """A model moves things as far in each frame as they move at the rate that it was trained on."""
    video = streams_of(latent["samples"])[0]
    source = sources.source_of(latent, video.shape[family.axis])
    has_one_rate = family.axis and family.trained_frames and not family.takes_any_rate
    if not (source and has_one_rate) or sources.same_speed(source.rate, family.fps):
        return latent
    if source.kept is not None or not torch.equal(video, source.latents):
        raise ValueError(
            f"The video has {float(source.rate):g} fps and {family.name} makes {family.fps:g}, so "
            "new frames would move at another speed. Put Extend or Redo straight after Encode "
            f"Long Video, where it resamples the file, or set fps to {float(source.rate):g}."
        )
    source, samples = source.at(family.fps)
    return {**latent, "samples": samples, sources.KEY: source}


def resampling_note(history: History, fps: float) -> Iterator[str]:
    """`fps` is the rate at which the timeline is counted."""
    if not history.saved_as:
        return
    if fps != history.fps:
        raise ValueError(
            f"The prompts are timed at {fps:g} fps, and Extend or Redo has resampled the file to "
            f"the model's {history.fps:g}. Set their fps to 0."
        )
    frames, rate = history.saved_as
    yield f"Sampled at the model's {fps:g} fps, and saved as {frames} frames at {rate:g} fps."


def _own_masks(latent: dict[str, Any], layout: Layout, samples: Sequence[Tensor]) -> list[Tensor]:
    """The latent's masks at the length of `samples`, less any ranges that were kept before."""
    masks = [torch.ones_like(stream[:, :1]) for stream in samples]
    given = streams_of(latent["noise_mask"]) if "noise_mask" in latent else []
    for n, mask in enumerate(given):
        shape, axis = layout.shapes[n], layout.axes[n]
        fitted = comfy.utils.reshape_mask(mask.as_subclass(Tensor), shape)
        old = fitted[:, :1].to(masks[n], copy=True)
        if earlier := note_on(mask, Kept):
            release(old, earlier, n, axis)
        masks[n].narrow(axis, 0, shape[axis]).copy_(old)
    return masks


def _kept_in_file(
    source: sources.Source, video: Tensor, ranges: Ranges, fps: float, frames: int
) -> tuple[sources.Source, Ranges]:
    """The user counts the file's frames, and the ranges that come back count the latent's."""
    if 0 < frames < source.length:
        raise ValueError(_too_short(frames, source.length))
    timing = source.timing if not fps else Timing.constant(fps)
    rate, length = float(timing.rate), max(frames, source.length)

    def in_frames(time: Time) -> Time:
        seconds = time.at(rate)
        if time.seconds and math.isfinite(seconds):
            return Time(timing.frame_at(seconds) / rate)
        return time

    ranges = [(in_frames(start), in_frames(end)) for start, end in ranges]
    kept = _kept_frames(ranges, source.length, rate)

    def in_the_latent(part: range) -> tuple[Time, Time]:
        """A last latent that is partly padding would stall an extension, so it is made again."""
        start, stop = math.ceil(source.position(part.start)), math.floor(source.position(part.stop))
        return Time(frames=start), END if part.stop == length else Time(frames=stop)

    return source.keeping(kept, length, video), list(map(in_the_latent, kept))


def _too_short(frames: int, existing: int) -> str:
    return (
        f"length_frames is {frames}, and the video already has {existing} frames. Raise it, or "
        "set it to 0 for the same length."
    )


def _extended(layout: Layout, lengths: Sequence[int], frames: int, fps: float) -> list[int]:
    timebase, audio = layout.family.timebase, layout.family.audio
    length = timebase.latents(frames)
    if length < layout.length:
        raise ValueError(_too_short(frames, layout.frames))
    added_seconds = (timebase.frames(length) - layout.frames) / fps
    added_sound = round(added_seconds * audio.per_second) if audio else 0
    return [length, *(old + added_sound for old in lengths[1:])]


def free_times(
    ranges: Ranges,
    family: Family,
    old_lengths: Sequence[int],
    lengths: Sequence[int],
    fps: float,
    counted: int = 0,  # the length in the user's frames, if that is not the latent's
) -> list[list[bool]]:
    """For each stream and each of its times, whether it is to be generated."""
    timebase = family.timebase
    kept = _kept_latents(ranges, family, old_lengths[0], fps)
    if len(kept) == lengths[0]:
        raise ValueError(
            f"All {counted or timebase.frames(lengths[0])} frames are kept, so nothing would be "
            "generated. Raise length_frames to extend the video, or leave a gap in keep to redo a "
            "part."
        )
    video = [latent not in kept for latent in range(lengths[0])]
    if not family.audio or len(lengths) == 1:
        return [video]
    frames = (n * fps / family.audio.per_second for n in range(old_lengths[1]))
    sound = [video[min(timebase.latent_at(frame), old_lengths[0] - 1)] for frame in frames]
    return [video, sound + [True] * (lengths[1] - old_lengths[1])]


def _kept_frames(ranges: Ranges, total: int, fps: float) -> list[range]:
    if not ranges:
        raise ValueError(
            "keep is empty. Name what to keep, such as 0s-2s, or 0s-end for all of it."
        )
    spans = sorted((start.at(fps), end.at(fps)) for start, end in ranges)
    merged: list[range] = []
    for start, end in spans:
        first, stop = round(start * fps), math.ceil(round(min(end * fps, total), 3))
        if first >= total:
            raise ValueError(
                f"A kept range starts at {start:g} s, but the video ends at {total / fps:.2f} s "
                f"({total} frames at {fps:g} fps). Correct the range or fps."
            )
        if merged and first <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, stop))
        else:
            merged.append(range(first, stop))
    return merged


def _kept_latents(ranges: Ranges, family: Family, length: int, fps: float) -> set[int]:
    """Those whose frames are all kept, so that every frame of a gap is made again."""
    timebase, kept = family.timebase, set[int]()
    for frames in _kept_frames(ranges, timebase.frames(length), fps):
        whole = timebase.within(frames)
        if not whole:
            raise ValueError(
                f"The kept range from {frames.start / fps:.2f} s to {frames.stop / fps:.2f} s "
                f"holds no whole latent ({timebase.frames_per_latent:g} frames), so it would be "
                "lost. Make it longer."
            )
        kept.update(whole)
    return kept


def release(mask: Tensor, kept: Kept, stream: int, axis: int) -> None:
    """Takes the kept ranges out of one stream's `mask`, and leaves the latent's own mask there."""
    if stream >= len(kept.free):
        return
    if mask.shape[axis] < len(kept.free[stream]):  # trimmed since, so no time is where it was
        mask.copy_(comfy.utils.reshape_mask(kept.own_masks[stream], mask.shape))
        return
    ours = mask.narrow(axis, 0, len(kept.free[stream]))
    own = comfy.utils.reshape_mask(kept.own_masks[stream], ours.shape).to(ours)
    ours.copy_(ours.where(along(kept.free[stream], ours, axis) > 0, own))
