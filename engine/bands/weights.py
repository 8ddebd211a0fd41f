"""Casting a block's weights once for all of its pieces.

Weights that do not fit the device are moved, dequantised and given their LoRA in every call of a
layer. A layer that ComfyUI has prefetched would even get its LoRA once more each time.
"""

import copy
from contextlib import AbstractContextManager

import comfy.ops
import torch
from comfy.quant_ops import QuantizedTensor
from torch import Tensor
from torch.nn import Module

from .stand_ins import standing_in

# What ComfyUI's dynamic VRAM keeps on a layer: its place on the device, and a transfer under way.
DYNAMIC = ("_v", "_prefetch")


def holding_weights(block: Module, like: Tensor) -> AbstractContextManager[None]:
    """`like` is the hidden state, whose device and type the weights take."""
    layers = ((path, layer) for path, layer in block.named_modules() if _is_cast(layer, like))
    return standing_in(block, {path: _held(layer, like) for path, layer in layers})


def _is_cast(layer: Module, like: Tensor) -> bool:
    """Another pack's layers, such as GGUF's, cast in ways of their own."""
    weight = getattr(layer, "weight", None)
    if weight is None or not (hasattr(layer, "_v") or type(layer).__module__ == "comfy.ops"):
        return False
    is_patched = layer.weight_function or layer.bias_function or hasattr(layer, "_v")
    return bool(
        is_patched or weight.device != like.device or weight.dtype != _type_for(layer, like)
    )


def _multiplies_as_stored(layer: Module) -> bool:
    if layer.weight_function or layer.bias_function:
        return False
    if isinstance(layer.weight, QuantizedTensor):
        return not (layer._full_precision_mm or getattr(layer, "comfy_force_cast_weights", False))
    return isinstance(layer, comfy.ops.fp8_ops.Linear) and layer.weight.dtype == torch.float8_e4m3fn


def _type_for(layer: Module, like: Tensor) -> torch.dtype:
    """A model may keep a few layers in a finer type than the rest."""
    stored = layer.get_parameter("weight").dtype
    if _multiplies_as_stored(layer):
        return stored
    declared = getattr(layer, "weight_comfy_model_dtype", stored)
    return declared if declared.itemsize > like.dtype.itemsize else like.dtype


def _held(layer: Module, like: Tensor) -> Module:
    """A layer of the same class, whose own cast has nothing left to do."""
    dtype, as_stored = _type_for(layer, like), _multiplies_as_stored(layer)
    weight, bias, stream = comfy.ops.cast_bias_weight(
        layer,
        dtype=dtype,
        device=like.device,
        bias_dtype=like.dtype if as_stored else dtype,
        offloadable=True,
        compute_dtype=like.dtype,
        want_requant=as_stored,
    )
    held = copy.copy(layer)
    # Copies, since the next layer's cast may use the same buffer.
    tensors = {"weight": weight.clone(), "bias": None if bias is None else bias.clone()}
    comfy.ops.uncast_bias_weight(layer, weight, bias, stream)
    vars(held).update(
        _parameters=layer._parameters | tensors,
        weight_function=[],
        bias_function=[],
        comfy_cast_weights=True,  # a few layers are fed another type than the hidden state's
        comfy_force_cast_weights=not as_stored,  # or it would quantise its input
    )
    for name in DYNAMIC:
        vars(held).pop(name, None)
    return held
