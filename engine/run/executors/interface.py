"""What an executor is asked, and what it answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import comfy.model_management
from torch import Tensor

from ...models.family import Cond
from ...models.view import View
from ...plan.bands import Band
from ...timeline import spans
from ..other_patches import Options

Conds = list[list[Cond] | None]  # one list for each branch of CFG
Indexed = list[spans.Prompts | None]
Answer = list[list[Tensor]]  # for each branch, the x0 of each stream


@dataclass(frozen=True)
class Request:
    """What ComfyUI asks of the model at one noise level: an x0 for each branch."""

    calc_cond_batch: Callable[..., list[Tensor]]
    model: Any
    conds: Conds
    x: Tensor
    sigma: Tensor
    options: Options

    def __call__(self, conds: Conds, x: Tensor, sigma: Tensor, options: Options) -> list[Tensor]:
        comfy.model_management.throw_exception_if_processing_interrupted()
        return self.calc_cond_batch(self.model, conds, x, sigma, options)

    @cached_property
    def prompts(self) -> Indexed:
        return indexed(self.conds)

    @property
    def branches(self) -> list[int]:
        """Those that are wanted. At CFG 1 the negative is not."""
        return [n for n, conds in enumerate(self.conds) if conds is not None]


@dataclass(frozen=True, eq=False)
class Reference:
    """All that a device needs in order to read one reference clip."""

    view: View
    x: Tensor
    sigma: Tensor
    cond: Cond  # the positive prompt, cut to the clip
    options: Options


@dataclass(frozen=True)
class Work:
    """One call of one step."""

    view: View
    band: Band | None = None
    references: Sequence[Reference] = ()  # one for each of a pass's holds
    noise_shares: Sequence[float] = ()  # of each slot, if kept ones have less than the rest
    progress: Callable[[float], None] = lambda done: None  # told the share of a pass that is done


class Executor(Protocol):
    """Where a step's calls run. The calls are independent of one another."""

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        """In the order of `works`."""


def indexed(conds: Conds) -> Indexed:
    return [None if entries is None else spans.Prompts(entries) for entries in conds]
