"""The lab models, each with the world that it was trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from torch import Generator, Tensor

from . import hills, read_hills, read_reef, read_shapes, reef, shapes
from .codec import LATENT_FRAMES
from .reading import Reading


@dataclass(frozen=True)
class Toy:
    name: str
    world: ModuleType
    read: Callable[[Tensor], Reading]
    blocks: int
    width: int
    heads: int
    batch: int  # in training on a CPU
    starts_local: bool = False  # whether training starts with heads that attend to a neighbour
    with_mistakes: Callable[[hills.Scenes, Tensor, Generator], Tensor] | None = None

    @property
    def file(self) -> Path:
        return Path(__file__).with_name(f"lab_{self.name}.safetensors")

    @property
    def frames(self) -> int:
        """The length that it was trained on."""
        return self.world.NATIVE_FRAMES

    @property
    def window(self) -> int:
        """That length in latents."""
        return self.frames // LATENT_FRAMES + 1


HILLS = Toy(
    "hills",
    hills,
    read_hills.read,
    blocks=8,
    width=128,
    heads=4,
    batch=8,
    starts_local=True,
    with_mistakes=hills.with_mistakes,
)
SHAPES = Toy(
    "shapes", shapes, read_shapes.read, blocks=5, width=128, heads=4, batch=16, starts_local=True
)
REEF = Toy("reef", reef, read_reef.read, blocks=6, width=96, heads=3, batch=8)
TOYS = {toy.name: toy for toy in (HILLS, SHAPES, REEF)}
