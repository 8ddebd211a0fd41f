"""Leaving out the model on steps whose result can be extrapolated."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from torch import Tensor

from ..models.family import Cond
from ..plan.plan import Plan
from .conds import applies_at
from .executors.interface import Request
from .extrapolation import Trend

FEWEST_STEPS = 10  # with fewer, every step changes the video too much
LONGEST_SKIP = 2


class StepSkipper:
    def __init__(self, plan: Plan, guider: Any) -> None:
        windows = plan.settings.windows
        cached = "easycache" in guider.model_options["transformer_options"]  # errors would add up
        useful = windows and len(plan.levels) > FEWEST_STEPS and not cached
        # Kept latents never miss, and would water down the error on the rest.
        free = len(plan.free) / plan.geometry.length
        self.tolerance = windows.skip_tolerance * free**0.5 if windows and useful else 0.0
        self.last_level = plan.levels[-2] if useful else 0.0
        self.cfg = getattr(guider, "cfg", 1.0)
        self.trends: defaultdict[Hashable, Trend] = defaultdict(Trend)
        self.skipped: Counter[Hashable] = Counter()
        self.level, self.turn = -1.0, 0

    def __call__(
        self, request: Request, level: float, predict: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        if not self.tolerance:
            return predict()
        # Skip-layer guidance and the like ask several times at one level. Each has its own trend,
        # which starts again when a cond's time range opens or closes.
        self.turn = self.turn + 1 if level == self.level else 0
        self.level = level
        key = self.turn, _active(request)
        trend = self.trends[key]
        may_skip = level > self.last_level and self.skipped[key] < LONGEST_SKIP
        if may_skip and trend.expected_error(level) < self.tolerance:
            self.skipped[key] += 1
            return trend.at(level)
        self.skipped[key] = 0
        predictions = predict()
        guided = len(request.conds) == 2 and all(request.conds)
        trend.record(level, predictions, (self.cfg, 1 - self.cfg) if guided else (1.0,))
        return predictions


def _active(request: Request) -> Hashable:
    sigma = float(request.sigma[0])

    def ids(conds: list[Cond] | None) -> tuple[Hashable, ...]:
        return tuple(cond["uuid"] for cond in conds or () if applies_at(cond, sigma))

    return tuple(map(ids, request.conds))
