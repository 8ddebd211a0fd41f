"""A part of the benchmark, and the statistics of its tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Rows = dict[str, dict[str, float]]  # row → score → value, for one seed

FIRST_SEED = 1000  # the presets were chosen on seeds below this
RESAMPLES = 2000  # enough for a margin that is steady in its printed digits


@dataclass(frozen=True)
class Results:
    per_seed: Sequence[Rows]

    @property
    def rows(self) -> list[str]:
        return list(self.per_seed[0])

    def values(self, row: str, score: str) -> np.ndarray:
        return np.array([rows[row][score] for rows in self.per_seed if score in rows.get(row, ())])

    def mean(self, row: str, score: str) -> float:
        return float(self.values(row, score).mean())

    def cell(
        self,
        row: str,
        score: str,
        digits: int = 2,
        over: str | None = None,
        less: str | None = None,
    ) -> str:
        """The mean, `over` or `less` another row's, ± half of a bootstrapped 95% interval."""
        values = self.values(row, score) - (self.values(less, score) if less else 0)
        if not len(values):
            return ""
        base = self.values(over, score) if over else np.ones_like(values)
        draws = np.random.default_rng(0).integers(len(values), size=(RESAMPLES, len(values)))
        ratios = values[draws].mean(1) / np.maximum(base[draws].mean(1), 1e-9)
        low, high = np.percentile(ratios, [2.5, 97.5])
        margin = round((high - low) / 2, digits)
        mean = f"{values.mean() / base.mean():{'+' if less else ''}.{digits}f}"
        return f"{mean} ±{margin:.{digits}f}" if margin else mean

    def lines(self, digits: Mapping[str, int]) -> list[list[str]]:
        """Each row's name, split at its colon, and then its scores."""
        return [
            [*row.split(": "), *(self.cell(row, *score) for score in digits.items())]
            for row in self.rows
        ]


@dataclass(frozen=True)
class Section:
    seeds: int
    measure: Callable[[int], Rows]
    report: Callable[[Results, Path], str]  # Markdown; pictures go into the folder


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def plain_report(corner: str, results: Results, folder: Path) -> str:
    """Every score of every row, to two places."""
    columns = dict.fromkeys(results.per_seed[0][results.rows[0]], 2)
    return table([corner, *columns], results.lines(columns))
