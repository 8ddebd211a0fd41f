"""The scores of a lab video. docs/benchmarks.md defines them. Each is [B], one for each video."""

import math

import torch
from torch import Tensor

from .reading import Reading, frames

LAG_SLACK = 2  # latents: noise that repeats is shuffled, so a loop's period is not exact


def wrong_identity(reading: Reading, original: Reading | None = None) -> Tensor:
    """The share of latents whose subject is not `original`'s first, or else not the commonest."""
    right = original.identity[:, :1] if original else reading.identity.mode(1, keepdim=True).values
    return (reading.identity != right).float().mean(1)


def _spread(values: Tensor) -> Tensor:
    return values.var(1).mean(-1).sqrt()


def _speed(steps: Tensor) -> Tensor:
    """Over two steps, so that jitter does not count as motion."""
    return (steps[:, 1:] + steps[:, :-1]).norm(dim=-1).mean(1) / 2


def _nearest_echo(values: Tensor, window: int) -> Tensor:
    """How far `values` are from themselves about one window earlier."""
    lags = range(window - LAG_SLACK, min(window + LAG_SLACK + 1, values.shape[1]))
    echoes = [(values[:, lag:] - values[:, :-lag]).norm(dim=-1).mean(1) for lag in lags]
    return torch.stack(echoes).amin(0)


def obeys(reading: Reading, actions: Tensor, latents: slice = slice(1, None)) -> Tensor:
    """1 where the subject's direction of travel is the prompted one, else 0."""
    across, down = reading.position[:, latents].std(1).unbind(-1)
    tilt = torch.atan2(down, across) / (math.pi / 2)
    return (torch.where(tilt < 0.25, 0, torch.where(tilt > 0.75, 1, 2)) == actions).float()


def scores(
    reading: Reading, actions: Tensor, window: int, original: Reading | None = None
) -> dict[str, Tensor]:
    """Latent 0 is half a step early, so the scores of motion leave it out."""
    path = reading.position[:, 1:]
    steps, pan = path.diff(dim=1), reading.pan[..., None]
    return {
        "identity": wrong_identity(reading, original),
        "motion": _speed(steps),
        "pan": _speed(pan),
        "novelty": _nearest_echo(path, window),
        "scenery": _nearest_echo(reading.scenery[:, 1:], window),
        "seam": torch.cat([steps, pan], -1).diff(dim=1).norm(dim=-1).amax(1),
        "ghost": reading.error.mean(1),
        "drift": _spread(reading.colour) + _spread(reading.palette),
        "prompt": obeys(reading, actions),
    }


def brightness(latents: Tensor) -> Tensor:
    """Of each frame, [B, F]. No world is fitted."""
    return frames(latents).mean((1, 3, 4))


def change_of_light(latents: Tensor) -> Tensor:
    """The mean brightness of the last quarter, less that of the first."""
    first, *_, last = brightness(latents).tensor_split(4, 1)
    return last.mean(1) - first.mean(1)


def fidelity(latents: Tensor, clean: Tensor) -> Tensor:
    """The peak signal-to-noise ratio to `clean` [B, 3, F, H, W], in dB."""
    return -10 * (frames(latents) - clean).square().flatten(1).mean(1).log10()


def join(latents: Tensor, frame: int = -1) -> Tensor:
    """The change from `frame` to the next, in ordinary steps between latents. -1 is a loop's."""
    video = frames(latents)
    steps = (video.roll(-1, 2) - video).square().mean((1, 3, 4)).sqrt()
    return steps[:, frame] / steps[:, 4:-1:4].mean(1)
