"""Wan 2.1 and 2.2, and the models that are built on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, override

import torch
from comfy.latent_formats import Wan21, Wan22
from torch import Tensor
from torch.nn import Module

from ..paper.slices import take
from . import rules
from .family import CAUSAL_4, Cond, Family, masked_in
from .rope import Rope
from .rows import Rows
from .rules import Rule, Timed, whole
from .tokens import REFERENCES, Args, Attention, Contents, InPieces, Tokens, cells, in_turn, patches
from .view import View

BLANK_ROUNDING = 0.02  # a control may be stored in half precision
GREY_SHARE = 0.1  # of a control's greatest distance from grey; the VAE remembers earlier frames
POSE = Timed(2, rules.latents, may_end_early=True)


def four_per_latent(view: View) -> Sequence[int]:
    """S2V has as many sound features for the first latent as for any other."""
    (count,) = view.timebase.pattern
    return [count * latent + step for latent in view.latents for step in range(count)]


def blank_video(value: Tensor, view: View) -> Tensor:
    """An encoded blank differs only in its first latents, which the model expects in every call."""
    return value[:, :, : len(view.slots)]


def references_then_blanks(value: Tensor, view: View) -> Tensor:
    """One mask per reference, then one empty mask per latent."""
    return value[:, :, : value.shape[2] - view.length + len(view.latents)]


def pictures_and_videos(values: list[Tensor], view: View) -> list[Tensor | None]:
    """Bernini's list holds pictures and videos. The model lays each video along the timeline."""
    return [value if value.shape[2] == 1 else Timed(2)(value, view) for value in values]


def _vace_references(cond: Cond) -> int:
    """Only a reference has an empty mask and a reactive half that was never encoded."""
    blank = Wan21().process_out(torch.zeros(1, Wan21.latent_channels, 1, 1, 1))
    for frames, mask in zip(cond.get("vace_frames", ()), cond.get("vace_mask", ()), strict=False):
        reactive = frames[:, Wan21.latent_channels :, :1].cpu().float()
        if not mask[:, :, 0].any() and torch.allclose(reactive, blank, atol=BLANK_ROUNDING):
            return 1
    return 0


def _with_shorter_masks(cond: Cond, latents: int) -> Cond:
    """SCAIL-2's reference masks are the one cond whose length enters ComfyUI's estimate."""
    masks = cond.get("ref_mask_28ch")
    if masks is None:
        return cond
    return {**cond, "ref_mask_28ch": masks[:, : masks.shape[1] - latents]}


def _vace_given(cond: Cond) -> list[int]:
    return [slot for mask in cond.get("vace_mask", ()) for slot in masked_in(mask)]


def _up_to_last(flags: Tensor) -> int:
    return int(flags.nonzero().max()) + 1 if flags.any() else 0


def _vace_controlled(cond: Cond) -> int:
    start = _vace_references(cond)
    pairs = zip(cond.get("vace_frames", ()), cond.get("vace_mask", ()), strict=False)
    lengths = (_before_grey(frames[:, :, start:], mask[:, :, start:]) for frames, mask in pairs)
    return max(lengths, default=0)


def _before_grey(frames: Tensor, mask: Tensor) -> int:
    """The stock node pads a control with grey, under a full mask, and both halves then agree."""
    inactive, reactive = frames.float().chunk(2, 1)
    distances = torch.linalg.vector_norm(reactive - inactive, dim=(0, 1, 3, 4))
    length = _up_to_last(distances > GREY_SHARE * distances.max())
    if masked_in(mask):  # whole frames are kept, so any grey is there to be filled
        return len(distances)
    # The mask skips frames, so a first frame that is kept may show only in the inactive half.
    kept, led = ((half[:, :, 0] - inactive[:, :, -1]).norm() for half in (inactive, reactive))
    is_a_picture = length == 1 or (mask.all() and kept > led and length < len(distances))
    return 0 if is_a_picture else length


