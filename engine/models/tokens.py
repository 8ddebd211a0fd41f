"""What a family says about its transformer blocks, so that they can attend in bands.

That is where each token is in time, which rotary positions it has, and how to call a block
on some of its tokens.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import comfy.utils
import torch
from torch import Tensor
from torch.nn import Module

from .rope import Rope
from .rows import Rows
from .view import View

Args = dict[str, Any]  # what ComfyUI hands to a patch that replaces a block
InPieces = Callable[[Callable[[Args], Args], Args], Args]  # runs a block on its arguments


@dataclass(frozen=True)
class Untimed:
    """Tokens that belong to no latent: one prompt's text, or else the references."""

    prompt: int | None = None


Cell = int | Untimed  # a number is a slot: one latent's picture, with its pose, sound and guides
Cells = Mapping[Cell, Rows]
REFERENCES = Untimed()
VIDEO, SOUND = 0, 1  # streams; one that holds both counts as VIDEO


@dataclass(frozen=True)
class Attention:
    """One of a block's attentions that look across time."""

    rope: Rope  # of its keys
    queries: int = VIDEO
    keys: int = VIDEO

    @property
    def is_among_pictures(self) -> bool:
        return self.queries == self.keys == VIDEO


@dataclass(frozen=True)
class Contents:
    """What one pass through the model was given."""

    model: Any
    view: View
    sigma: Tensor
    conds: Mapping[str, Any]
    prompts: Sequence[int]  # the number of tokens in each

    @property
    def length(self) -> int:
        return len(self.view.latents)

    def prompt_rows(self, first: int = 0) -> list[Rows]:
        edges = accumulate(self.prompts, initial=first)
        return [Rows.between(start, stop) for start, stop in pairwise(edges)]


class Tokens(ABC):
    """The tokens of one pass. It is made from the arguments of the first block that runs."""

    blocks: ClassVar[Mapping[str, str]]  # each kind of block → the network's list of them
    attention_name: ClassVar[str]  # of a block's self-attention module
    text_keys: ClassVar[tuple[str, ...]] = ()  # conds that describe the text, besides the usual
    embeddings: ClassVar[tuple[str, ...]] = ()  # layers that embed patches in float32
    side_blocks: ClassVar[tuple[str, ...]] = ()  # lists of blocks that ComfyUI cannot replace

    streams: Sequence[Cells]  # blocks run on pieces of the first, each with all of the others
    pictures: range  # the first row of each slot's picture; its step is the size of one
    sound = Rows()  # among the first stream
    filler = Rows()  # rows that every piece must hold, or the block would fail

    @abstractmethod
    def __init__(self, contents: Contents, args: Args) -> None: ...

    @abstractmethod
    def attentions(self, args: Args) -> Sequence[Attention]:
        """In the order in which a block runs them."""

    @abstractmethod
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        """`args` for a copy of `rows`. Cross-attention gets only the `text` among the prompts."""

    def picture_rows(self, slots: range) -> Rows:
        start, size = self.pictures.start, self.pictures.step
        return Rows.between(start + slots.start * size, start + slots.stop * size)

    def begin(self, args: Args) -> Args:
        """The first block's `args`. The pieces' results are written into its hidden states."""
        return args

    def paste(self, args: Args, result: Args, rows: Rows, wanted: Rows, last: bool) -> None:
        """Copies the `wanted` part of a block's result on `rows` into `args`."""
        wanted.put(args["img"], rows.locate(wanted), result["img"], 1)

    @classmethod
    def run_side_block(cls, block: Module, in_pieces: InPieces, *args: Any, **kwargs: Any) -> Any:
        """As `block(*args, **kwargs)`, for a family that has `side_blocks`."""
        raise NotImplementedError

    @classmethod
    def join(cls, prompts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The conds that change when several prompts are laid end to end."""
        texts = [prompt["c_crossattn"] for prompt in prompts]
        joined = {"c_crossattn": _end_to_end(texts)}
        masks = [prompt.get("attention_mask") for prompt in prompts]
        if like := [mask for mask in masks if mask is not None]:
            pairs = zip(masks, texts, strict=True)
            joined["attention_mask"] = _end_to_end(
                [like[0].new_ones(text.shape[:2]) if mask is None else mask for mask, text in pairs]
            )
        return joined


def _end_to_end(tensors: Sequence[Tensor]) -> Tensor:
    batch = max(map(len, tensors))
    return torch.cat([comfy.utils.repeat_to_batch_size(tensor, batch) for tensor in tensors], 1)


def cells(labelled: Iterable[tuple[Cell, Rows]]) -> dict[Cell, Rows]:
    found: dict[Cell, Rows] = {}
    for cell, rows in labelled:
        if rows:
            found[cell] = found.get(cell, Rows()) | rows
    return found


def in_turn(labels: Iterable[Cell], first: int, size: int) -> list[tuple[Cell, Rows]]:
    """`size` consecutive rows for each of `labels`, from row `first`."""
    return [
        (label, Rows.between(first + n * size, first + (n + 1) * size))
        for n, label in enumerate(labels)
    ]


def patches(size: Sequence[int], patch: Sequence[int]) -> int:
    """The tokens in one latent. Models pad it to whole patches."""
    (height, width), (rows, columns) = size[-2:], patch[-2:]
    return -(-height // rows) * -(-width // columns)


def segments_of(
    segments: Iterable[tuple[int, int | None, Any]], rows: Rows
) -> list[tuple[int, int, Any]]:
    """(start, stop, value) segments of a sequence, as they fall on its `rows`.

    A value is one for the segment, or a tensor with one for each of its rows.
    """
    found = []
    for start, stop, value in segments:
        if inside := rows.within(start, stop):
            first = len(rows.within(0, start))
            own = inside.take(value, 0) if isinstance(value, Tensor) else value
            found.append((first, first + len(inside), own))
    return found
