"""Attention in bands, as one masked softmax over the whole video in the stock, unpatched model.

It shares no code with the pack: each family's token order and rotary frequencies are written out
here, as are the rules for bands, heads and the reference. Only the noised reference clips, and
their weight at each latent, come from outside.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import torch

REFERENCE = "reference"
PICTURE = 4  # tokens


@dataclass
class Rope:
    rates: torch.Tensor  # radians for each unit of time, [heads or 1, pairs]
    halves: bool
    time: callable  # of a latent

    def turned(self, x, times):
        """[B, heads, tokens, channels], each token rotated on by its own time."""
        return self._mixed(x, times[:, None] * self.rates[:, None].double())

    def averaged(self, x, distances):
        """The mean of `x` at each of `distances` before and after."""
        step = self.time(2) - self.time(1)
        ones = torch.ones(x.shape[2], dtype=x.dtype)
        moved = [self.turned(x, sign * n * step * ones) for n in distances for sign in (1, -1)]
        return torch.stack(moved).mean(0)

    def _mixed(self, x, angles):
        pairs = self.rates.shape[1]
        first = list(range(pairs)) if self.halves else list(range(0, 2 * pairs, 2))
        second = [n + (pairs if self.halves else 1) for n in first]
        result = x.clone()
        result[..., first] = x[..., first] * angles.cos() - x[..., second] * angles.sin()
        result[..., second] = x[..., first] * angles.sin() + x[..., second] * angles.cos()
        return result


def flux_rope(theta):
    """Twelve channels a head, of which the first four are time."""
    return Rope(torch.tensor([[1, theta**-0.5, 0, 0, 0, 0]]), False, float)


def minimax_frames(latents):
    return sum((1, 4, 4, 4, 4)[n % 5] for n in range(latents))


def minimax_rope(network):
    def time(latent):
        return minimax_frames(latent) * 5 / 3

    return Rope(torch.cat([network.rope.inv_freq, torch.zeros(4)])[None], True, time)


def ltx_rope(axes, middle):
    """Two heads of twelve channels. Time is in frames at 25 fps, over a range of 20 seconds."""
    rates = torch.zeros(12 // axes, axes)
    rates[:, 0] = 100 ** torch.linspace(0, 1, 12 // axes) * math.pi / 20 / 25

    def time(latent):
        start, end = max(8 * latent - 7, 0), 8 * latent + 1
        return (start + end) / 2 if middle else start

    return Rope(rates.view(2, 6), False, time)


@dataclass
class Sequence:
    """A label for each token: its latent, REFERENCE, ("text", prompt), or None for padding."""

    labels: list
    rope: Rope
    first_picture: int | None = None  # None: no head is measured here
    offsets: dict = field(default_factory=dict)  # extra time for some labels
    sound: range = range(0)  # the rows of sound that share the pictures' attention
    delay: float = 0.0  # how much later all of it lies than in a reference clip


def each(labels, size):
    return [label for label in labels for _ in range(size)]


@dataclass
class Rules:
    shares: list  # for each latent, {prompt: share}
    window: int
    wide: int
    text_length: int
    fusion: float = 0.0
    # For each clip: {block: (q, k, v, mask)}, the weights, and the shares of other prompts.
    references: list = field(default_factory=list)
    blocks: int = 1
    limits: tuple = (0.15, 0.3)

    def shares_of(self, label):
        if isinstance(label, tuple):
            return {label[1]: 1.0}
        return self.shares[0 if label == REFERENCE else label]

    def band(self, label, width):
        latents = range(len(self.shares))
        if not isinstance(label, int):
            reading = [n for n in latents if label == REFERENCE or label[1] in self.shares[n]]
            return reading[: self.window]
        ahead = max(min(2, width // 2), math.ceil((width - 1) / 4))
        last = min(max(label + ahead, width - 1), latents[-1])
        return [n for n in latents if last - width < n <= last]


def softmax_attention(q, k, v, allowed=None):
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    return (scores if allowed is None else scores + allowed.double().log()).softmax(-1) @ v


def in_bands(q, k, v, queries, keys, rules, width):
    """Every head in a band of `width`, one latent at a time."""
    rope, result = keys.rope, torch.zeros_like(q)
    rows_of = defaultdict(list)
    for row, label in enumerate(queries.labels):
        rows_of[label, row in queries.sound].append(row)
    for (label, is_sound), rows in rows_of.items():
        band = rules.band(label, rules.window if is_sound else width)
        # Text and references lie as far before a native clip around the query as they did before 0.
        delay = rope.time(rules.band(label, rules.window)[0]) - rope.time(0)

        def moved(x, labels, delay=delay):
            times = [0 if isinstance(n, int) else delay + keys.offsets.get(n, 0) for n in labels]
            return rope.turned(x, torch.tensor(times, dtype=x.dtype))

        asking, moved_keys = moved(q[:, :, rows], [label]), moved(k, keys.labels)
        for prompt, share in rules.shares_of(label).items():
            seen = {*band, REFERENCE, ("text", prompt)}
            allowed = torch.tensor([n in seen for n in keys.labels])
            result[:, :, rows] += share * softmax_attention(asking, moved_keys, v, allowed)
    return result


def clip_pictures(tokens, first, latents):
    """A clip's pictures, by latent. A negative `first` counts them from the end."""
    start = tokens.shape[2] - latents * PICTURE if first < 0 else first
    return tokens[:, :, start : start + latents * PICTURE].unflatten(2, (latents, PICTURE))


