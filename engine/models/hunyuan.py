"""HunyuanVideo, HunyuanVideo 1.5 and SkyReels V1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from . import rules
from .family import CAUSAL_4, Family
from .rope import Rope
from .rows import Rows
from .tokens import (
    REFERENCES,
    Args,
    Attention,
    Contents,
    Tokens,
    Untimed,
    cells,
    in_turn,
    patches,
    segments_of,
)


class HunyuanTokens(Tokens):
    """Picture features, the prompts, any reference, then the video, all in one attention.

    Double blocks take the text apart from the rest, and single blocks take one sequence.
    """

    blocks: ClassVar = {"double_block": "double_blocks", "single_block": "single_blocks"}
    attention_name = "img_attn"

    def __init__(self, contents: Contents, args: Args) -> None:
        self.contents, self.text_end = contents, args["txt"].shape[1]
        self.text_start = self.text_end - sum(contents.prompts)
        size = patches(contents.view.size, contents.model.diffusion_model.patch_size)
        end = self.text_end + args["img"].shape[1]
        first = end - contents.length * size
        labelled = [
            (REFERENCES, Rows.between(0, self.text_start)),
            *((Untimed(n), rows) for n, rows in enumerate(self._unpadded_prompts())),
            (REFERENCES, Rows.between(self.text_end, first)),
            *in_turn(range(contents.length), first, size),
        ]
        self.streams = [cells(labelled)]
        self.filler = Rows.between(0, 1) | Rows.between(end - 1, end)
        self.pictures = range(first, end, size)
        self.rope = Rope.of(args["pe"][0].movedim(1, 0), self.pictures)

    def _unpadded_prompts(self) -> list[Rows]:
        """Padding is left out of the keys, so that attention needs no mask."""
        prompts = self.contents.prompt_rows(self.text_start)
        mask = self.contents.conds.get("attention_mask")
        if mask is None:
            return prompts
        shown = (mask[0] >= 0 if mask.is_floating_point() else mask[0] > 0).tolist()

        def unpadded(rows: range) -> Rows:
            return Rows.union(Rows.between(n, n + 1) for n in rows if shown[n - self.text_start])

        return [unpadded(rows.spans[0]) for rows in prompts]

    @override
    def begin(self, args: Args) -> Args:
        if len(self.contents.prompts) == 1:
            return args
        refined = [self._refined(rows) for rows in self.contents.prompt_rows()]
        return {**args, "txt": torch.cat([args["txt"][:, : self.text_start], *refined], 1)}

    def _refined(self, rows: Rows) -> Tensor:
        """The network has refined the prompts as one text, so each is refined again, alone."""
        model, conds = self.contents.model, self.contents.conds
        network, dtype = model.diffusion_model, model.get_dtype_inference()
        text = rows.take(conds["c_crossattn"], 1).to(self.contents.sigma.device, dtype)
        mask = conds.get("attention_mask")
        if mask is not None:
            mask = rows.take(mask, 1).to(text.device)
            if not mask.is_floating_point():
                lowest = torch.finfo(dtype).min
                mask = torch.zeros_like(mask, dtype=dtype).masked_fill(mask == 0, lowest)
        timestep = model.model_sampling.timestep(self.contents.sigma).float()
        refined = network.txt_in(text, timestep, mask)
        if network.cond_type_embedding is not None:
            kind = torch.zeros(1, dtype=torch.long, device=text.device)
            refined = refined + network.cond_type_embedding(kind).to(dtype)
        return refined

    @override
    def attentions(self, args: Args) -> list[Attention]:
        return [Attention(self.rope)]

    @override
    def cut(self, args: Args, rows: Rows, text: Rows) -> Args:
        own = {**args, "pe": rows.take(args["pe"], 2), "attention_mask": None}
        for name, (start, stop) in self._tensors(args).items():
            own[name] = rows.within(start, stop).copy(args[name], 1)
        # In `replace` image-to-video, the first latent has a timestep of its own.
        name = "modulation_dims_img" if "txt" in args else "modulation_dims"
        if args[name]:
            own[name] = segments_of(args[name], rows.within(*self._tensors(args)["img"]))
        return own

    @override
    def paste(self, args: Args, result: Args, rows: Rows, wanted: Rows, last: bool) -> None:
        for name, bounds in self._tensors(args).items():
            own = wanted.within(*bounds)
            own.put(args[name], rows.within(*bounds).locate(own), result[name], 1)

    def _tensors(self, args: Args) -> dict[str, tuple[int, int | None]]:
        """The rows that each of a block's inputs holds."""
        if "txt" in args:
            return {"txt": (0, self.text_end), "img": (self.text_end, None)}
        return {"img": (0, None)}

    @classmethod
    @override
    def join(cls, prompts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The pooled CLIP vector modulates a whole pass, so the prompts share their mean."""
        pooled = [prompt["y"] for prompt in prompts if prompt.get("y") is not None]
        return super().join(prompts) | ({"y": torch.stack(pooled).mean(0)} if pooled else {})


HUNYUAN = Family(
    "HunyuanVideo",
    129,
    24,
    CAUSAL_4,
    {"guiding_frame_index": rules.only_at_start},
    tokens=HunyuanTokens,
    pass_windows=4,
)
FAMILIES = {
    "HunyuanVideo": HUNYUAN,
    "HunyuanVideoI2V": HUNYUAN,
    "HunyuanVideoSkyreelsI2V": replace(HUNYUAN, name="SkyReels V1", trained_frames=97),
    "HunyuanVideo15": replace(HUNYUAN, name="HunyuanVideo 1.5", trained_frames=121),
    "HunyuanVideo15_SR_Distilled": replace(HUNYUAN, name="HunyuanVideo 1.5 SR", trained_frames=121),
}
