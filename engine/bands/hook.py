"""Installing the bands for one pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.torch_helpers.torch_compile import COMPILE_KEY, TORCH_COMPILE_KWARGS
from torch import Tensor
from torch.nn import Module

from ..models.tokens import Args, Contents, Tokens
from .blocks import OVERRIDE, AttentionBypassed, Block, PiecedBlocks
from .order import COND, PassOrder
from .stand_ins import embedding_in_pieces, standing_in
from .wrappers import with_wrapper


def with_bands(options: dict[str, Any]) -> dict[str, Any]:
    """A model's options, for a call that is a pass.

    A compiled network would ignore our hooks or break at each, so its blocks are compiled instead.
    """
    compiling = options.get(TORCH_COMPILE_KWARGS)
    options = with_wrapper(options, WrappersMP.APPLY_MODEL, partial(_attend_in_bands, compiling))
    options["transformer_options"]["wrappers"][WrappersMP.APPLY_MODEL].pop(COMPILE_KEY, None)
    return options


def _blocks_of(tokens: type[Tokens], network: Module) -> dict[tuple[str, int], Module]:
    """By the keys under which ComfyUI looks for their replacements, in the order of running."""
    return {
        (kind, index): block
        for kind, attribute in tokens.blocks.items()
        for index, block in enumerate(getattr(network, attribute))
    }


def _stand_ins(order: PassOrder, blocks: PiecedBlocks, model: Any) -> dict[str, Callable[..., Any]]:
    """For the layers that would take a whole pass at once, and that ComfyUI has no hook for."""
    network, kind = model.diffusion_model, order.kind
    embed = partial(embedding_in_pieces, order.band.window, model.get_dtype_inference())
    found: dict[str, Callable[..., Any]] = {
        name: partial(embed, network.get_submodule(name)) for name in kind.embeddings
    }
    for name in kind.side_blocks:
        for index, layers in enumerate(network.get_submodule(name).children()):
            in_pieces = partial(blocks.run, layers=layers, index=None, depth=0.0)
            found[f"{name}.{index}"] = partial(kind.run_side_block, layers, in_pieces)
    return found


def _attend_in_bands(
    compiling: dict[str, Any] | None,
    executor: Any,
    x: Tensor,
    sigma: Tensor,
    concat: Tensor | None,
    text: Tensor,
    control: Any,
    options: dict[str, Any],
    **conds: Any,
) -> Tensor:
    """The APPLY_MODEL wrapper. All that it installs ends with this one call."""
    order: PassOrder = conds.pop(COND)
    model = executor.class_obj
    contents = Contents(model, order.view, sigma, {**conds, "c_crossattn": text}, order.prompts)
    blocks = PiecedBlocks(order, contents, options.get(OVERRIDE))
    layers = _blocks_of(order.kind, model.diffusion_model)
    names = list(layers)
    patches = options.get("patches_replace", {})
    theirs, reached = patches.get("dit", {}), set()

    def replacement(index: int, args: Args, extra: dict[str, Block]) -> Args:
        if "transformer_options" not in args:
            raise AttentionBypassed
        reached.add(index)
        block = extra["original_block"]
        if compiling:
            block = torch.compile(block, **compiling)
        depth = (index + 0.5) / len(names)
        pieced = partial(blocks.run, block, layers=layers[names[index]], index=index, depth=depth)
        other = theirs.get(names[index])  # it sees the whole pass, as it would a native clip
        result = other(args, {**extra, "original_block": pieced}) if other else pieced(args)
        order.progress((index + 1) / len(names))
        return result

    ours = {name: partial(replacement, index) for index, name in enumerate(names)}
    options = {**options, "patches_replace": {**patches, "dit": {**theirs, **ours}}}
    with standing_in(model.diffusion_model, _stand_ins(order, blocks, model)):
        prediction = executor(x, sigma, concat, text, control, options, **conds)
    if not reached and "easycache" not in options:  # a cache may rightly skip the network
        raise AttentionBypassed
    return prediction
