"""The benchmark's figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor

from ..toy.codec import LabVAE

Point = tuple[float, float]
OURS, OTHERS = "tab:blue", "tab:gray"


def strip(videos: Mapping[str, Tensor], file: Path, every: int = 10) -> None:
    figure = Figure(figsize=(12, 1.15 * len(videos)), layout="constrained")
    for axes, (name, latents) in zip(figure.subplots(len(videos)), videos.items(), strict=True):
        axes.imshow(LabVAE().decode(latents.cpu())[0, ::every].movedim(0, 1).flatten(1, 2))
        axes.set_title(
            f"{name.strip('`')} (lab model, every {every}th frame)", fontsize=9, loc="left"
        )
        axes.axis("off")
    figure.savefig(file, dpi=90)


def curves(
    panels: Mapping[str, Mapping[str, Sequence[Point]]], labels: tuple[str, str], file: Path
) -> None:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for (name, points), colour in zip(lines.items(), (OURS, OTHERS), strict=True):
            axes.plot(*zip(*points, strict=True), "o-", color=colour, label=name)
        axes.set(xlabel=labels[0], ylabel=labels[1], title=f"{title} (lab model)")
        axes.locator_params(axis="x", nbins=4)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(file, dpi=90)
