"""Choosing a run's executor."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from ...models.family import Cond, all_conds
from ...models.layout import Layout
from ...plan.plan import Plan
from ..other_patches import needs_one_device
from ..workers import cluster, recipe
from ..workers.crew import Crew
from ..workers.driver import Driver
from .devices import device_lanes
from .interface import Answer, Executor, Request, Work
from .local import LocalExecutor
from .pool import Pool


def wants_cluster(patcher: Any, plan: Plan) -> bool:
    """Beside ComfyUI's multi-GPU node, Workers may be there only for its min_passes."""
    several_devices = bool(patcher.get_additional_models_with_key("multigpu"))
    if not (plan.settings.workers and plan.splits):
        return False
    return cluster.is_named() or not several_devices


@dataclass(frozen=True)
class _ByModel:
    """A guider may run a second model, which no other device has."""

    shared: Any
    pool: Executor
    local: Executor

    def answers(self, request: Request, works: Sequence[Work]) -> Iterator[Answer]:
        executor = self.pool if request.model is self.shared else self.local
        return executor.answers(request, works)


class Team(ExitStack):
    """The devices and the workers of one run, until it is closed."""

    def __init__(self, guider: Any) -> None:
        super().__init__()
        self.guider, self.patcher = guider, guider.model_patcher
        self.crew: Crew | None = None
        self.current = ExitStack()

    def gather(self, plan: Plan, layout: Layout, memory: float) -> None:
        """Before the model is loaded here, so that the workers load it meanwhile."""
        if wants_cluster(self.patcher, plan):
            options = self.guider.model_options
            recipe.require_portable(self.patcher, options, self._conds)
            self.crew = Crew(self.enter_context(closing(Driver())), self.patcher)
            self.crew.prepare(options, layout, plan.parts, memory)

    def executor(self, local: LocalExecutor) -> Executor:
        """In place of any earlier one."""
        self.current.close()
        options = self.guider.model_options
        lanes = device_lanes(local, options, self.patcher.load_device)
        lanes += self.crew.lanes(local) if self.crew else []
        if len(lanes) == 1 or needs_one_device(self.patcher, options, self._conds):
            return local
        pool = Pool(lanes)
        self.current.callback(pool.close)
        return _ByModel(self.patcher.model, pool, local)

    @property
    def _conds(self) -> list[Cond]:
        return all_conds(self.guider.conds)
