"""What encoding and decoding share: progress, cancelling, and tiles when memory runs out."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import comfy.model_management
import comfy.utils

from ..models.vaes.stream import Stream, Tiled

Item = TypeVar("Item")


def with_progress(frames: Iterable[Item], total: int) -> Iterator[Item]:
    bar = comfy.utils.ProgressBar(total)
    for frame in frames:
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield frame
        bar.update(1)


def within_memory(job: Callable[[Stream], Item], stream: Stream) -> Item:
    try:
        return job(stream)
    except Exception as error:
        comfy.model_management.raise_non_oom(error)
        if stream.timebase.grid > 1:  # such a VAE already works in tiles
            raise
    # Outside the handler, whose traceback holds the tensors.
    logging.getLogger("Diff-VF").warning("Diff-VF: the VAE ran out of memory, and will use tiles.")
    comfy.model_management.soft_empty_cache()
    return job(Tiled(stream.vae))
