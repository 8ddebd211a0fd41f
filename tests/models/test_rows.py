"""Rows behave as sets of indices."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from diffvf.engine.models.rows import Rows

SETS = st.sets(st.integers(0, 29), min_size=1)


def rows(indices):
    return Rows.union(Rows.between(n, n + 1) for n in indices)


def listed(own):
    return [n for span in own.spans for n in span]


@given(SETS, SETS, st.integers(0, 30), st.integers(0, 30))
def test_union_within_and_locate(some, others, start, stop):
    both = rows(some) | rows(others)
    assert listed(both) == sorted(some | others) and len(both) == len(some | others)
    assert listed(both.within(start, stop)) == [
        n - start for n in listed(both) if start <= n < stop
    ]
    assert [listed(both)[n] for n in listed(both.locate(rows(some)))] == sorted(some)


@given(SETS)
def test_take_and_put(some):
    values, target = torch.arange(1, 31), torch.zeros(30, dtype=torch.long)
    rows(some).put(target, Rows.between(0, len(some)), rows(some).take(values, 0), 0)
    assert target.tolist() == [n + 1 if n in some else 0 for n in range(30)]