def _controlled(cond: Cond) -> int:
    """By a pose video, or by Fun's control, which lies in front of the start image on a blank."""
    if (pose := cond.get("pose_video_latent")) is not None:
        return pose.shape[2]
    both = cond.get("concat_latent_image")
    for kind in (Wan21, Wan22):
        if both is not None and both.shape[1] == 2 * kind.latent_channels:
            blank = kind().process_out(torch.zeros(1, kind.latent_channels, 1, 1, 1))
            differences = (both[:, : kind.latent_channels].cpu() - blank).abs()
            return _up_to_last(differences.amax((0, 1, 3, 4)) > BLANK_ROUNDING)
    return 0


def _speech_frames(axis: int, frames_each: int, cond: Cond) -> int:
    """The stock nodes fill the time after the sound with zeros."""
    if (features := cond.get("audio_embed")) is None:
        return 0
    return frames_each * _up_to_last(features.movedim(axis, 0).flatten(1).any(1))


def _obstacle(cond: Cond, mask: Tensor | None) -> str | None:
    if cond.get("time_dim_concat") is not None or cond.get("context_latents") is not None:
        return "Phantom's and Bernini's references have positions of their own"
    return None


class WanTokens(Tokens):
    """References, then the video, then any pose video. Text is read by cross-attention."""

    blocks: ClassVar = {"double_block": "blocks"}
    attention_name = "self_attn"
    embeddings: ClassVar[tuple[str, ...]] = ("patch_embedding",)

    def __init__(self, contents: Contents, args: Args) -> None:
        patch = contents.model.diffusion_model.patch_size
        self.size = patches(contents.view.size, patch)
        poses, pose_size = self._pose(contents, patch)
        end = args["img"].shape[1] - poses * pose_size
        self.first = end - contents.length * self.size
        labelled = [
            (REFERENCES, Rows.between(0, self.first)),
            *in_turn(range(contents.length), self.first, self.size),
            *in_turn(range(poses), end, pose_size),
        ]
        self.streams = [cells(labelled)]
        self.pictures = range(self.first, end, self.size)
        self.rope = Rope.of(args["pe"][0], self.pictures)
        self.picture_tokens = args["txt"].shape[1] - sum(contents.prompts)  # from CLIP vision

    def _pose(self, contents: Contents, patch: Sequence[int]) -> tuple[int, int]:
        """How many latents have pose tokens, and how many each has."""
        return 0, 0

    @override
    def attentions(self, args: Args) -> list[Attention]:
        return [Attention(self.rope)]

    @override
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        pictures, prompts = args["txt"].tensor_split([self.picture_tokens], 1)
        return {
            **args,
            "img": rows.take(args["img"], 1),
            "pe": rows.take(args["pe"], 1),
            "txt": torch.cat([pictures, *text.views(prompts, 1)], 1),
            "vec": self._timesteps(args["vec"], rows),
        }

    def _timesteps(self, timesteps: Tensor, rows: Rows) -> Tensor:
        """The 5B model has one for each latent."""
        if timesteps.ndim < 4 or timesteps.shape[1] == 1:
            return timesteps
        firsts = (row for span in rows.spans for row in span[:: self.size])
        return take(timesteps, [max(row - self.first, 0) // self.size for row in firsts], 1)


class VaceTokens(WanTokens):
    """A side block takes the control's tokens on, and answers with what the video is to add."""

    embeddings = ("patch_embedding", "vace_patch_embedding")
    side_blocks = ("vace_blocks",)

    @override
    def begin(self, args: Args) -> Args:
        """The first side block needs the video's tokens as they were."""
        return {**args, "img": args["img"].clone()}

    @classmethod
    @override
    def run_side_block(cls, block: Module, in_pieces: InPieces, *args: Any, **kwargs: Any) -> Any:
        names = {"video": "x", "vec": "e", "pe": "freqs", "txt": "context"}
        names["transformer_options"] = "transformer_options"

        def on_piece(piece: Args) -> Args:
            given = {keyword: piece[name] for name, keyword in names.items()}
            return dict(zip(("added", "img"), block(piece["img"], **kwargs | given), strict=True))

        (control,) = args
        whole = {name: kwargs[keyword] for name, keyword in names.items()}
        result = in_pieces(on_piece, whole | {"img": control, "added": torch.empty_like(control)})
        return result["added"], result["img"]

    @override
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        video = {"video": rows.take(args["video"], 1)} if "video" in args else {}
        return super().cut(args, rows, text) | video

    @override
    def paste(self, args: Args, result: Args, rows: Rows, wanted: Rows, last: bool) -> None:
        for name, tokens in result.items():
            wanted.put(args[name], rows.locate(wanted), tokens, 1)


class ScailTokens(WanTokens):
    embeddings = ("patch_embedding", "patch_embedding_pose")

    @override
    def _pose(self, contents: Contents, patch: Sequence[int]) -> tuple[int, int]:
        pose = contents.conds.get("pose_latents")
        return (0, 0) if pose is None else (pose.shape[2], patches(pose.shape, patch))


WAN = Family(
    "Wan",
    81,
    16,
    CAUSAL_4,
    {"context_latents": pictures_and_videos},
    tokens=WanTokens,
    pass_windows=4,
    obstacle=_obstacle,
    controlled=_controlled,
)
WINDOWS_ONLY = {"tokens": None, "pass_windows": 0}


def _wan(name: str, frames: int, fps: float, timed: Mapping[str, Rule], **rest: Any) -> Family:
    row = {"trained_frames": frames, "fps": fps, "rules": {**WAN.rules, **timed}, **rest}
    return replace(WAN, name=f"Wan {name}", **row)


FAMILIES = {
    # A reference picture would put the timesteps out of step with the tokens.
    "WAN21": replace(WAN, takes_latent_timesteps=lambda cond: "reference_latents" not in cond),
    "WAN21_FlowRVS": _wan("FlowRVS", 81, 16, {}, **WINDOWS_ONLY),
    "WAN22": _wan("2.2 5B", 121, 24, {}),
    "WAN21_Vace": _wan(
        "VACE",
        81,
        16,
        {"vace_context": Timed(3)},
        references=_vace_references,
        given=_vace_given,
        controlled=_vace_controlled,
        tokens=VaceTokens,
    ),
    "WAN21_Camera": _wan("Fun camera", 81, 16, {"camera_conditions": Timed(2)}),
    "WAN21_HuMo": _wan(
        "HuMo",
        97,
        25,
        {"audio_embed": Timed(1), "c_concat": blank_video},
        speech_frames=partial(_speech_frames, 1, 4),
        hears_seconds=30,
        **WINDOWS_ONLY,
    ),
    "WAN22_S2V": _wan(
        "S2V",
        77,
        16,
        {
            "audio_embed": Timed(3, four_per_latent),
            "control_video": Timed(2),
            "reference_motion": rules.only_at_start,
        },
        speech_frames=partial(_speech_frames, 3, 1),
        **WINDOWS_ONLY,
    ),
    "WAN22_Animate": _wan(
        "Animate",
        77,
        30,
        {"pose_latents": POSE, "face_pixel_values": Timed(2, rules.frames, may_end_early=True)},
        references=lambda cond: 1,
        pass_windows=3,  # its face adapter takes a whole pass at once
    ),
    "WAN_Animate2": _wan(
        "Animate 2",
        81,
        30,
        {"pose_latents": Timed(2, rules.latents), "clip_fea_pose": whole, "context_pose": whole},
        references=lambda cond: 1,
        **WINDOWS_ONLY,
    ),
    "WAN21_SCAIL": _wan("SCAIL", 81, 16, {"pose_latents": POSE}, tokens=ScailTokens),
    "WAN21_SCAIL2": _wan(
        "SCAIL-2",
        81,
        16,
        {
            "pose_latents": POSE,
            "sam_latents": POSE,
            "ref_mask_latents": references_then_blanks,
        },
        tokens=ScailTokens,
        shortened=_with_shorter_masks,
    ),
}
