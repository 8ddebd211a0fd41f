"""What every node that patches a model does with its settings."""

from typing import Any

from ..engine.run import hooks
from ..engine.ui.report import Report


def patched(model: Any, **parts: Any) -> Any:
    return hooks.patched(model, Report, **parts)
