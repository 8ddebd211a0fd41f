"""Which stream a VAE gets."""

from typing import Any

from . import cogvideo, hunyuan, ltx, minimax, wan
from .stream import Stream

# By the module of the decoder's class, which tells apart the VAEs that share a wrapper.
STREAMS: dict[str, type[Stream]] = {
    "comfy.ldm.wan.vae": wan.Wan21,
    "comfy.ldm.wan.vae2_2": wan.Wan22,
    "comfy.ldm.modules.diffusionmodules.model": hunyuan.Hunyuan,
    "comfy.ldm.hunyuan_video.vae_refiner": hunyuan.Hunyuan15,
    "comfy.ldm.lightricks.vae.causal_video_autoencoder": ltx.LTX,
    "comfy.ldm.minimax.vae": minimax.MiniMax,
    "comfy.ldm.cogvideo.vae": cogvideo.CogVideo,
}


def stream_for(vae: Any) -> Stream:
    network = getattr(vae, "first_stage_model", None)
    if vae.latent_dim == 1 or is_for_sound(vae) or getattr(vae, "not_video", False):
        raise ValueError(
            f"vae is a {type(network).__name__}, which is not for video. Connect the VAE that "
            "goes with the video model. A VAE for sound goes to audio_vae."
        )
    if vae.latent_dim == 2:
        return Stream(vae)
    return STREAMS.get(type(getattr(network, "decoder", None)).__module__, Stream)(vae)


def is_for_sound(vae: Any) -> bool:
    return hasattr(getattr(vae, "first_stage_model", None), "latents_per_second")
