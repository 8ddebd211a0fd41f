"""Which stream a VAE gets."""

from typing import Any

from . import cogvideo, hunyuan, ltx, minimax, tiny, wan
from .stream import Stream, Windowed

# By the class of the decoder, since some VAEs share a wrapper, or else by that of the wrapper.
STREAMS: dict[str, type[Stream]] = {
    "comfy.ldm.wan.vae.Decoder3d": wan.Wan21,
    "comfy.ldm.wan.vae2_2.Decoder3d": wan.Wan22,
    "comfy.ldm.modules.diffusionmodules.model.Decoder": hunyuan.Hunyuan,
    "comfy.ldm.hunyuan_video.vae_refiner.Decoder": hunyuan.Hunyuan15,
    "comfy.ldm.lightricks.vae.causal_video_autoencoder.Decoder": ltx.LTX,
    "comfy.ldm.lightricks.vae.na_diffusion_decoder.CausalDiffusionVAE": ltx.LTXDiffusion,
    "comfy.ldm.minimax.vae.ViT3DDecoder": minimax.MiniMax,
    "comfy.ldm.minimax.vae.MiniMaxH3VideoVAE": minimax.MiniMaxOtherDecoder,
    "comfy.ldm.cogvideo.vae.Decoder3D": cogvideo.CogVideo,
    "comfy.ldm.genmo.vae.model.VideoVAE": Windowed,
    "comfy.ldm.cosmos.vae.CausalContinuousVideoTokenizer": Windowed,
    "comfy.ldm.seedvr.vae.VideoAutoencoderKLWrapper": Windowed,
    "comfy.taesd.taehv.TAEHV": tiny.Tiny,
}


def stream_for(vae: Any) -> Stream:
    network = getattr(vae, "first_stage_model", None)
    if vae.latent_dim == 1 or is_for_sound(vae) or getattr(vae, "not_video", False):
        raise ValueError(
            f"vae is a {type(network).__name__}, which is not for video. Connect the VAE that "
            "goes with the video model. A VAE for sound goes to audio_vae."
        )
    if vae.latent_dim == 2:
        return Windowed(vae)
    kinds = type(getattr(network, "decoder", None)), type(network)
    names = (f"{kind.__module__}.{kind.__name__}" for kind in kinds)
    return next((STREAMS[name] for name in names if name in STREAMS), Stream)(vae)


def is_for_sound(vae: Any) -> bool:
    return hasattr(getattr(vae, "first_stage_model", None), "latents_per_second")
