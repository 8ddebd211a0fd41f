"""Moving queries and keys in time, with a model's own table of rotary positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from einops import rearrange
from torch import Tensor

from ..paper.slices import beside


@dataclass(frozen=True, eq=False)
class Rope:
    """Tokens are [n, tokens, heads, channels], and each of the n gets a rotation of its own."""

    phases: Tensor  # of each slot, as complex numbers [slots, heads or 1, pairs] on the CPU
    split_halves: bool = False  # a pair is channels (n, n + pairs) instead of (2n, 2n + 1)

    @classmethod
    def of(cls, matrices: Tensor, rows: Sequence[int], split_halves: bool = False) -> Self:
        """From rotation matrices [tokens, heads, pairs, 2, 2], and a token of each slot."""
        chosen = matrices[list(rows)].float().cpu()
        return cls(torch.complex(chosen[..., 0, 0], chosen[..., 1, 0]).sgn(), split_halves)

    def of_heads(self, heads: Sequence[int]) -> Rope:
        shared = self.phases.shape[1] == 1
        return self if shared else Rope(self.phases[:, list(heads)], self.split_halves)

    def delayed(self, tokens: Tensor, slots: Sequence[int]) -> Tensor:
        """Each of `slots` is now as far from its tokens as slot 0 was."""
        return self._rotated(tokens, self.phases[list(slots)] * self.phases[0].conj())

    def timeless(self, tokens: Tensor, slots: Sequence[int]) -> Tensor:
        """The tokens of `slots`, with their positions in space alone."""
        return self._rotated(tokens, self._time_phases[list(slots)].conj())

    def at_any_distance(self, timeless: Tensor, distances: range) -> Tensor:
        """Keys that score as they would on average, that far before and after a timeless query."""
        rates = (self.phases[2] * self.phases[1].conj()).angle()  # slot 0 is a shorter step
        angles = torch.tensor(distances)[:, None, None] * rates
        return self._rotated(timeless, angles.cos().mean(0, keepdim=True))

    @cached_property
    def _time_phases(self) -> Tensor:
        """A pair of channels turns with one axis only, so those that differ by slot are time's."""
        return self.phases.where((self.phases != self.phases[0]).any(0), 1)

    def _rotated(self, tokens: Tensor, turns: Tensor) -> Tensor:
        moved = tokens.clone(memory_format=torch.contiguous_format)
        turning = moved[..., : 2 * turns.shape[-1]]  # some models leave their last channels alone
        order = "(part pair)" if self.split_halves else "(pair part)"
        pairs = rearrange(turning, f"n t h {order} -> n t h pair part", part=2)  # a view
        turned = torch.view_as_complex(pairs.float().contiguous())
        turned *= beside(turns[:, None], tokens)
        pairs.copy_(torch.view_as_real(turned))
        return moved
