"""Progress and cancelling, a frame at a time."""

from collections.abc import Iterable, Iterator

import comfy.model_management
import comfy.utils


def with_progress[Item](frames: Iterable[Item], total: int) -> Iterator[Item]:
    bar = comfy.utils.ProgressBar(total)
    for frame in frames:
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield frame
        bar.update(1)
