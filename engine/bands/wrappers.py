"""Wrappers that last for one call of the model."""

from collections.abc import Callable
from typing import Any

KEY = "diffvf_call"


def with_wrapper(options: dict[str, Any], kind: str, wrapper: Callable[..., Any]) -> dict[str, Any]:
    """A copy of a model's `options`, with `wrapper` inside all others of its `kind`."""
    inner = options["transformer_options"]
    wrappers = inner.get("wrappers", {})
    of_kind = wrappers.get(kind, {})
    wrappers = wrappers | {kind: of_kind | {KEY: [*of_kind.get(KEY, ()), wrapper]}}
    return options | {"transformer_options": inner | {"wrappers": wrappers}}
