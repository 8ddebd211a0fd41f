"""Installing the bands for one pass. What a pass needs travels to the model as one of its conds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.torch_helpers.torch_compile import COMPILE_KEY, TORCH_COMPILE_KWARGS
from torch import Tensor

from ..models.tokens import Args, Contents, Tokens
from ..models.view import View
from ..plan.bands import Band
from ..plan.passes import Pass
from .blocks import OVERRIDE, AttentionBypassed, Block, PiecedBlocks
from .routes import Router, Shares

COND = "diffvf_pass"
PREFETCH = "prefetch_dynamic_vbars"


@dataclass(frozen=True)
class Order:
    """ComfyUI batches two conds only if their orders are equal."""

    kind: type[Tokens]
    view: View
    band: Band
    progress: Callable[[float], None] = field(compare=False)
    prompts: Sequence[int]  # the number of tokens in each
    shares: Sequence[Shares]  # for each slot


def with_bands(options: dict[str, Any]) -> dict[str, Any]:
    """A model's options, for a call that is a pass.

    A compiled network would ignore our hooks or break at each, so its blocks are compiled instead.
    """
    inner = options["transformer_options"]
    wrappers = inner.get("wrappers", {})
    around_model = dict(wrappers.get(WrappersMP.APPLY_MODEL, {}))
    compiling = options[TORCH_COMPILE_KWARGS] if around_model.pop(COMPILE_KEY, None) else None
    around_model[COND] = [partial(_attend_in_bands, compiling)]
    around_network = {**wrappers.get(WrappersMP.DIFFUSION_MODEL, {}), COND: [_without_prefetch]}
    wrappers = {
        **wrappers,
        WrappersMP.APPLY_MODEL: around_model,
        WrappersMP.DIFFUSION_MODEL: around_network,
    }
    return {**options, "transformer_options": {**inner, "wrappers": wrappers}}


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
    order: Order = conds.pop(COND)
    model, call = executor.class_obj, order.view.call
    assert isinstance(call, Pass)
    contents = Contents(model, order.view, sigma, {**conds, "c_crossattn": text}, order.prompts)
    router = Router(call, order.band, order.shares)
    blocks = PiecedBlocks(order.kind, contents, router, order.band.piece, options.get(OVERRIDE))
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
