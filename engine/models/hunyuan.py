"""HunyuanVideo, HunyuanVideo 1.5 and SkyReels V1."""

from dataclasses import replace

from . import rules
from .family import CAUSAL_4, Family

HUNYUAN = Family(
    "HunyuanVideo",
    129,
    24,
    CAUSAL_4,
    {"guiding_frame_index": rules.only_at_start},
    unbatched=("attention_mask", "guiding_frame_index", "ref_latent"),
)
FAMILIES = {
    "HunyuanVideo": HUNYUAN,
    "HunyuanVideoI2V": HUNYUAN,
    "HunyuanVideoSkyreelsI2V": replace(HUNYUAN, name="SkyReels V1", trained_frames=97),
    "HunyuanVideo15": replace(HUNYUAN, name="HunyuanVideo 1.5", trained_frames=121),
    "HunyuanVideo15_SR_Distilled": replace(HUNYUAN, name="HunyuanVideo 1.5 SR", trained_frames=121),
}
