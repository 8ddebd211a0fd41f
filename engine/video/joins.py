"""Putting the file's own frames in place of decoded ones, without a step where the two meet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor

from .picture import Picture
from .source import Source

FADE_FRAMES = 6
VAE_ERROR = 0.1  # a larger difference is of content, and carrying it over would leave a ghost


def new_frames(images: Iterable[Tensor], picture: Picture) -> Iterator[Any]:
    to_yuv = picture.converter(picture.pixel_format)
    for image in images:
        yield from to_yuv(picture.as_frame(image))


def at_the_files_rate(
    images: Iterable[Tensor], source: Source, cuts: Collection[int]
) -> Iterator[Tensor]:
    """From the model's rate. Each frame blends the two around it, unless a cut parts them."""
    frame = 0
    for n, (image, following) in enumerate(pairwise(images)):
        while (share := float(source.position(frame) - n)) < 1:
            yield image if n + 1 in cuts else image.lerp(following, share)
            frame += 1


def with_own_frames(
    images: Iterable[Tensor], source: Source, kept: Sequence[range], cuts: Collection[int]
) -> Iterator[Any]:
    """`images` as frames to encode. What the VAE changes at a join fades out on its new side."""
    picture, turns = source.picture, source.file.turns
    to_yuv, own_to_yuv = (picture.converter(picture.pixel_format, own) for own in ((), turns))
    own_to_rgb = picture.converter(picture.rgb_format, turns)
    is_kept = {frame for frames in kept for frame in frames}
    originals = source.file.frames()
    held: list[Tensor] = []  # the latest new frames, which a kept one may yet correct
    error, since_kept = None, 0
    for n, image in enumerate(images):
        original = next(originals)[0] if n < kept[-1].stop else None
        if n in cuts:
            error = None
        if n in is_kept:
            if held or n + 1 not in is_kept:
                (rgb,) = own_to_rgb(original)
                error, since_kept = _error(picture.as_image(rgb).to(image), image), 0
            for distance, earlier in enumerate(reversed(held) if n not in cuts else (), 1):
                _correct(earlier, error, distance)
        else:
            since_kept += 1
            held.append(_correct(image.clone(), error, since_kept))
        waiting = 0 if n in is_kept or n + 1 in cuts else FADE_FRAMES
        while len(held) > waiting:
            yield from to_yuv(picture.as_frame(held.pop(0)))
        if n in is_kept:
            yield from own_to_yuv(original)
    yield from new_frames(held, picture)


def _error(original: Tensor, decoded: Tensor) -> Tensor:
    difference = original - decoded
    tint = difference.mean((0, 1))
    return tint + (difference - tint).clamp(-VAE_ERROR, VAE_ERROR)


def _correct(image: Tensor, error: Tensor | None, distance: int) -> Tensor:
    if error is not None and distance <= FADE_FRAMES:
        image.add_(error, alpha=1 - distance / (FADE_FRAMES + 1))
    return image
