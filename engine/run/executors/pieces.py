"""How many latents go through a block at once. That changes the memory, and not the video."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import comfy.model_management
import comfy.model_prefetch
from comfy.model_base import BaseModel
from torch import Tensor

from ...bands.order import PassOrder

PIECE_SHARE = 2 / 3  # of a window; smaller pieces save memory, but more keys are computed twice
PIECE_IN_CLIPS = 2  # with its keys, a piece needs the memory of this many clips of its length


class PieceSizes:
    def __init__(self) -> None:
        self.most = math.inf  # lowered for the rest of the run when memory has run out

    def size(self, model: BaseModel, x: Tensor, latents: int, window: int) -> int:
        """For a pass whose input `x` has that many `latents`."""
        free = model.current_patcher.get_free_memory(x.device)
        each = PIECE_IN_CLIPS * model.memory_required(x.shape) / latents
        return max(int(min(math.ceil(window * PIECE_SHARE), free / each, self.most)), 1)

    def within_memory[Result](self, run: Callable[[PassOrder], Result], order: PassOrder) -> Result:
        """`run(order)`, with smaller pieces each time that memory runs out."""
        while True:
            try:
                return run(order)
            except Exception as error:
                if order.piece == 1 or not comfy.model_management.is_oom(error):
                    raise
            # Outside the handler, whose traceback holds the pass's tensors.
            comfy.model_prefetch.cleanup_prefetch_queues()
            comfy.model_management.soft_empty_cache()
            self.most = order.piece // 2
            order = replace(order, piece=order.piece // 2)
            message = "Diff-VF: out of memory. Going on with %d latents at a time."
            logging.getLogger("Diff-VF").warning(message, order.piece)
