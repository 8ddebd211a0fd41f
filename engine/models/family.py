"""What a row of the table of families holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..method.timebase import Timebase
from ..method.traits import Traits
from .rules import Rule, Timed, whole

Cond = dict[str, Any]

CAUSAL_4, CAUSAL_6, CAUSAL_8 = (Timebase((frames,), causal=True) for frames in (4, 6, 8))
COMMON: dict[str, Rule] = {
    "c_concat": Timed(2),
    "denoise_mask": Timed(2),
    **dict.fromkeys(
        (
            *("c_crossattn", "crossattn_controlnet", "attention_mask", "txt_byt5", "y"),
            *("clip_fea", "guidance", "ofs", "ref_audio", "ref_latent"),
            *("reference_latent", "reference_motion", "time_dim_concat"),
        ),
        whole,
    ),
}
# Keys of the conditioning, as the stock nodes set them, that show the model given frames.
IMAGE_KEYS = {"concat_latent_image", "time_dim_replace", "vace_frames", "keyframe_idxs"}


@dataclass(frozen=True)
class Family(Traits):
    rules: Mapping[str, Rule] = field(default_factory=dict)  # by `model_conds` key
    references: Callable[[Cond], int] = lambda cond: 0  # latents before the video
    # The latent that each guide after the video shows, given the tokens in a latent.
    guided: Callable[[Cond, int], Sequence[int]] = lambda cond, tokens: ()
    # The cond as ComfyUI should count its memory, for a call that is some latents shorter.
    shortened: Callable[[Cond, int], Cond] = lambda cond, latents: cond
    batches: bool = True  # several calls may share one pass of the model
    unbatched: tuple[str, ...] = ()  # conds with which the model fails on a larger batch
