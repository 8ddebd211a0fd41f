"""Keeping time ranges of a latent, through ComfyUI's standard noise mask."""

import math
from collections.abc import Sequence
from typing import Any

import comfy.utils
import torch
from comfy.nested_tensor import NestedTensor
from torch import Tensor

from ..method.slices import along
from ..models.family import Family
from ..models.layout import Layout, streams_of


def keeping(
    latent: dict[str, Any],
    family: Family,
    ranges: Sequence[tuple[float, float]],
    fps: float,
    frames: int,
) -> dict[str, Any]:
    """`latent`, lengthened to `frames` unless that is 0, with everything outside `ranges` free."""
    streams, timebase = streams_of(latent["samples"]), family.timebase
    layout = Layout.of(family, [stream.shape for stream in streams], [])
    length = timebase.latents(frames) if frames else layout.length
    if length < layout.length:
        raise ValueError(
            f"length_frames is {frames}, and the latent already has {layout.frames} frames. Raise "
            "it, or set it to 0 for the same length."
        )
    kept = _kept_latents(ranges, layout, fps)
    if len(kept) == length:
        raise ValueError(
            f"All {layout.frames} frames are kept, so nothing would be generated. Raise "
            "length_frames to extend the video, or leave a gap in keep to redo a part."
        )
    free = [[latent not in kept for latent in range(length)]]
    if family.audio and len(streams) > 1:
        per_frame, size = family.audio.per_second / fps, streams[1].shape[family.audio.axis]
        count = size + round((timebase.frames(length) - layout.frames) * per_frame)
        shown = (min(timebase.latent_at(n / per_frame), layout.length - 1) for n in range(size))
        free.append([free[0][latent] for latent in shown] + [True] * (count - size))
    old_masks = streams_of(latent["noise_mask"]) if "noise_mask" in latent else []
    samples, masks = [], []
    for n, (stream, flags, axis) in enumerate(zip(streams, free, layout.axes, strict=True)):
        # New latents start as the last one, which only matters below full denoise.
        times = torch.arange(len(flags)).clamp(max=stream.shape[axis] - 1).to(stream.device)
        samples.append(stream.index_select(axis, times))
        masks.append(along(flags, stream, axis).expand_as(samples[-1][:, :1]).clone())
        if n < len(old_masks):
            old = comfy.utils.reshape_mask(old_masks[n], stream.shape)[:, :1]
            masks[-1].narrow(axis, 0, stream.shape[axis]).mul_(old.to(stream.device))
    return {**latent, "samples": _joined(samples), "noise_mask": _joined(masks)}


def _kept_latents(ranges: Sequence[tuple[float, float]], layout: Layout, fps: float) -> set[int]:
    """Every latent that holds a kept frame."""
    if not ranges:
        raise ValueError(
            "keep is empty. Name what to keep, such as 0s-2s, or 0s-end for all of it."
        )
    kept: set[int] = set()
    for start, end in ranges:
        first = round(start * fps)
        if first >= layout.frames:
            raise ValueError(
                f"A kept range starts at {start:g} s, but the latent ends at "
                f"{layout.frames / fps:.2f} s ({layout.frames} frames at {fps:g} fps). Correct "
                "the range or fps."
            )
        last = max(first, math.ceil(round(min(end * fps, layout.frames), 3)) - 1)
        at = layout.family.timebase.latent_at
        kept.update(range(at(first), at(last) + 1))
    return kept


def _joined(streams: list[Tensor]) -> Any:
    return NestedTensor(streams) if len(streams) > 1 else streams[0]
