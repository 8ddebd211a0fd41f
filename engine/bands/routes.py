"""Which cells attend to which in one block, and in what order its pieces run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..models.tokens import REFERENCES, Cell, Untimed
from ..plan import bands
from ..plan.bands import Band, Key
from ..plan.passes import Pass

Shares = Mapping[int, float]  # by the index of a prompt


@dataclass(frozen=True)
class Route:
    """Queries that share their keys."""

    queries: Sequence[Cell]
    origin: int  # the slot from which distances count
    keys: Sequence[tuple[Cell, Key]]
    untimed: Key  # text and references lie before slot 0, and move as that slot would

    def under(self, prompt: int | None) -> list[tuple[Cell, Key]]:
        untimed = dict.fromkeys((Untimed(prompt), REFERENCES))
        return [*((cell, self.untimed) for cell in untimed), *self.keys]


@dataclass(frozen=True)
class Router:
    call: Pass
    band: Band
    shares: Sequence[Shares]  # for each slot

    def shares_of(self, cell: Cell) -> Shares:
        if isinstance(cell, int):
            return self.shares[cell]
        return self.shares[self.call.run.start] if cell.prompt is None else {cell.prompt: 1.0}

    def prompts_of(self, cells: Sequence[Cell]) -> list[int]:
        return sorted({prompt for cell in cells for prompt in self.shares_of(cell)})

    def needs(self, routes: Sequence[Route]) -> set[Cell]:
        return {
            cell
            for route in routes
            for prompt in self.prompts_of(route.queries)
            for cell, _ in route.under(prompt)
        }

    def routes(self, untimed: Sequence[Untimed], block: int, blocks: int) -> list[Route]:
        """In an order that needs few keys before their own piece has run."""
        timed = [_timed(group) for group in bands.groups(self.call, self.band, block, blocks)]
        return sorted([*timed, *map(self._untimed, untimed)], key=_last_own_slot)

    def _untimed(self, cell: Untimed) -> Route:
        slots: Sequence[int] = self.call.run
        if cell.prompt is not None:
            reading = [slot for slot, shares in enumerate(self.shares) if cell.prompt in shares]
            slots = [slot for slot in reading if slot in self.call.run] or reading
        keys = bands.opening(slots, self.band)
        return Route([cell], 0, [(key.slot, key) for key in keys], Key(0, 0))


def _timed(group: bands.Group) -> Route:
    keys = [(key.slot, key) for key in group.keys]
    return Route(group.queries, group.queries[0], keys, untimed=Key(0, -group.place))


def _last_own_slot(route: Route) -> int:
    last = route.queries[-1]
    return last if isinstance(last, int) else route.keys[-1][1].slot


def pieces(routes: Sequence[Route], size: int) -> Iterator[list[Route]]:
    """Whole routes, with at most `size` slots between them unless one route has more."""
    piece: list[Route] = []
    slots = 0
    for route in routes:
        own = sum(isinstance(cell, int) for cell in route.queries)
        if slots and slots + own > size:
            yield piece
            piece, slots = [], 0
        piece.append(route)
        slots += own
    yield piece
