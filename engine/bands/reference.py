"""Taking a reference clip's keys, and fusing what they answer with the band's answer (Eq. 8)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..models.rope import Rope
from ..paper.fusion import head_weight
from ..paper.slices import along
from ..plan.bands import NARROW
from ..plan.references import Hold
from .heads import Heads, far_shares, sorted_heads
from .kernel import Kernel, add_to_heads, of_heads

KEY_LATENTS = 4


@dataclass(frozen=True, eq=False)
class BlockKeys:
    """What one block made of one clip. It stays in RAM, and goes to the device block by block."""

    heads: Heads
    keys: Tensor  # [1, tokens, far heads, channels], with time taken out
    values: Tensor


Reading = dict[int, list[BlockKeys]]  # by block, for each item of the batch


def read(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    pictures: range,
    rope: Rope,
    window: int,
    depth: float,
) -> BlockKeys:
    """From one self-attention over a clip. `queries` are those of its pictures alone."""
    heads = sorted_heads(far_shares(queries, keys, pictures), depth)
    if not (far := heads.far):
        return BlockKeys(heads, torch.empty(0), torch.empty(0))
    # Slot 0 is a single frame, and unlike any other.
    slots = torch.linspace(1, len(pictures) - 1, KEY_LATENTS).round().long().unique().tolist()

    def chosen(tokens: Tensor) -> Tensor:
        by_slot = tokens[pictures.start : pictures.stop].unflatten(0, (-1, pictures.step))
        return by_slot[slots][:, :, far]

    rope = rope.of_heads(far)
    distances = range(NARROW // 2 + 1, window)
    timeless = rope.at_any_distance(rope.timeless(chosen(keys), slots), distances)
    return BlockKeys(heads, *(x.flatten(0, 1)[None].cpu() for x in (timeless, chosen(values))))


def fuse(
    kernel: Kernel,
    answers: Tensor,
    queries: Tensor,
    slots: range,
    rope: Rope,
    fusion: float,
    references: Sequence[tuple[Hold, BlockKeys]],
) -> None:
    """Changes the bands' `answers` to the pictures of `slots`: [slots, tokens, heads, channels]."""
    changes = []
    for hold, reference in references:
        held = [slot for slot in slots if hold.weights[slot]]
        if not (held and (far := reference.heads.far)):
            continue
        held_slots = range(held[0], held[-1] + 1)
        within = slice(held_slots.start - slots.start, held_slots.stop - slots.start)
        asking = rope.of_heads(far).timeless(of_heads(queries[within], far), held_slots)
        keys, values = (x.to(queries.device) for x in (reference.keys, reference.values))
        change = kernel(asking.flatten(0, 1)[None], keys, values).view_as(asking)
        change = change - of_heads(answers[within], far)
        if any(reprompted := [hold.reprompted[slot] for slot in held_slots]):
            # What moves a whole picture alike, such as its light, is left to the new prompt.
            change -= change.mean(1, keepdim=True) * along(reprompted, change, 0)
        change *= along([hold.weights[slot] for slot in held_slots], change, 0)
        change *= along(
            [head_weight(reference.heads.far_shares[n], fusion) for n in far], change, 2
        )
        changes.append((within, far, change))
    for within, far, change in changes:  # only now, since each is measured from the band's answer
        add_to_heads(answers[within], far, change)
