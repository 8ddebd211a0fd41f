"""Pictures of a whole prediction, side by side in one image, from ComfyUI's own previewer."""

import base64
import io
import math
from typing import Any, Self

import latent_preview
from einops import rearrange
from torch import Tensor

from ..paper.slices import evenly_spaced

# The most pictures, and the most latent pixels along each one's longer side.
BY_FACTORS, BY_AUTOENCODER = (160, 64), (12, 32)


class Filmstrip:
    def __init__(self, previewer: Any) -> None:
        self.previewer = previewer
        is_linear = isinstance(previewer, latent_preview.Latent2RGBPreviewer)
        self.count, self.side = BY_FACTORS if is_linear else BY_AUTOENCODER

    @classmethod
    def of(cls, patcher: Any, needed: bool) -> Self | None:
        """None if previews are off, unless pictures are `needed`."""
        own = patcher.model.latent_format
        previewer = latent_preview.get_previewer(patcher.load_device, own)
        if previewer is None and needed and own.latent_rgb_factors is not None:
            factors = own.latent_rgb_factors, own.latent_rgb_factors_bias
            previewer = latent_preview.Latent2RGBPreviewer(*factors, own.latent_rgb_factors_reshape)
        return previewer and cls(previewer)

    def __call__(self, video: Tensor) -> dict[str, Any]:
        """From the first video of [B, C, T, H, W]. One call decodes all of the pictures."""
        latents = evenly_spaced(range(video.shape[2]), self.count)
        shrink = math.ceil(max(video.shape[3:]) / self.side)
        small = video[0, :, :, ::shrink, ::shrink][:, latents].float()
        row = rearrange(small, "c t h w -> 1 c h (t w)")
        takes_video = isinstance(self.previewer, latent_preview.TAEHVPreviewerImpl)
        image = self.previewer.decode_latent_to_preview(row[:, :, None] if takes_video else row)
        image.save(file := io.BytesIO(), "JPEG", quality=85)
        data = base64.b64encode(file.getvalue()).decode()
        return {"latents": latents, "image": f"data:image/jpeg;base64,{data}"}
