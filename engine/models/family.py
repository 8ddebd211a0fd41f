"""What a row of the table of families holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from einops import reduce
from torch import Tensor

from ..plan.timebase import Timebase
from ..plan.traits import Traits
from .rules import Rule, Timed, whole
from .tokens import Tokens

Cond = dict[str, Any]
NamedConds = dict[str, list[Cond]]  # as a guider holds them: positive, negative, and any others

CAUSAL_4, CAUSAL_6, CAUSAL_8 = (Timebase((frames,), causal=True) for frames in (4, 6, 8))
COMMON: dict[str, Rule] = {
    "c_concat": Timed(2),
    "denoise_mask": Timed(2),
    **dict.fromkeys(
        (
            *("c_crossattn", "crossattn_controlnet", "attention_mask", "txt_byt5", "y"),
            *("clip_fea", "guidance", "ofs", "ref_audio", "ref_latent"),
            *("reference_latent", "time_dim_concat"),
        ),
        whole,
    ),
}
# Keys of the conditioning, as the stock nodes set them, that show the model given frames.
IMAGE_KEYS = {
    *("concat_latent_image", "time_dim_replace", "vace_frames"),
    *("keyframe_idxs", "minimax_keyframes"),
}


def all_conds(conds: NamedConds) -> list[Cond]:
    return [cond for own in conds.values() for cond in own]


def masked_in(mask: Tensor) -> list[int]:
    """The times at which a channel of `mask` [B, C, T, H, W] is below 1 all over the picture."""
    highest = reduce(mask, "b c t h w -> c t", "max")
    return [time for time, given in enumerate((highest < 1).any(0).tolist()) if given]


def concatenated(cond: Cond) -> list[int]:
    mask = cond.get("concat_mask")
    return masked_in(mask) if mask is not None and mask.ndim == 5 else []


@dataclass(frozen=True)
class Family(Traits):
    rules: Mapping[str, Rule] = field(default_factory=dict)  # by `model_conds` key
    references: Callable[[Cond], int] = lambda cond: 0  # latents before the video
    # The latent that each guide after the video shows, given the tokens in a latent.
    guided: Callable[[Cond, int], Sequence[int]] = lambda cond, tokens: ()
    # The cond as ComfyUI should count its memory, for a call that is some latents shorter.
    shortened: Callable[[Cond, int], Cond] = lambda cond, latents: cond
    tokens: type[Tokens] | None = None  # how its blocks attend in bands
    given: Callable[[Cond], Sequence[int]] = concatenated  # the slots that show a given frame
    # Whether its network takes a timestep for each latent, though ComfyUI gives it only one.
    takes_latent_timesteps: Callable[[Cond], bool] = lambda cond: False
    # Why a cond, or the noise mask, rules out bands.
    obstacle: Callable[[Cond, Tensor | None], str | None] = lambda cond, mask: None
    # A span's cond with any pictures that the text of an untimed cond holds.
    sharing_text: Callable[[Cond, Cond], Cond] = lambda cond, untimed: cond
    # For how many frames a cond's speech lasts, if the model follows one.
    speech_frames: Callable[[Cond], int | None] = lambda cond: None
    hears_seconds: float | None = None  # its audio encoder drops the rest of a sound
    # How many latents a control video leads, counted from the start. 0 if there is none.
    controlled: Callable[[Cond], int] = lambda cond: 0
    takes_any_rate: bool = False  # its conditioning tells it the frame rate
    # The sound that goes with a latent, if only the model itself can say.
    heard: Callable[[int], Sequence[int]] | None = None
