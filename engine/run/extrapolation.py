"""Predicting the model's next answer from its last two, with an error measured as it goes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


class Trend:
    """A straight line in the noise level through the last two lists of predictions."""

    def __init__(self) -> None:
        self.points: list[tuple[float, list[Tensor]]] = []
        self.curvature = math.inf  # the last line's relative miss, per unit of `_reach`

    def _reach(self, level: float) -> float:
        """A line's error is proportional to this, if the predictions follow a parabola."""
        return abs(math.prod(level - known for known, _ in self.points))

    def expected_error(self, level: float) -> float:
        return self.curvature * reach if (reach := self._reach(level)) else math.inf

    def at(self, level: float) -> list[Tensor]:
        (a, older), (b, newer) = self.points
        return [x.lerp(y, (level - a) / (b - a)) for x, y in zip(older, newer, strict=True)]

    def record(self, level: float, predictions: Sequence[Tensor], mix: Sequence[float]) -> None:
        """`mix` is how guidance will combine the predictions, and so amplify their errors."""
        if self._reach(level) == 0:
            self.points, self.curvature = [], math.inf
        if len(self.points) == 2:
            actual, guess = (_mixed(tensors, mix) for tensors in (predictions, self.at(level)))
            misses = (guess - actual).flatten(1).norm(dim=1) / actual.flatten(1).norm(dim=1)
            self.curvature = float(misses.max()) / self._reach(level)
        self.points = [*self.points[-1:], (level, [tensor.clone() for tensor in predictions])]


def _mixed(tensors: Sequence[Tensor], mix: Sequence[float]) -> Tensor:
    total = torch.zeros_like(tensors[0])
    for tensor, weight in zip(tensors, mix, strict=False):
        total.add_(tensor, alpha=weight)
    return total
