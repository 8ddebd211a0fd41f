"""The global path as a correction to the local one. Videos are [B, C, T, H, W].

A dilated clip knows what should stay the same across the video, but its motion is wrong, because
its latents are not neighbours. So it is never mixed in. Only two things are taken from it, and
neither can carry motion: its scene, averaged over time, and its colours, averaged over space.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import torch
from torch import Tensor

from .slices import take

RIDGE = 0.5  # channel mixes with less than this share of the mean variance are left almost alone
REACH = 4  # in widths of the Gaussian. Ignoring latents further off keeps the work linear.
LATENTS_AT_ONCE = 8  # recoloured together, so that no second video is allocated


def _around_a_loop(latents: Sequence[int], period: int | None) -> tuple[list[int], list[int]]:
    """`latents` in order, repeated a period earlier and later, and where each came from."""
    turns = (-period, 0, period) if period else (0,)
    pairs = sorted((latent + turn, n) for n, latent in enumerate(latents) for turn in turns)
    return [time for time, _ in pairs], [n for _, n in pairs]


def add_smoothed(
    video: Tensor, differences: Tensor, latents: Sequence[int], width: int, period: int | None
) -> None:
    """Adds the `differences` found at `latents`, spread over time by a Gaussian of `width`."""
    times, sources = _around_a_loop(latents, period)
    weights = []
    for start in range(0, video.shape[2], width):
        first = max(bisect_left(times, start - REACH * width) - 1, 0)
        near = slice(first, bisect_right(times, start + width + REACH * width) + 1)
        distances = torch.arange(start, start + width)[:, None] - torch.tensor(times[near])
        weights.append((sources[near], (distances / width).square().div(-2).softmax(1).T))
    kernels = torch.cat([kernel for _, kernel in weights]).to(video.device)
    sizes = [len(own) for own, _ in weights]
    chunks = zip(video.split(width, 2), weights, kernels.split(sizes), strict=True)
    for chunk, (own, _), kernel in chunks:
        spread = kernel.T[: chunk.shape[2]] @ take(differences, own, 2).flatten(3)
        chunk += spread.view_as(chunk)


def _rows(video: Tensor) -> Tensor:
    """[B, T, C, pixels], as a view that may be written to."""
    return video.flatten(3).transpose(1, 2)


def _colours(video: Tensor) -> tuple[Tensor, Tensor]:
    """Each latent's channel mean [B, K, C, 1] and covariance [B, K, C, C], on the CPU."""
    mean = _rows(video).mean(3, keepdim=True)
    centred = _rows(video) - mean
    return mean.cpu(), (centred @ centred.mT).cpu()


def _power(covariance: Tensor) -> Tensor:
    return covariance.diagonal(dim1=2, dim2=3).mean(2)[..., None, None] + 1e-12


def recolouring(local: Tensor, dilated: Tensor) -> Tensor:
    """[A | b] for each latent, such that x + A (x - mean) + b has the dilated clip's colours.

    The clip's contrast is set aside first, since doubt about motion lowers it. A then solves
    A G + G A = ΔG in the eigenbasis of the mean covariance G, which bounds it.
    """
    (mean, covariance), (target_mean, target) = _colours(local), _colours(dilated)
    power = _power(covariance)
    target = target * (power / _power(target))
    variances, basis = torch.linalg.eigh((covariance + target).nan_to_num(0, 0, 0) / 2)
    sums = variances[..., None] + variances[..., None, :] + RIDGE * power
    mixing = basis @ (basis.mT @ (target - covariance) @ basis / sums) @ basis.mT
    return torch.cat([mixing, target_mean - mean], 3)


def recolour(video: Tensor, changes: Tensor, latents: Sequence[int], period: int | None) -> None:
    """Applies the `changes` found at `latents` in place, interpolating them in between."""
    times, sources = map(torch.tensor, _around_a_loop(latents, period))
    now = torch.arange(video.shape[2])
    after = torch.searchsorted(times, now).clamp(1, len(times) - 1)
    share = (now - times[after - 1]) / (times[after] - times[after - 1]).clamp(min=1)
    earlier, later = changes[:, sources[after - 1]], changes[:, sources[after]]
    change = earlier.lerp(later, share.clamp(0, 1)[:, None, None]).to(video.device)
    pieces = (own.split(LATENTS_AT_ONCE, 1) for own in (_rows(video), change))
    for rows, own in zip(*pieces, strict=True):
        mixing, shift = own[..., :-1], own[..., -1:]
        rows += (mixing @ rows).add_(shift - mixing @ rows.mean(3, keepdim=True))
