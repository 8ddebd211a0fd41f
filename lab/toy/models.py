"""The two lab models, each with the world that it was trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from torch import Tensor

from . import hills, read_hills, read_shapes, shapes
from .codec import LATENT_FRAMES
from .reading import Reading


@dataclass(frozen=True)
class Toy:
    name: str
    world: ModuleType
    read: Callable[[Tensor], Reading]
    blocks: int
    batch: int  # in training on a CPU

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


HILLS = Toy("hills", hills, read_hills.read, blocks=8, batch=8)
SHAPES = Toy("shapes", shapes, read_shapes.read, blocks=5, batch=16)
TOYS = {toy.name: toy for toy in (HILLS, SHAPES)}