def far_shares(q, k, mask, first, latents):
    scores = clip_pictures(q, first, latents).flatten(2, 3) @ k.mT / math.sqrt(q.shape[-1])
    attention = (scores if mask is None else scores + mask.view(-1)).softmax(-1)
    by_latent = clip_pictures(attention.mT, first, latents).sum(3).unflatten(3, (latents, PICTURE))
    times = torch.arange(latents)
    return (by_latent.mean(4) * ((times[:, None] - times).abs() > 2)).sum(2).mean(2)[0]


def to_reference(q, k, v, sequence, rules, latents):
    """What the video's pictures `q` [B, heads, T, PICTURE, channels] find in a clip's k and v."""
    rope, first = sequence.rope, sequence.first_picture

    def timeless(x, times, delay=0.0):
        times = torch.tensor(each([-rope.time(n) - delay for n in times], PICTURE), dtype=x.dtype)
        return rope.turned(x.flatten(2, 3), times)

    chosen = sorted({round(1 + n * (latents - 2) / 3) for n in range(4)})
    k, v = (clip_pictures(x, first, latents)[:, :, chosen] for x in (k, v))
    k = rope.averaged(timeless(k, chosen), range(3, rules.window))
    answer = softmax_attention(timeless(q, range(q.shape[2]), sequence.delay), k, v.flatten(2, 3))
    return answer.view_as(q)


def across_time(q, k, v, queries, keys, rules, block):
    first, length = queries.first_picture, len(rules.shares)
    among_pictures = first is not None and queries is keys
    wide = in_bands(q, k, v, queries, keys, rules, rules.wide if among_pictures else rules.window)
    if block is None or not (among_pictures and rules.references):
        return wide
    beyond, far = rules.limits
    shares = [
        far_shares(clip[block][0], clip[block][1], clip[block][3], first, clip["latents"])
        for clip, *_ in rules.references
    ]
    held = [(share > far) & ((block + 0.5) / rules.blocks > 0.5) for share in shares]
    is_wide = (shares[0] > beyond) & ~torch.stack(held).any(0)
    result = wide.where(is_wide[:, None, None], in_bands(q, k, v, queries, keys, rules, 5))
    pictures, asking = clip_pictures(result, first, length), clip_pictures(q, first, length)
    band, odds = pictures.clone(), rules.fusion / (1 - rules.fusion)
    for (clip, weights, reprompted), m, heads in zip(rules.references, shares, held, strict=True):
        change = to_reference(asking, *clip[block][1:3], queries, rules, clip["latents"]) - band
        change -= change.mean(3, keepdim=True) * torch.tensor(reprompted)[:, None, None]
        c = heads * odds * m / (1 - m + odds * m)
        pictures += c[:, None, None, None] * torch.tensor(weights)[:, None, None] * change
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


def by_head(tensors, heads, options):
    if not options.get("skip_reshape"):
        tensors = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in tensors)
    return [x.double() for x in tensors]


def recording(script, found):
    """An override that puts the tensors of each block's attention among pictures into `found`."""
    turns = count()

    def attention(stock, q, k, v, heads, mask=None, **options):
        block, *sequences = script[next(turns)] or [None]
        is_among_pictures = sequences and sequences[0] is sequences[1]
        if is_among_pictures and sequences[0].first_picture is not None:
            found[block] = (*by_head((q, k, v), heads, options), mask)
        return stock(q, k, v, heads, mask=mask, **options)

    return attention


def masked(model, script, rules):
    """`script` lists every attention of one pass: (block, queries, keys), (queries,), or None."""
    turns = count()

    def attention(stock, q, k, v, heads, mask=None, **options):
        entry = script[next(turns) % len(script)]
        if entry is None:
            return stock(q, k, v, heads, mask=mask, **options)
        q, k, v = by_head((q, k, v), heads, options)
        if len(entry) == 1:
            result = to_text(q, k, v, entry[0], rules, mask)
        else:
            block, queries, keys = entry
            result = across_time(q, k, v, queries, keys, rules, block)
        return result.transpose(1, 2).flatten(2).float()

    clone = model.clone()
    clone.model_options["transformer_options"]["optimized_attention_override"] = attention
    return clone
