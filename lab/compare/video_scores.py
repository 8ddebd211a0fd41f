"""Scores that need only a video's pixels. docs/compare.md defines them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

Frames = Sequence[np.ndarray]  # each [H, W, 3], RGB bytes

PIXELS = 224  # the longer side at which videos are scored
THUMBNAIL = (24, 24)
SAMPLED_FRAMES = 24
SUBJECT_SHARE = 0.1  # of the picture
NEIGHBOURS = 8  # frames on each side against which a seam stands out
NOISE_FLOOR = 0.5  # in levels of 255: differences this small are rounding
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Scores(NamedTuple):
    identity: float
    consistency: float
    flicker: float
    motion: float
    seams: float
    repetition: float


class Scorer:
    def __init__(self) -> None:
        self.dino = AutoModel.from_pretrained("facebook/dinov2-small")

    def __call__(self, frames: Frames) -> Scores:
        motion, errors = np.array([_step(*pair) for pair in pairwise(frames)]).T
        patches, pictures = self._features(frames)
        return Scores(
            identity=_identity(patches),
            consistency=_consistency(pictures),
            flicker=float(errors.mean()),
            motion=float(motion.mean()),
            seams=_worst_jump(errors),
            repetition=_repetition(frames),
        )

    @torch.inference_mode()
    def _features(self, frames: Frames) -> tuple[Tensor, Tensor]:
        """DINOv2's unit features of some evenly spread frames: of each patch, and of the whole."""
        count, patch = min(SAMPLED_FRAMES, len(frames)), self.dino.config.patch_size
        size = [-(-side // patch) * patch for side in frames[0].shape[1::-1]]
        chosen = np.linspace(0, len(frames) - 1, count).round().astype(int)
        pixels = np.stack([cv2.resize(frames[i], size) for i in chosen]) / 255
        batch = torch.tensor((pixels - IMAGENET_MEAN) / IMAGENET_SPREAD).float().movedim(-1, 1)
        tokens = torch.nn.functional.normalize(self.dino(batch).last_hidden_state, dim=-1)
        return tokens[:, 1:], tokens[:, 0]


def _consistency(pictures: Tensor) -> float:
    """The mean cosine between any two frames."""
    count = len(pictures)
    return float(((pictures @ pictures.T).sum() - count) / (count * (count - 1)))


def _identity(patches: Tensor) -> float:
    """How well the first frame's subject can be found again, wherever it has moved to.

    The subject is taken to be the patches that are least like the rest of that frame.
    """
    first = patches[0]
    unusual = (first @ first.mean(0)).topk(max(1, round(SUBJECT_SHARE * len(first))), largest=False)
    return float((patches[1:] @ first[unusual.indices].T).amax(1).mean())


def _step(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The mean optical flow in percent of the longer side, and the change that it leaves over."""
    grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (after, before)]
    height, width = grey[0].shape
    flow = np.zeros((height, width, 2), np.float32)
    cv2.calcOpticalFlowFarneback(grey[0], grey[1], flow, 0.5, 3, 15, 3, 5, 1.2, 0)
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    sources = x + flow[..., 0], y + flow[..., 1]
    moved = cv2.remap(before, *sources, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    speed = 100 * np.linalg.norm(flow, axis=-1).mean() / max(height, width)
    return float(speed), float(cv2.absdiff(moved, after).mean())


def _worst_jump(errors: np.ndarray) -> float:
    """The largest ratio of one step's error to the median of those around it."""
    errors = errors + NOISE_FLOOR
    return max(
        float(error / np.median(errors[max(0, i - NEIGHBOURS) : i + NEIGHBOURS + 1]))
        for i, error in enumerate(errors)
    )


def _repetition(frames: Frames) -> float:
    """How far the difference between frames falls back as the time between them grows."""
    small = np.stack([cv2.resize(f, THUMBNAIL, interpolation=cv2.INTER_AREA) for f in frames])
    points = torch.tensor(small).flatten(1).double()
    distances = torch.cdist(points, points) / points.shape[1] ** 0.5 + NOISE_FLOOR
    by_lag = torch.stack([distances.diagonal(lag).mean() for lag in range(len(frames) * 2 // 3)])
    return float(1 - (by_lag / by_lag.cummax(0).values).min())
