"""The benchmark's figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from einops import rearrange
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from torch import Tensor

from ..toy.codec import LabVAE
from ..toy.subject import FPS

Point = tuple[float, float]
OURS, OTHERS = "tab:blue", "tab:gray"
PANEL, GAP, LINE = 128, 8, 16  # in pixels
COLOURS = 96


def strip(videos: Mapping[str, Tensor], file: Path, every: int = 10) -> None:
    figure = Figure(figsize=(12, 1.15 * len(videos)), layout="constrained")
    for axes, (name, latents) in zip(figure.subplots(len(videos)), videos.items(), strict=True):
        frames = LabVAE().decode(latents.cpu())[0, ::every]
        axes.imshow(rearrange(frames, "t h w c -> h (t w) c"))
        title = f"{name.strip('`')} (lab model, every {every}th frame)"
        axes.set_title(title, fontsize=9, loc="left")
        axes.axis("off")
    figure.savefig(file, dpi=90)


def animation(videos: Mapping[str, Tensor], caption: str, file: Path) -> None:
    """Side by side, at every other frame."""
    decoded = [
        LabVAE().decode(own.cpu())[0, ::2].mul(255).byte().numpy() for own in videos.values()
    ]
    pitch, frames = PANEL + GAP, []
    for pictures in zip(*decoded, strict=True):
        frame = Image.new("RGB", (len(videos) * pitch - GAP, PANEL + 3 * LINE), "white")
        draw = ImageDraw.Draw(frame)
        for n, (name, picture) in enumerate(zip(videos, pictures, strict=True)):
            large = Image.fromarray(picture).resize((PANEL, PANEL), Image.Resampling.NEAREST)
            frame.paste(large, (n * pitch, 2 * LINE))
            draw.text((n * pitch, 0), name.strip("`").replace(", ", ",\n"), "black", font_size=12)
        draw.text((0, PANEL + 2 * LINE + 2), caption, "black", font_size=12)
        frames.append(frame.quantize(COLOURS))
    frames[0].save(file, save_all=True, append_images=frames[1:], duration=2000 // FPS, loop=0)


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
