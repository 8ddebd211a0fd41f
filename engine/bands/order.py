"""What a pass is to do inside the network. It travels to the model as one of its conds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..models.tokens import Tokens
from ..models.view import View
from ..plan.bands import Band
from ..plan.references import Hold
from .reference import Reading
from .routes import Shares

COND = "diffvf_pass"


@dataclass(frozen=True)
class PassOrder:
    """ComfyUI batches two conds only if their orders are equal."""

    kind: type[Tokens]
    view: View
    band: Band
    prompts: Sequence[int] = ()  # the number of tokens in each
    shares: Sequence[Shares] = ()  # for each slot
    references: Sequence[tuple[Hold, Reading]] = field(default=(), compare=False)
    # Set if the pass is a reference clip, whose keys are to be put here.
    reading: Reading | None = field(default=None, compare=False)
    piece: int = field(default=1, compare=False)  # the slots that go through a block at once
    progress: Callable[[float], None] = field(default=lambda done: None, compare=False)
