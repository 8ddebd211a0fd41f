"""ComfyUI's own VAE classes with random weights, at a small width or at their real one."""

import importlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import comfy.sd
import torch
from comfy.ldm.cogvideo.vae import AutoencoderKLCogVideoX
from comfy.ldm.lightricks.vae.audio_vae import AudioVAE
from comfy.ldm.lightricks.vae.causal_audio_autoencoder import CausalAudioAutoencoder
from comfy.ldm.lightricks.vae.causal_video_autoencoder import VideoVAE
from comfy.ldm.minimax.audio_vae import MiniMaxH3AudioVAE
from comfy.ldm.minimax.vae import MiniMaxH3VideoVAE, ViT3DDecoder
from comfy.ldm.models.autoencoder import AutoencoderKL, AutoencodingEngine
from comfy.ldm.wan import vae as wan21
from comfy.ldm.wan import vae2_2 as wan22
from comfy.taesd.taehv import TAEHV

HALVES_TIME = [False, True, True]


def fill(network: torch.nn.Module, seed: int = 0) -> torch.nn.Module:
    """ComfyUI leaves weights uninitialised."""
    generator = torch.Generator().manual_seed(seed)
    for key, weight in network.state_dict().items():
        if weight.is_floating_point() and not key.endswith("filter"):
            values = torch.randn(weight.shape, generator=generator)
            if weight.ndim > 1 and not key.endswith("gamma"):
                weight.copy_(values * weight[0].numel() ** -0.5)
            else:
                scales = ("weight", "scale", "gamma", "std", "std-of-means")
                centre = 1.0 if key.endswith(scales) else 0.0
                weight.copy_(values * 0.1 + centre)
    return network


def _loaded(network: Any, in_place_of: str, metadata: Any = None) -> Any:
    """Through ComfyUI's loader, which knows a VAE by its weights and fixes most widths itself."""
    with patch(in_place_of, lambda *_, **__: network):
        return comfy.sd.VAE(fill(network).state_dict(), metadata=metadata)


def wan_2_1(width: int = 8) -> Any:
    return comfy.sd.VAE(fill(wan21.WanVAE(width, 16, temperal_downsample=HALVES_TIME)).state_dict())


def wan_2_2(width: int = 8) -> Any:
    network = wan22.WanVAE(width, width, 48, temperal_downsample=HALVES_TIME)
    return _loaded(network, "comfy.ldm.wan.vae2_2.WanVAE")


def hunyuan(width: int = 32) -> Any:
    sizes = {"ch": width, "ch_mult": [1, 1, 1, 1], "num_res_blocks": 1, "z_channels": 16}
    fixed = {"in_channels": 3, "out_ch": 3, "resolution": 256, "attn_resolutions": []}
    config = {**sizes, **fixed, "double_z": True, "conv3d": True, "time_compress": 4}
    return _loaded(AutoencoderKL(ddconfig=config, embed_dim=16), "comfy.sd.AutoencoderKL")


def hunyuan_1_5(width: int = 8) -> Any:
    widths = [width * times for times in (1, 2, 4, 8, 8)]
    sizes = {"block_out_channels": widths, "num_res_blocks": 1, "z_channels": 32}
    fixed = {"in_channels": 3, "out_channels": 3, "ffactor_spatial": 16, "ffactor_temporal": 4}
    coders = {
        f"{name.lower()}_config": {
            "target": f"comfy.ldm.hunyuan_video.vae_refiner.{name}",
            "params": sizes | fixed,
        }
        for name in ("Encoder", "Decoder")
    }
    plain = {"target": "comfy.ldm.models.autoencoder.EmptyRegularizer"}
    network = AutoencodingEngine(**coders, regularizer_config=plain)
    return _loaded(network, "comfy.sd.AutoencodingEngine")


def ltx(width: int = 8, version: int = 2, **changes: Any) -> Any:
    """Versions 0 and 2 are those of LTX-Video 0.9 and 0.9.5, which LTX-2 has kept."""
    config = VideoVAE.get_default_config(None, version) | changes
    config |= {"encoder_base_channels": width, "decoder_base_channels": width}
    weights = fill(VideoVAE(config=config)).state_dict()
    return comfy.sd.VAE(weights, metadata={"config": json.dumps({"vae": config})})


def ltx_diffusion(width: int = 8) -> Any:
    """LTX-2.5's, with its real reach in time. ComfyUI 0.30.0 does not have it."""
    module = importlib.import_module("comfy.ldm.lightricks.vae.na_diffusion_decoder")
    config = module.LTX_24_VAE_CONFIG
    decoder = {
        "head_dim": 2 * width,
        "stage_channels": [width * times for times in (16, 8, 4, 4, 2)],
        "stage5_kernel": [11, 3, 3],
    }
    config = config | {
        "encoder": config["encoder"] | {"base_channels": width},
        "decoder": config["decoder"] | decoder,
    }
    weights = fill(module.CausalDiffusionVAE(config)).state_dict()
    return comfy.sd.VAE(weights, metadata={"config": json.dumps({"vae": config})})


def tiny(channels: int) -> Any:
    """The latent's channels say which: 16 is taew2_1, 24 taeh3, 48 taew2_2 and 128 taeltx."""
    return comfy.sd.VAE(fill(TAEHV(channels)).state_dict())


def minimax(width: int = 32) -> Any:
    decoder = partial(ViT3DDecoder, num_layers=2, heads=width // 16)
    with patch("comfy.ldm.minimax.vae.ViT3DDecoder", decoder):
        network = MiniMaxH3VideoVAE(ch=width, ch_mult=(1,) * 6, num_res_blocks=1)
    return _loaded(network, "comfy.ldm.minimax.vae.MiniMaxH3VideoVAE")


def cogvideo(width: int = 32) -> Any:
    network = AutoencoderKLCogVideoX(block_out_channels=(width,) * 4, layers_per_block=1)
    return _loaded(network, "comfy.ldm.cogvideo.vae.AutoencoderKLCogVideoX")


def ltx_sound(width: int = 8) -> Any:
    autoencoder = CausalAudioAutoencoder.get_default_config(None)
    autoencoder["model"]["params"]["ddconfig"]["ch"] = width
    vocoder = {"upsample_initial_channel": 4 * width, "resblock_kernel_sizes": [3]}
    metadata = {"config": json.dumps({"audio_vae": autoencoder, "vocoder": vocoder})}
    return comfy.sd.VAE(fill(AudioVAE(metadata)).state_dict(), metadata=metadata)


def minimax_sound(width: int = 2) -> Any:
    network = MiniMaxH3AudioVAE(width, latent_dim=32 * width, decoder_dim=64 * width)
    return _loaded(network, "comfy.ldm.minimax.audio_vae.MiniMaxH3AudioVAE")


VIDEO_VAES: dict[str, Callable[..., Any]] = {
    "Wan 2.1": wan_2_1,
    "Wan 2.2": wan_2_2,
    "HunyuanVideo": hunyuan,
    "HunyuanVideo 1.5": hunyuan_1_5,
    "LTX": partial(ltx, decode_noise_scale=0.0),  # ComfyUI's noise would differ on every call
    "MiniMax H3": minimax,
    "CogVideoX": cogvideo,
}
