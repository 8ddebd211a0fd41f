"""Other patches on the same model that hold a timeline or a memory of their own."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from comfy.patcher_extension import CallbacksMP, WrappersMP

from ..models.family import Cond, Family
from ..models.layout import Layout
from ..models.view import View
from ..paper.slices import take
from .conds import host_window

Options = dict[str, Any]
PER_CALL_WRAPPERS = (WrappersMP.CALC_COND_BATCH, WrappersMP.APPLY_MODEL, WrappersMP.DIFFUSION_MODEL)
SPARSE_ATTENTION = "block_sparse_attention"  # the key of that stock node's callbacks


def refuse_context_windows(options: Options) -> None:
    if options.get("context_handler") is not None:
        raise ValueError(
            "This model has both Diff-VF and a Context Windows node, and only one of them can "
            "split the video. Remove or bypass the Context Windows node."
        )


# By the key that each leaves in the transformer's options.
OWN_CLOCKS = {
    "audio_embeds": "InfiniteTalk holds its audio and first frames inside the model, so every "
    "window would replay the opening. Remove the Diff-VF nodes, and extend the video with "
    "InfiniteTalk's own previous_frames input.",
    "promptrelay_mask_fn": "Prompt Relay and LTX Director would replay their whole timeline in "
    "every window. Remove that node, and use Prompt Timeline.",
    "rel_l1_thresh": "TeaCache would hand one window's result to another. Remove it, and use the "
    "fast preset or EasyCache.",
    "enhance_weight": "Enhance-A-Video is set up for the whole video's length, and the model sees "
    "less at a time. Remove it.",
    "animate2_cache": "Wan Animate 2 Cache would keep a copy of the pose branch for every window, "
    "which fills the memory. Remove it.",
}


def refuse_hidden_timelines(patcher: Any, options: Options) -> None:
    """These patches keep time or a memory of their own, out of our reach."""
    inner = options["transformer_options"]
    if patcher.get_additional_models_with_key("ADE"):
        raise ValueError(
            "AnimateDiff-Evolved tells its motion module the whole video's length, so Diff-VF "
            "cannot give it windows. Use its own context options, without the Diff-VF nodes."
        )
    for key, message in OWN_CLOCKS.items():
        if inner.get(key) is not None:  # with a single prompt, LTX Director leaves its key empty
            raise ValueError(message)
    groups = inner.get("patches_replace", {}).values()
    replaced = (patch for group in groups for patch in group.values())
    if any("MiniMaxH3FunControl" in type(patch).__name__ for patch in replaced):
        raise ValueError(
            "MiniMax H3 Fun Control would give every window the start of its control video. "
            "Remove it, or the Diff-VF nodes."
        )
    if "nabla" in getattr(inner.get("optimized_attention_override"), "__name__", ""):
        raise ValueError(
            "NABLA attention is set up for the whole video's length, and the model sees less at a "
            "time. Remove it: the balanced and fast presets already make attention sparse."
        )
    if any(_closes_over(patch, "mask_fn") for patch in patcher.object_patches.values()):
        raise ValueError(OWN_CLOCKS["promptrelay_mask_fn"])


def _closes_over(patch: Any, name: str) -> bool:
    """On Wan, Prompt Relay leaves no key, only a cross-attention that holds its mask function."""
    with suppress(TypeError, ValueError):  # it is no function, or is still being defined
        held = inspect.getclosurevars(patch).nonlocals
        return name in held or any(name in getattr(own, "__dict__", ()) for own in held.values())
    return False


def obstacle_to_bands(patcher: Any, family: Family) -> str | None:
    """A patch that would take a pass of several windows for one clip, or a piece for the whole."""
    if family.tokens is None:
        return None
    if patcher.get_callbacks(CallbacksMP.ON_PREPARE_STATE, SPARSE_ATTENTION):
        return "Model Sparse Attention works only on whole windows, and no reference clip is used"
    patches = patcher.model_options["transformer_options"].get("patches", {})
    if kinds := sorted(kind for kind, own in patches.items() if own):
        return f"another node has patched the model's blocks ({', '.join(kinds)})"
    if any(f".{family.tokens.attention_name}.forward" in name for name in patcher.object_patches):
        return "another node has replaced the model's self-attention"
    return None


def easy_cache(options: Options) -> Any:
    """None for LazyCache, which has the same key but wraps the whole step."""
    cache = options["transformer_options"].get("easycache")
    return cache if getattr(cache, "name", None) == "EasyCache" else None


def without_step_cache(options: Options, model_sampling: Any) -> Options:
    """LazyCache would take another run's steps for the video's own."""
    cache = options["transformer_options"].get("easycache")
    if cache is None:
        return options
    idle = cache.clone().prepare_timesteps(model_sampling)
    idle.reuse_threshold = 0
    return options | {"transformer_options": options["transformer_options"] | {"easycache": idle}}


def needs_one_device(patcher: Any, options: Options, conds: Sequence[Cond]) -> str | None:
    """The name of a patch whose state or weights cannot serve two calls at once."""
    if easy_cache(options):
        return "EasyCache"
    if any(cond.get("hooks") for cond in conds):
        return "a hook on a prompt, such as a LoRA for one span"
    for holder in patcher.model_patches_models():
        return f"the model patch {type(holder.model).__name__}"
    return None


class OtherPatches:
    """Gives each call its own share of the other patches' state, for one run."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model, self.layout = model, layout
        self.caches: dict[View, Any] = {}
        self.camera_tracks: dict[int, Any] = {}

    def options_for(self, options: Options, view: View) -> Options:
        inner = {**options["transformer_options"], "context_window": host_window(view, self.layout)}
        if cache := easy_cache(options):
            if view not in self.caches:
                self.caches[view] = cache.clone().prepare_timesteps(self.model.model_sampling)
            inner["easycache"] = self.caches[view]
            # EasyCache reports its own count when the run ends. One window's stands for all.
            cache.total_steps_skipped = self.caches[view].total_steps_skipped
        if blocks := inner.get("patches", {}).get("double_block"):
            own = [self._uni3c(patch, view) for patch in blocks]
            inner["patches"] = {**inner["patches"], "double_block": own}
        return {**options, "transformer_options": inner}

    def _uni3c(self, patch: Any, view: View) -> Any:
        """Uni3C's camera track is encoded once at full length, then cut like any control video."""
        if type(patch).__name__ != "WanUni3CCnetPatch":
            return patch
        if id(patch) not in self.camera_tracks:
            self.camera_tracks[id(patch)] = patch.encode_render_video(self.layout.shapes[0][2:])
        own = copy.copy(patch)
        own.prepared_render = take(self.camera_tracks[id(patch)], view.slots, 2)
        return own
