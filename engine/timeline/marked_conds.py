"""Notes that travel in a conditioning, and stop a sampler that would ignore them."""

from typing import Any, ClassVar, NoReturn

import comfy.conds

from ..models.family import Cond


class Mark(comfy.conds.CONDConstant):
    """Diff-VF takes it off before the model is called."""

    key: ClassVar[str]
    subject: ClassVar[str]

    def process_cond(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"{self.subject}, but the model has no Diff-VF node to apply them. Put Long Video "
            "(Diff-VF) between the model and this sampler."
        )

    @classmethod
    def put(cls, extras: Cond, value: Any) -> Cond:
        return {**extras, "model_conds": {**extras.get("model_conds", {}), cls.key: cls(value)}}

    @classmethod
    def read(cls, extras: Cond) -> Any:
        mark = extras.get("model_conds", {}).get(cls.key)
        return mark and mark.cond

    @classmethod
    def removed(cls, cond: Cond) -> Cond:
        others = {key: own for key, own in cond["model_conds"].items() if key != cls.key}
        return {**cond, "model_conds": others}
