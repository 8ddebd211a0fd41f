"""Which latents a model call sees, and how much its answer counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Call:
    """One pass of the model. A latent of weight 0 is context: its output is dropped."""

    latents: tuple[int, ...]
    weights: tuple[float, ...]
    part: int = 0  # which part of the timeline supplies the prompt

    @property
    def counted(self) -> list[int]:
        return [i for i, weight in zip(self.latents, self.weights, strict=True) if weight]


def shares(
    indices: Sequence[Sequence[int]], weights: Sequence[Sequence[float]]
) -> list[list[float]]:
    """Each call's weights, scaled so that every index's sum to 1: the denominator of Eq. 5."""
    totals: defaultdict[int, float] = defaultdict(float)
    rows = [list(zip(*row, strict=True)) for row in zip(indices, weights, strict=True)]
    for row in rows:
        for index, weight in row:
            totals[index] += weight
    return [[weight and weight / totals[index] for index, weight in row] for row in rows]


def normalised[Kind: Call](calls: Sequence[Kind]) -> list[Kind]:
    rows = shares([call.latents for call in calls], [call.weights for call in calls])
    return [replace(call, weights=tuple(row)) for call, row in zip(calls, rows, strict=True)]


def prompted(calls: Sequence[Call], share: dict[int, float], part: int) -> Iterator[Call]:
    """The calls that count for one part, weighted by that part's share of each latent."""
    for call in normalised(calls):
        pairs = zip(call.latents, call.weights, strict=True)
        weights = tuple(weight * share.get(latent, 0.0) for latent, weight in pairs)
        if any(weights):
            yield Call(call.latents, weights, part)
