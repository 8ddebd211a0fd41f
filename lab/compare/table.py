"""The results of a comparison, as a Markdown table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .video_scores import Scores

RIVAL = "context-windows"
HEADINGS = ("seed", "variant", "seconds", "relative time", *Scores._fields, "note")


@dataclass(frozen=True)
class Row:
    seed: int | str
    variant: str
    seconds: float | None = None  # None: the run failed, and the note says why
    scores: Scores | None = None
    video: Path | None = None
    note: str = ""

    @property
    def label(self) -> str:
        name = "Context Windows" if self.variant == RIVAL else f"Diff-VF {self.variant}"
        return f"{name}: failed" if self.seconds is None else f"{name}: {self.seconds:.1f} s"


def _means(rows: Sequence[Row]) -> list[Row]:
    """Only of the variants that finished on every seed, so that the means can be compared."""
    seeds, means = {row.seed for row in rows}, []
    for variant in dict.fromkeys(row.variant for row in rows):
        runs = [(r.seconds, *r.scores) for r in rows if r.variant == variant and r.scores]
        if len(runs) == len(seeds) > 1:
            seconds, *scores = np.array(runs).mean(0)
            means.append(Row("mean", variant, seconds, Scores(*scores)))
    return means


def table(rows: Sequence[Row]) -> str:
    rows = [*rows, *_means(rows)]
    rival_seconds = {row.seed: row.seconds for row in rows if row.variant == RIVAL}
    lines = [list(HEADINGS)]
    for row in rows:
        rival = rival_seconds.get(row.seed)
        seconds = "" if row.seconds is None else f"{row.seconds:.1f}"
        ratio = f"{row.seconds / rival:.2f}" if row.seconds and rival else ""
        scores = [f"{x:.3f}" for x in row.scores] if row.scores else [""] * len(Scores._fields)
        note = " ".join(row.note.replace("|", "/").split())
        lines.append([str(row.seed), row.variant, seconds, ratio, *scores, note])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths[-1] = len("note")  # padded to one long error, every line would wrap in a terminal
    lines.insert(1, ["-" * width for width in widths])
    return "".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |\n" for line in lines
    )
