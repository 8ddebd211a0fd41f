"""Which prompts a call gets. A pass gets all of its own at once, laid end to end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import comfy.conds

from ..bands.order import COND, PassOrder
from ..models.family import Cond
from ..models.tokens import Tokens
from ..plan.parts import Part
from ..plan.passes import Pass
from ..timeline import spans

LEAST_STRENGTH = 1e-6  # alone, even a prompt of strength 0 must be read


def for_pass(
    conds: spans.Prompts,
    call: Pass,
    parts: Sequence[Part],
    order: PassOrder,
) -> list[Cond]:
    indices = sorted({index for mix in call.mixes for index, _ in mix})
    chosen = {index: conds.for_part(parts[index]) for index in indices}
    if len({tuple(map(id, own)) for own in chosen.values()}) == 1:
        return [under_one_prompt(cond, order) for cond in chosen[indices[0]]]
    prompts = list({id(cond): cond for own in chosen.values() for cond in own}.values())
    numbers = {id(cond): n for n, cond in enumerate(prompts)}
    shares = []
    for mix in call.mixes:
        weights: defaultdict[int, float] = defaultdict(float)
        for index, share in mix:
            total = sum(map(_strength, chosen[index]))
            for cond in chosen[index]:
                weights[numbers[id(cond)]] += share * _strength(cond) / total
        whole_weight = sum(weights.values())
        shares.append({prompt: weight / whole_weight for prompt, weight in weights.items()})
    order = replace(order, prompts=list(map(_length, prompts)), shares=shares)
    return [_ordered(_joined(prompts, order.kind), order)]


def under_one_prompt(cond: Cond, order: PassOrder) -> Cond:
    shares = [{0: 1.0}] * len(order.view.latents)
    return _ordered(cond, replace(order, prompts=[_length(cond)], shares=shares))


def _strength(cond: Cond) -> float:
    return max(cond.get("strength", 1.0), LEAST_STRENGTH)


def _length(cond: Cond) -> int:
    return cond["model_conds"]["c_crossattn"].cond.shape[1]


def _joined(prompts: Sequence[Cond], kind: type[Tokens]) -> Cond:
    values = [{key: own.cond for key, own in cond["model_conds"].items()} for cond in prompts]
    first = prompts[0]["model_conds"]
    changed = {
        key: first[key]._copy_with(value) if key in first else comfy.conds.CONDRegular(value)
        for key, value in kind.join(values).items()
    }
    return {**prompts[0], "strength": 1.0, "model_conds": first | changed}


def _ordered(cond: Cond, order: PassOrder) -> Cond:
    return {**cond, "model_conds": {**cond["model_conds"], COND: comfy.conds.CONDConstant(order)}}
