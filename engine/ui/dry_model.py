"""A loader's model without its network, known by its file's header or else by the file's name."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import comfy.model_detection
import comfy.supported_models
import folder_paths
import safetensors
import torch

from ..models import names


class Unknown(Exception):
    """Only a real run can tell. The message names what."""


@dataclass(frozen=True)
class BareModel:
    model: Any
    weight_bytes: int | None = None  # None: there was only a name to go by


def bare_model(file_names: Iterable[str]) -> BareModel:
    for name in file_names:
        paths = (folder_paths.get_full_path(folder, name) for folder in names.MODEL_FOLDERS)
        for path in filter(None, paths):
            with suppress(Exception):  # it may be any file, and ComfyUI's detection may read values
                return _by_header(path, os.path.getmtime(path))
        for pattern, kind in names.FILE_NAMES.items():
            if re.search(pattern, name.lower()):
                return _by_class(kind, patched_in_time=bool(re.search(names.TIME_PATCHES, name)))
    raise Unknown("the model")


@lru_cache(16)
def _by_header(path: str, modified: float) -> BareModel:
    with safetensors.safe_open(path, "pt") as file:
        shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
        metadata = file.metadata()
    weights = {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}
    prefix = comfy.model_detection.unet_prefix_from_state_dict(weights)
    prefix = prefix if any(key.startswith(prefix) for key in weights) else ""
    config = comfy.model_detection.model_config_from_unet(weights, prefix, metadata=metadata)
    counts = [(key.startswith(prefix), own.numel()) for key, own in weights.items()]
    share = sum(count for ours, count in counts if ours) / sum(count for _, count in counts)
    return BareModel(_without_network(config), round(share * os.path.getsize(path)))


@lru_cache(64)  # ComfyUI logs a line for every model that it builds
def _by_class(kind: str, patched_in_time: bool) -> BareModel:
    config = getattr(comfy.supported_models, kind)({"patch_size_t": 2 if patched_in_time else None})
    return BareModel(_without_network(config))


def _without_network(config: Any) -> Any:
    config.unet_config["disable_unet_model_creation"] = True
    model = config.get_model({})
    model.diffusion_model = torch.nn.Identity()
    model.diffusion_model.dtype = torch.bfloat16
    model.diffusion_model.patch_size_t = config.unet_config.get("patch_size_t")
    return model
