"""Which rows of a pass attend to which. It is the same in every block, so it is worked out once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import batched, groupby

from ..models.rows import Rows
from ..models.tokens import REFERENCES, VIDEO, Attention, Cell, Cells, Tokens, Untimed
from ..plan.bands import band_around

Shares = Mapping[int, float]  # by the index of a prompt


@dataclass(frozen=True)
class Route:
    """Queries that share their keys."""

    queries: Rows
    keys: Rows
    untimed: Rows  # further keys: text and references
    # The slot before which untimed tokens appear to lie, so that they are as near as in training.
    origin: int
    share: float = 1.0  # of the answer, during a crossfade
    untimed_queries: bool = False


@dataclass(frozen=True)
class Piece:
    """The cells of the first stream that go through a block together."""

    slots: range
    untimed: tuple[Untimed, ...] = ()

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        return *self.untimed, *self.slots


class Router:
    def __init__(
        self, tokens: Tokens, window: int, shares: Sequence[Shares], prompts: Sequence[Rows]
    ) -> None:
        """`shares` are each slot's, and `prompts` are in the text of cross-attention."""
        self.tokens, self.window, self.shares, self.prompts = tokens, window, shares, prompts
        # Every block asks the same.
        self.rows = cache(partial(_rows_of, tokens.streams))
        self.known_prompts: dict[Piece, dict[int, Rows]] = {}

    def pieces(self, size: int) -> list[Piece]:
        """Text and references go with the last slot that they attend to."""
        untimed = [cell for cell in self.tokens.streams[VIDEO] if isinstance(cell, Untimed)]
        return [
            Piece(
                range(slots[0], slots[-1] + 1),
                tuple(cell for cell in untimed if self._opening(cell)[-1] in slots),
            )
            for slots in batched(range(len(self.shares)), size, strict=False)
        ]

    def cells_of(self, piece: Piece, stream: int) -> Sequence[Cell]:
        """Any other stream is small, and goes whole with every piece."""
        return piece.cells if stream == VIDEO else tuple(self.tokens.streams[stream])

    def call_rows(self, piece: Piece, stream: int) -> Rows:
        """The rows of `stream` that a block is given with `piece`."""
        rows = self.rows(stream, self.cells_of(piece, stream))
        return rows | self.tokens.filler if stream == VIDEO else rows

    def prompt_rows(self, piece: Piece) -> dict[int, Rows]:
        if piece not in self.known_prompts:
            streams = range(len(self.tokens.streams))
            cells = [cell for stream in streams for cell in self.cells_of(piece, stream)]
            self.known_prompts[piece] = {n: self.prompts[n] for n in self.prompts_of(cells)}
        return self.known_prompts[piece]

    def readers(self, piece: Piece, stream: int, prompt: int) -> dict[float, Rows]:
        """The rows of a call that read `prompt`, by their share of it."""
        by_share: defaultdict[float, list[Cell]] = defaultdict(list)
        for cell in self.cells_of(piece, stream):
            if share := self.shares_of(cell).get(prompt):
                by_share[share].append(cell)
        locate = self.call_rows(piece, stream).locate
        return {share: locate(self.rows(stream, tuple(cells))) for share, cells in by_share.items()}

    def shares_of(self, cell: Cell) -> Shares:
        if isinstance(cell, int):
            return self.shares[cell]
        return self.shares[0] if cell.prompt is None else {cell.prompt: 1.0}

    def prompts_of(self, cells: Sequence[Cell]) -> list[int]:
        return sorted({prompt for cell in cells for prompt in self.shares_of(cell)})

    def routes(self, attention: Attention, cells: Sequence[Cell], width: int) -> list[Route]:
        """For a band of `width`. Neighbours that have the same keys, as at the ends, are one."""
        has_text = Untimed(0) in self.tokens.streams[attention.keys]
        routes = [
            route
            for prompt in (self.prompts_of(cells) if has_text else [None])
            for route in self._under(prompt, attention, cells, width)
            if route.queries
        ]
        alike = groupby(routes, lambda route: replace(route, queries=Rows()))
        return [
            replace(route, queries=Rows.union(each.queries for each in group))
            for route, group in alike
        ]

    def _under(
        self, prompt: int | None, attention: Attention, cells: Sequence[Cell], width: int
    ) -> Iterator[Route]:
        places, length = self.tokens.streams[attention.queries], len(self.shares)
        untimed = self.rows(attention.keys, (Untimed(prompt), REFERENCES))
        sound, heard = self.tokens.sound, []
        for cell in filter(places.__contains__, cells):
            if not (share := 1.0 if prompt is None else self.shares_of(cell).get(prompt)):
                continue
            if isinstance(cell, Untimed):
                slots = self._opening(cell)
                keys = self.rows(attention.keys, slots)
                yield Route(places[cell], keys, untimed, slots[0], share, untimed_queries=True)
                continue
            clip = band_around(cell, self.window, length)
            origin = clip.start if untimed else 0
            keys = self.rows(attention.keys, band_around(cell, width, length))
            yield Route(places[cell] - sound, keys, untimed, origin, share)
            if voice := places[cell] & sound:  # a word lasts longer than a narrow band
                heard.append(Route(voice, self.rows(attention.keys, clip), untimed, origin, share))
        yield from heard

    def _opening(self, cell: Untimed) -> tuple[int, ...]:
        """Text and references attend to the first window of their slots, as in a native clip."""
        reading = (n for n, shares in enumerate(self.shares) if cell.prompt in (None, *shares))
        return tuple(reading)[: self.window]


def _rows_of(streams: Sequence[Cells], stream: int, cells: Sequence[Cell]) -> Rows:
    places = streams[stream]
    return Rows.union(places[cell] for cell in cells if cell in places)
