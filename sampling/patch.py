"""What a node does to a model: clone it, store settings, and register one sampler hook."""

from dataclasses import replace
from typing import Any

from comfy.patcher_extension import WrappersMP

from .families import family_of
from .neighbours import refuse_context_windows
from .run import KEY, sample
from .settings import Settings
from .version import require_supported_host


def patched(model: Any, **parts: Any) -> Any:
    """A clone of `model` whose Settings have `parts` replaced."""
    require_supported_host()
    family_of(model.model)
    refuse_context_windows(model.model_options)
    clone = model.clone()
    clone.model_options[KEY] = replace(clone.model_options.get(KEY, Settings()), **parts)
    clone.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, KEY)
    clone.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, KEY, sample)
    return clone
