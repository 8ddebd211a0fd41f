"""How far each attention head looks on the loaded model, and what it gets in a long video."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..plan.bands import NARROW, Band

LOOKS_BEYOND = 0.15  # with more of its attention outside the narrow band, a head needs more
LOOKS_FAR = 0.3  # and with this much, it is there to compare distant moments
EARLY_BLOCKS = 0.5  # this share of the blocks decides motion, which a reference would stop
MEASURED_QUERIES = 256


@dataclass(frozen=True, eq=False)
class Heads:
    """Those of one block."""

    far_shares: Sequence[float]
    far: Sequence[int]  # the heads that get the reference


def far_shares(queries: Tensor, keys: Tensor, pictures: range) -> list[float]:
    """Each head's share of attention beyond the narrow band, from [tokens, heads, channels].

    `queries` are the pictures', and `pictures` says where those lie among the `keys`.
    """
    size, device = pictures.step, queries.device
    rows = torch.linspace(0, len(queries) - 1, min(MEASURED_QUERIES, len(queries))).long()
    is_far = ((rows[:, None] // size - torch.arange(len(pictures))).abs() > NARROW // 2).to(device)
    asking, shares = queries[rows.to(device)].float() * queries.shape[-1] ** -0.5, []
    for head in range(queries.shape[1]):  # all heads at once would take gigabytes
        attention = (asking[:, head] @ keys[:, head].float().T).softmax(1)
        by_slot = attention[:, pictures.start : pictures.stop].unflatten(1, (-1, size)).sum(2)
        shares.append((by_slot * is_far).sum(1).mean())
    return torch.stack(shares).tolist()


def sorted_heads(shares: Sequence[float], depth: float) -> Heads:
    """For a block that is `depth` of the way through the model."""
    far = [head for head, share in enumerate(shares) if share > LOOKS_FAR]
    return Heads(shares, far if depth > EARLY_BLOCKS else [])


def by_width(band: Band, measured: Sequence[Heads]) -> dict[int, list[int]]:
    """The heads that attend to each width of band. The reference stands in for a wide one."""
    far = {head for heads in measured for head in heads.far}
    widths: dict[int, list[int]] = {}
    for head, share in enumerate(measured[0].far_shares):
        is_wide = share > LOOKS_BEYOND and head not in far
        widths.setdefault(band.wide if is_wide else band.narrow, []).append(head)
    return widths
