"""Which frame of the base noise each latent reuses.

A model takes two latents with the same noise for the same moment, so no call should hold a base
frame twice. That is graph colouring. For windows of consecutive latents a greedy pass always solves
it. For dilated clips a solution may not exist, and a bounded search removes what repeats it can.
"""

import random
from collections import Counter
from collections.abc import Sequence

SEARCH_EFFORT = 100_000  # latents moved, at most: well under a second


class _Colouring:
    def __init__(self, length: int, window: int, calls: Sequence[Sequence[int]]) -> None:
        self.frames: list[int] = []
        self.behind = list(range(length))  # the farthest latents that share a window with each
        self.ahead = list(range(length))
        self.clips: list[list[Counter[int]]] = [[] for _ in range(length)]
        for call in filter(None, [range(window), *calls]):
            consecutive = list(call) == list(range(call[0], call[-1] + 1))
            counts: Counter[int] = Counter()
            for latent in call:
                if consecutive:
                    self.behind[latent] = min(self.behind[latent], call[0])
                    self.ahead[latent] = max(self.ahead[latent], call[-1])
                else:
                    self.clips[latent].append(counts)

    def uses(self, latent: int, frame: int) -> int:
        """How often the clips that hold `latent` see `frame`."""
        return sum(counts[frame] for counts in self.clips[latent])

    def append(self, frame: int) -> None:
        for counts in self.clips[len(self.frames)]:
            counts[frame] += 1
        self.frames.append(frame)

    def repeated(self, latent: int) -> bool:
        return self.uses(latent, self.frames[latent]) > len(self.clips[latent])

    def chain(self, latent: int, other: int) -> set[int]:
        """The latents that must trade frames together for every window to stay free of repeats."""
        pair, found, pending = (self.frames[latent], other), {latent}, [latent]
        while pending:
            i = pending.pop()
            near = range(self.behind[i], self.ahead[i] + 1)
            pending += (linked := [j for j in near if self.frames[j] in pair and j not in found])
            found.update(linked)
        return found

    def trade(self, latents: set[int], a: int, b: int) -> int:
        """Swaps frames a and b on `latents`, and returns the change in repeated pairs."""
        change = 0
        for latent in latents:
            old = self.frames[latent]
            self.frames[latent] = new = a + b - old
            for counts in self.clips[latent]:
                counts[old] -= 1
                change += counts[new] - counts[old]
                counts[new] += 1
        return change


def _search(colouring: _Colouring, window: int, chance: random.Random) -> list[int]:
    """The frames with the fewest repeats that trading along chains finds."""
    frames = colouring.frames
    best, excess, effort = frames.copy(), 0, min(SEARCH_EFFORT, 500 * len(frames))
    while effort > 0 and (repeats := list(filter(colouring.repeated, range(len(frames))))):
        for latent in chance.choices(repeats, k=min(effort, len(frames)) // 4 + 1):
            # Other latents move too, and a worse trade is sometimes kept, to leave dead ends.
            mover = latent if chance.random() < 0.7 else chance.randrange(len(frames))
            a, b = frames[mover], chance.randrange(window)
            chain = colouring.chain(mover, b)
            change = colouring.trade(chain, a, b)
            if change > 0 and chance.random() > 0.03**change:
                change += colouring.trade(chain, a, b)
            if (excess := excess + change) < 0:
                best, excess = frames.copy(), 0
            if (effort := effort - len(chain)) <= 0:
                break
    return best


def base_frames(length: int, window: int, calls: Sequence[Sequence[int]]) -> list[int]:
    """For each latent, a frame in range(window). The first window keeps its own."""
    if length <= window:
        return list(range(length))
    chance = random.Random(0)  # the order belongs to the plan; the seed only chooses the noise
    colouring = _Colouring(length, window, calls)
    frames = colouring.frames
    for latent in range(length):
        free = sorted(set(range(window)).difference(frames[colouring.behind[latent] :]))
        chance.shuffle(free)
        colouring.append(min(free, key=lambda frame: colouring.uses(latent, frame)))

    best = _search(colouring, window, chance)
    names = {frame: latent for latent, frame in enumerate(best[:window])}
    return [names[frame] for frame in best]
