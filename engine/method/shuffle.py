"""Which frame of the base noise each latent reuses.

A model takes two latents with the same noise for the same moment, so no call should hold a base
frame twice. A greedy choice always manages that for windows, and mostly for dilated clips.
"""

import random
from collections import Counter
from collections.abc import Sequence


def base_frames(length: int, window: int, calls: Sequence[Sequence[int]]) -> list[int]:
    """For each latent, a frame in range(window). The first window keeps its own."""
    earliest = list(range(length))  # the first latent that shares a window with each
    clips: list[list[Counter[int]]] = [[] for _ in range(length)]  # the frames that each holds
    for call in filter(None, calls):
        consecutive = list(call) == list(range(call[0], call[-1] + 1))
        held: Counter[int] = Counter()
        for latent in call:
            if consecutive:
                earliest[latent] = min(earliest[latent], call[0])
            else:
                clips[latent].append(held)
    chance = random.Random(0)  # the order belongs to the plan; the seed only chooses the noise
    frames: list[int] = []
    for latent in range(length):
        free = sorted(set(range(window)).difference(frames[earliest[latent] :]))
        chance.shuffle(free)
        repeats = {frame: sum(held[frame] for held in clips[latent]) for frame in free}
        frames.append(latent if latent < window else min(free, key=repeats.__getitem__))
        for held in clips[latent]:
            held[frames[-1]] += 1
    return frames
