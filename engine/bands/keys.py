"""The keys and values of one attention, kept between pieces and moved in time."""

from collections.abc import Collection, Iterable

import torch
from einops import rearrange
from torch import Tensor

from ..models.tokens import Cell, Cells, Clock
from ..plan.bands import Key


class KeyStore:
    """Tensors are [B, tokens, heads, channels]."""

    def __init__(self, clock: Clock, causal: bool) -> None:
        self.clock = clock
        self.base = 1 if causal else 0  # distances are measured past a first latent of one frame
        self.held: dict[Cell, tuple[Tensor, Tensor]] = {}
        self.borrowed: set[Cell] = set()  # views, which keep a whole piece's tensors alive

    def add(self, places: Cells, keys: Tensor, values: Tensor) -> None:
        for cell, rows in places.items():
            self.held[cell] = rows.take(keys, 1), rows.take(values, 1)
        self.borrowed.update(places)

    def keep_only(self, wanted: Collection[Cell]) -> None:
        self.held = {cell: pair for cell, pair in self.held.items() if cell in wanted}
        for cell in self.borrowed.intersection(self.held):
            keys, values = self.held[cell]
            self.held[cell] = keys.clone(), values.clone()
        self.borrowed.clear()

    def gather(self, origin: int, wanted: Iterable[tuple[Cell, Key]]) -> tuple[Tensor, Tensor]:
        """The cells side by side, each at its distance from the slot `origin`."""
        keys, values = [], []
        for cell, key in wanted:
            if cell in self.held:
                own = self.held[cell][0]
                in_place = key.distance == key.slot - origin
                keys.append(own if in_place else self._rotated(own, self._turn(origin, key)))
                values.append(self.held[cell][1])
        return torch.cat(keys, 1), torch.cat(values, 1)

    def _turn(self, origin: int, key: Key) -> Tensor:
        """Rotary positions are relative, so one more rotation puts a key at any other time."""
        phases, turns, move = self.clock.phases, self.clock.turns, (origin, key.slot, key.distance)
        if move in turns:
            return turns[move]
        start, end = self.base, self.base + abs(key.distance)
        if end >= len(phases):  # only text, or a ring of one window, needs the whole of a pass
            start, end = 0, abs(key.distance)
        if key.distance < 0:
            start, end = end, start
        turns[move] = phases[origin] * phases[end] * (phases[start] * phases[key.slot]).conj()
        return turns[move]

    def _rotated(self, keys: Tensor, turn: Tensor) -> Tensor:
        count = turn.shape[-1]
        moved = keys.clone(memory_format=torch.contiguous_format)
        turning = moved[..., : 2 * count]  # some models leave their last channels unrotated
        order = "(part pair)" if self.clock.split_halves else "(pair part)"
        pairs = rearrange(turning, f"b t h {order} -> b t h pair part", part=2)  # a view
        turned = torch.view_as_complex(pairs.float().contiguous()) * turn
        pairs.copy_(torch.view_as_real(turned))
        return moved
