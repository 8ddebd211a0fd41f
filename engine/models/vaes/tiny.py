"""The tiny VAEs: taehv, taew2_1, taew2_2, taeltx and taeh3, and their `light` versions."""

from typing import override

from ...plan.timebase import Timebase
from .. import minimax
from .overlap import Overlap
from .stream import Stream

MINIMAX_CHANNELS = 24
PIXELS_PER_PATCH = 8


class Tiny(Stream):
    """The compression is read from the network: ComfyUI declares Wan 2.2's for taeltx."""

    # They look at most 7.5 latents back, so windows are exact. These keep MiniMax H3's pattern.
    overlap = Overlap(size=37, stride=25, lead_in=10, fade=0)

    @property
    @override
    def pixels_per_latent(self) -> int:
        return PIXELS_PER_PATCH * self.vae.first_stage_model.patch_size

    @property
    @override
    def timebase(self) -> Timebase:
        if self.vae.latent_channels == MINIMAX_CHANNELS:
            return minimax.TIMEBASE
        return Timebase.of_ratio(self.vae.first_stage_model.t_upscale)
