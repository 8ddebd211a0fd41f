"""Attention in bands, as one masked softmax over the whole video in the stock, unpatched model.

It shares no code with the pack: each family's token order and rotary frequencies are written out
here. Only the list of who attends to whom comes from outside.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import count

import torch

REFERENCE = "reference"


@dataclass
class Rope:
    rates: torch.Tensor  # radians for each unit of time, [heads or 1, pairs]
    halves: bool
    time: callable  # of a latent
    span: callable  # of a number of latents

    def turned(self, x, times):
        """[B, heads, tokens, channels], each token rotated on by its own time."""
        angles = times[:, None] * self.rates[:, None].double()
        pairs = self.rates.shape[1]
        first = list(range(pairs)) if self.halves else list(range(0, 2 * pairs, 2))
        second = [n + (pairs if self.halves else 1) for n in first]
        result = x.clone()
        result[..., first] = x[..., first] * angles.cos() - x[..., second] * angles.sin()
        result[..., second] = x[..., first] * angles.sin() + x[..., second] * angles.cos()
        return result


def flux_rope(theta):
    """Twelve channels a head, of which the first four are time."""
    return Rope(torch.tensor([[1, theta**-0.5, 0, 0, 0, 0]]), False, float, float)


def minimax_frames(latents):
    return sum((1, 4, 4, 4, 4)[n % 5] for n in range(latents))


def minimax_rope(network):
    def span(latents):
        return math.copysign(minimax_frames(abs(latents)) * 5 / 3, latents)

    return Rope(torch.cat([network.rope.inv_freq, torch.zeros(4)])[None], True, span, span)


def ltx_rope(axes, middle):
    """Two heads of twelve channels. Time is in frames at 25 fps, over a range of 20 seconds."""
    rates = torch.zeros(12 // axes, axes)
    rates[:, 0] = 100 ** torch.linspace(0, 1, 12 // axes) * math.pi / 20 / 25

    def time(latent):
        start, end = max(8 * latent - 7, 0), 8 * latent + 1
        return (start + end) / 2 if middle else start

    return Rope(rates.view(2, 6), False, time, lambda latents: 8.0 * latents)


@dataclass
class Sequence:
    """A label for each token: its latent, REFERENCE, ("text", prompt), or None for padding."""

    labels: list
    rope: Rope
    offsets: dict | None = None  # extra time for some labels


def each(labels, size):
    return [label for label in labels for _ in range(size)]


@dataclass
class Rules:
    groups: callable  # of a block's number: [(latents, [(key latent, distance)], place)]
    shares: list  # for each latent, {prompt: share}
    window: int
    text_length: int

    def shares_of(self, label):
        if isinstance(label, tuple):
            return {label[1]: 1.0}
        return self.shares[0 if label == REFERENCE else label]

    def rows(self, block, labels):
        """(query labels, the latent that distances count from, its keys, its place in a clip)."""
        found = [(own, own[0], keys, place) for own, keys, place in self.groups(block)]
        for label in {label for label in labels if isinstance(label, str | tuple)}:
            latents = range(len(self.shares))
            if label != REFERENCE:
                latents = [latent for latent in latents if label[1] in self.shares[latent]]
            opening = [(latent, place) for place, latent in enumerate(latents[: self.window])]
            found.append(([label], 0, opening, 0))
        return found


def softmax_attention(q, k, v, allowed):
    """`allowed` is how many times each key counts."""
    return (q @ k.mT / math.sqrt(q.shape[-1]) + allowed.double().log()).softmax(-1) @ v


def across_time(q, k, v, queries, keys, rules, block):
    rope, offsets, result = keys.rope, keys.offsets or {}, torch.zeros_like(q)
    q = rope.turned(q, torch.tensor([offsets.get(label, 0.0) for label in queries.labels]))
    for own, origin, distances, place in rules.rows(block, queries.labels):

        def move(latent, distance, origin=origin):
            if distance == latent - origin:
                return 0.0
            return rope.time(origin) + rope.span(distance) - rope.time(latent)

        for prompt in {prompt for label in own for prompt in rules.shares_of(label)}:
            moves = {latent: move(latent, distance) for latent, distance in distances}
            counts = Counter(latent for latent, _ in distances)
            for label in (REFERENCE, ("text", prompt)):
                moves[label] = move(0, -place) + offsets.get(label, 0.0)
            times = torch.tensor([moves.get(label, 0.0) for label in keys.labels], dtype=q.dtype)
            allowed = torch.tensor([counts.get(label, label in moves) for label in keys.labels])
            weights = [
                rules.shares_of(label).get(prompt, 0) if label in own else 0
                for label in queries.labels
            ]
            answer = softmax_attention(q, rope.turned(k, times), v, allowed)
            result += torch.tensor(weights)[:, None] * answer
    return result


def to_text(q, k, v, queries, rules, mask):
    result = torch.zeros_like(q)
    for prompt in range(k.shape[2] // rules.text_length):
        allowed = torch.arange(k.shape[2]) // rules.text_length == prompt
        if mask is not None:
            allowed &= mask.flatten() == 0
        weights = [rules.shares_of(label).get(prompt, 0) for label in queries.labels]
        result += torch.tensor(weights)[:, None] * softmax_attention(q, k, v, allowed)
    return result


def masked(model, script, rules):
    """`script` lists every attention of one pass: (block, queries, keys), (queries,), or None."""
    turns = count()

    def attention(stock, q, k, v, heads, mask=None, **options):
        entry = script[next(turns) % len(script)]
        if entry is None:
            return stock(q, k, v, heads, mask=mask, **options)
        if not options.get("skip_reshape"):
            q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
        q, k, v = q.double(), k.double(), v.double()
        if len(entry) == 1:
            result = to_text(q, k, v, entry[0], rules, mask)
        else:
            block, queries, keys = entry
            result = across_time(q, k, v, queries, keys, rules, block)
        return result.transpose(1, 2).flatten(2).float()

    clone = model.clone()
    clone.model_options["transformer_options"]["optimized_attention_override"] = attention
    return clone
