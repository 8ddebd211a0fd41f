"""How a worker builds the same model from its own files, and what it cannot build."""

import inspect
import os
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import folder_paths
from blake3 import blake3
from comfyui_version import __version__

from ...models.family import Cond
from ...models.names import MODEL_FOLDERS
from ..other_patches import PER_CALL_WRAPPERS, Options, needs_one_device
from .parcels import Packer, packed

# Of a patcher, apart from its LoRAs.
PATCHES = (
    *("object_patches", "weight_wrapper_patches", "callbacks", "injections", "attachments"),
    "force_cast_weights",
)


@cache
def versions() -> dict[str, str]:
    """Git may have changed the line ends on one machine."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix)
    source = "".join(file.read_text("utf-8") for file in files)
    return {"ComfyUI": __version__, "Diff-VF": blake3(source.encode()).hexdigest()[:8]}


def digest(path: str) -> str:
    return _digest(path, os.stat(path).st_mtime_ns)


@lru_cache(16)
def _digest(path: str, modified: int) -> str:
    return blake3(max_threads=blake3.AUTO).update_mmap(path).hexdigest()


def files_named(name: str) -> Iterator[str]:
    for folder in MODEL_FOLDERS:
        for own in folder_paths.get_filename_list(folder):
            if Path(own).name == name:
                yield folder_paths.get_full_path(folder, own)


def refusal(name: str, reason: object) -> ValueError:
    return ValueError(f"Workers cannot reproduce {name}: {reason}. Remove it, or bypass Workers.")


def loader_of(patcher: Any) -> tuple[str, bytes]:
    """The model's file, and the call that loads it. Another card would choose another dtype."""
    if not patcher.cached_patcher_init:
        raise refusal("this model's loader", "only those that support multi-GPU can be repeated")
    load, (path, *arguments), *output = patcher.cached_patcher_init
    named = inspect.signature(load).bind(path, *arguments).arguments
    del named[next(iter(named))]
    named["model_options"] = {"dtype": patcher.model_dtype(), **named.get("model_options", {})}
    return path, packed((load, named, output))


def require_portable(patcher: Any, options: Options, conds: Sequence[Cond]) -> None:
    if name := needs_one_device(patcher, options, conds):
        raise refusal(name, "it works on one device only")
    for key, name in (("control", "a ControlNet"), ("gligen", "GLIGEN")):
        if any(cond.get(key) for cond in conds):
            raise refusal(name, "it holds a model of its own")
    for key in patcher.additional_models.keys() - {"multigpu"}:
        raise refusal(f"the patch '{key}'", "it holds a model of its own")


def per_call(options: Options) -> Options:
    """The options that the model reads. The rest belong to the sampler, as does LazyCache."""
    inner = {key: own for key, own in options["transformer_options"].items() if key != "easycache"}
    wrappers = inner.get("wrappers", {})
    inner["wrappers"] = {kind: wrappers[kind] for kind in PER_CALL_WRAPPERS if kind in wrappers}
    keys = {"model_function_wrapper", "torch_compile_kwargs"} & options.keys()
    return {"transformer_options": inner, **{key: options[key] for key in keys}}


def packed_or_refused(patches: dict[Any, Any], pack: Packer, within: str = "") -> bytes:
    """An error names the innermost entry that cannot be sent."""
    try:
        return pack(patches)
    except Exception as error:
        for key, value in patches.items():
            name = f"{within}/{key}".lstrip("/")
            if isinstance(value, dict):
                packed_or_refused(value, pack, name)
            elif len(patches) > 1:
                packed_or_refused({key: value}, pack, within)
            else:
                raise refusal(f"the patch '{name}'", error) from None
        raise
