"""Installing the bands for one pass."""

from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.torch_helpers.torch_compile import COMPILE_KEY, TORCH_COMPILE_KWARGS
from torch import Tensor

from ..models.tokens import Args, Contents, Tokens
from .blocks import OVERRIDE, AttentionBypassed, Block, PiecedBlocks
from .order import COND, PassOrder
from .wrappers import with_wrapper

PREFETCH = "prefetch_dynamic_vbars"


def with_bands(options: dict[str, Any]) -> dict[str, Any]:
    """A model's options, for a call that is a pass.

    A compiled network would ignore our hooks or break at each, so its blocks are compiled instead.
    """
    compiling = options.get(TORCH_COMPILE_KWARGS)
    options = with_wrapper(options, WrappersMP.APPLY_MODEL, partial(_attend_in_bands, compiling))
    options["transformer_options"]["wrappers"][WrappersMP.APPLY_MODEL].pop(COMPILE_KEY, None)
    return with_wrapper(options, WrappersMP.DIFFUSION_MODEL, _without_prefetch)


def _without_prefetch(executor: Any, *args: Any, **kwargs: Any) -> Any:
    """Prefetched weights serve one call of their block: each further call adds any LoRA again."""
    for options in (*args, *kwargs.values()):
        if isinstance(options, dict) and PREFETCH in options:
            options[PREFETCH] = False
    return executor(*args, **kwargs)


def _block_names(tokens: type[Tokens], network: Any) -> list[tuple[str, int]]:
    """The keys under which ComfyUI looks for a block's replacement, in the order of running."""
    return [
        (kind, index)
        for kind, attribute in tokens.blocks.items()
        for index in range(len(getattr(network, attribute)))
    ]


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
    names = _block_names(order.kind, model.diffusion_model)
    patches = options.get("patches_replace", {})
    theirs, reached = patches.get("dit", {}), set()

    def replacement(index: int, args: Args, extra: dict[str, Block]) -> Args:
        if "transformer_options" not in args:
            raise AttentionBypassed
        reached.add(index)
        block = extra["original_block"]
        if compiling:
            block = torch.compile(block, **compiling)
        pieced = partial(blocks.run, block, index=index, total=len(names))
        other = theirs.get(names[index])  # it sees the whole pass, as it would a native clip
        result = other(args, {**extra, "original_block": pieced}) if other else pieced(args)
        order.progress((index + 1) / len(names))
        return result

    ours = {name: partial(replacement, index) for index, name in enumerate(names)}
    options = {**options, "patches_replace": {**patches, "dit": {**theirs, **ours}}}
    if order.kind.has_side_blocks:
        options[OVERRIDE] = blocks.side_block
    prediction = executor(x, sigma, concat, text, control, options, **conds)
    if not reached and "easycache" not in options:  # a cache may rightly skip the network
        raise AttentionBypassed
    return prediction
