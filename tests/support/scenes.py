"""Every family's conditioning and latent, made by its stock nodes from tagged footage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace

import torch

from lab.host import outputs, run

from .encoders import Vae, audio_vae, clip, footage, speech
from .models import text, tiny
from .running import sample, spied

WAN, LTX = Vae(), Vae(128, 8, 32)


def prompts(width=32, padded=False):
    mask = {"attention_mask": (torch.arange(7) < 6).long()[None]} if padded else {}
    return {"positive": text(0, width, **mask), "negative": text(1, width, **mask)}


def size(frames, batch, pixels=32):
    return {"width": pixels, "height": pixels, "length": frames, "batch_size": batch}


def node(name, vae=WAN, side=4, padded=False, **inputs):
    """A node with the usual sockets. An input may be a function of the number of frames."""

    def make(frames, batch):
        given = {key: value(frames) if callable(value) else value for key, value in inputs.items()}
        given |= prompts(padded=padded) | size(frames, batch, side * vae.scale)
        return outputs(name, vae=vae, **given)

    return make


def latent_node(name, pixels=32, padded=False, **inputs):
    conds = prompts(padded=padded).values()
    return lambda *counts: (*conds, run(name, **size(*counts, pixels), **inputs))


def first_frame_kept(frames):
    return torch.ones(frames, 8, 8).index_fill(0, torch.tensor(0), 0)


def blinking(frames):
    """A colour mask that is white on every third frame."""
    return (torch.arange(frames) % 3 == 0).float().view(-1, 1, 1, 1).repeat(1, 8, 8, 3)


def camera_track(frames):
    return run("WanCameraEmbedding", camera_pose="Pan Left", width=32, height=32, length=frames)


def phantom(frames, batch):
    """As many references as latents, so that their size says nothing."""
    make = node("WanPhantomSubjectToVideo", images=footage(frames // 4 + 1))
    positive, _, negative, latent = make(frames, batch)
    return positive, negative, latent


def hunyuan(kind, frames, batch):
    inputs = {"vae": WAN, "guidance_type": kind, "start_image": IMAGE, **size(frames, batch)}
    positive, latent = outputs("HunyuanImageToVideo", positive=text(0), **inputs)
    return positive, text(1), latent


def super_resolution(frames, batch):
    small = {"samples": Vae(32, 4, 16).encode(footage(frames, 32)).repeat(batch, 1, 1, 1, 1)}
    return outputs("HunyuanVideo15SuperResolution", **prompts(), latent=small)


def ltx(frames, batch, guides=(), width=32, fps=25):
    """Each guide is a dict of LTXV Add Guide's inputs."""
    conds = outputs("LTXVConditioning", **prompts(width, padded=True), frame_rate=fps)
    scene = (*conds, run("EmptyLTXVLatentVideo", **size(frames, batch, 64)))
    for guide in guides:
        sockets = dict(zip(("positive", "negative", "latent"), scene, strict=True))
        scene = outputs("LTXVAddGuide", **sockets, vae=LTX, **guide)
    return scene


def ltx_guided(frames, batch, **more):
    guides = [{"image": footage(frames), "frame_idx": 0}, {"image": IMAGE, "frame_idx": -1}]
    return ltx(frames, batch, guides, **more)


def with_sound(scene, frames, batch, fps=25):
    *conds, video = scene
    inputs = {"frames_number": frames, "frame_rate": fps, "batch_size": batch}
    audio = run("LTXVEmptyLatentAudio", audio_vae=audio_vae(), **inputs)
    return *conds, run("LTXVConcatAVLatent", video_latent=video, audio_latent=audio)


def ltx2(video, frames, batch):
    return with_sound(video(frames, batch, width=64), frames, batch)


def minimax(frames, batch):
    ends = {"first_frame": IMAGE, "last_frame": IMAGE + 0.5}
    encoders = {"clip": clip(text(0)), "vae": Vae(24, 4, 16), "prompt": ""}
    positive, latent = outputs(
        "MiniMaxH3ImageToVideo", width=64, height=64, length=frames, **encoders, **ends
    )
    return positive, text(1), latent


def seedvr2(frames, batch):
    source = {"samples": WAN.encode(footage(frames, 32)).repeat(batch, 1, 1, 1, 1)}
    return *outputs("SeedVR2Conditioning", model=tiny("seedvr2"), vae_conditioning=source), source


def svd(frames, batch):
    encoders = {"clip_vision": clip(text(0)), "vae": Vae(4, 0), "init_image": IMAGE}
    return outputs("SVD_img2vid_Conditioning", **encoders, width=32, height=32, video_frames=frames)


def unet(frames, batch):
    return text(0), text(1), run("EmptyLatentImage", width=32, height=32, batch_size=frames)


@dataclass(frozen=True)
class Scene:
    model: str
    make: Callable  # (frames, batch) → (positive, negative, latent)
    ratio: int = 4
    references: int = 0

    def frames(self, latents):
        """MiniMax H3 has 5k + 2 latents, so its lengths are rounded up."""
        if self.model == "minimax":
            return (latents + 2) // 5 * 17 + 5
        return 1 + self.ratio * (latents - 1)

    def sample(self, patch, latents=16, **inputs):
        """The result on `patch(model)`, by default of one step."""
        positive, negative, latent = made(self, latents)
        return sample(patch(tiny(self.model)), latent, positive, negative, **{"steps": 1, **inputs})

    def calls(self, patch=lambda model: model, latents=16, **inputs):
        """What the model is asked in one step. The network is not run."""
        model, calls = spied(patch(tiny(self.model)), lambda call: call.x)
        self.sample(lambda _: model, latents, **inputs)
        return calls


def streams(samples):
    return samples.unbind() if samples.is_nested else [samples]


@cache
def made(scene, latents, batch=1):
    return scene.make(scene.frames(latents), batch)[:3]


IMAGE = footage(1)
SEEN = SimpleNamespace(penultimate_hidden_states=torch.linspace(-1, 1, 16 * 1280).view(1, 16, -1))
CONTROL = {"control_video": footage}
POSED = {"reference_image": IMAGE, "pose_video": footage}
ENDS = {"start_image": IMAGE, "end_image": IMAGE + 0.5}
S2V = {
    "audio_encoder_output": lambda frames: speech(frames / 16 + 1, 25, 8),
    "ref_image": IMAGE,
    "ref_motion": footage(73),
}
HUMO = {
    "audio_encoder_output": lambda frames: speech(frames / 25 + 1, 33, 1280),
    "ref_image": IMAGE,
}
MASKS = {"pose_video_mask": blinking, "reference_image_mask": blinking(1)}

SCENES = {
    "wan": Scene("wan", latent_node("EmptyHunyuanLatentVideo")),
    "wan i2v": Scene(
        "wan_i2v", node("WanImageToVideo", start_image=IMAGE, clip_vision_output=SEEN)
    ),
    "wan first-last": Scene("wan_i2v", node("WanFirstLastFrameToVideo", **ENDS)),
    "wan 5b": Scene(
        "wan5b", latent_node("Wan22ImageToVideoLatent", 64, vae=Vae(48, 4, 16), start_image=IMAGE)
    ),
    "vace": Scene("vace", node("WanVaceToVideo", **CONTROL)),
    "vace reference": Scene(
        "vace", node("WanVaceToVideo", **CONTROL, reference_image=IMAGE), references=1
    ),
    "vace kept frame": Scene(
        "vace", node("WanVaceToVideo", **CONTROL, control_masks=first_frame_kept)
    ),
    "fun control": Scene("fun", node("WanFunControlToVideo", **CONTROL, start_image=IMAGE)),
    "camera": Scene(
        "camera", node("WanCameraImageToVideo", start_image=IMAGE, camera_conditions=camera_track)
    ),
    "phantom": Scene("wan", phantom),
    "s2v": Scene("s2v", node("WanSoundImageToVideo", side=8, **S2V, **CONTROL)),
    "humo": Scene("humo", node("WanHuMoImageToVideo", **HUMO)),
    "animate": Scene("animate", node("WanAnimateToVideo", **POSED), references=1),
    "scail": Scene("scail", node("WanSCAILToVideo", **POSED)),
    "scail-2": Scene("scail2", node("WanSCAILToVideo", **POSED, **MASKS)),
    "bernini": Scene(
        "wan",
        node("BerniniConditioning", source_video=footage, reference_images={"0": footage(1, 16)}),
    ),
    "hunyuan": Scene("hv", latent_node("EmptyHunyuanLatentVideo")),
    "hunyuan concat": Scene("hv_i2v", partial(hunyuan, "v1 (concat)")),
    "hunyuan replace": Scene("hv", partial(hunyuan, "v2 (replace)")),
    "hunyuan custom": Scene("hv", partial(hunyuan, "custom")),
    "hunyuan 1.5": Scene("hv15", latent_node("EmptyHunyuanVideo15Latent", 32)),
    "hunyuan 1.5 i2v": Scene(
        "hv15", node("HunyuanVideo15ImageToVideo", Vae(32, 4, 16), side=2, start_image=IMAGE)
    ),
    "hunyuan 1.5 sr": Scene("hv15_sr", super_resolution),
    "skyreels": Scene("skyreels", partial(hunyuan, "v1 (concat)")),
    "ltxv i2v": Scene("ltxv", node("LTXVImgToVideo", LTX, side=2, padded=True, image=IMAGE), 8),
    "ltxv guides": Scene("ltxv", ltx_guided, 8),
    "ltx-2": Scene("ltxav", partial(ltx2, ltx), 8),
    "ltx-2 guides": Scene("ltxav", partial(ltx2, ltx_guided), 8),
    "minimax": Scene("minimax", minimax),
    "seedvr2": Scene("seedvr2", seedvr2),
    "mochi": Scene("mochi", latent_node("EmptyMochiLatentVideo", padded=True), 6),
    "cosmos": Scene("cosmos", latent_node("EmptyCosmosLatentVideo"), 8),
    "cosmos i2v": Scene(
        "cosmos_i2v", latent_node("CosmosImageToVideoLatent", vae=Vae(16, 8), **ENDS), 8
    ),
    "predict2": Scene("predict2", latent_node("CosmosPredict2ImageToVideoLatent", vae=WAN, **ENDS)),
    "cogvideox": Scene("cog", latent_node("EmptyHunyuanLatentVideo")),
    "cogvideox 1.5": Scene(
        "cog_i2v",
        node("VOIDInpaintConditioning", video=footage, quadmask=lambda n: torch.zeros(n, 8, 8)),
    ),
    "kandinsky": Scene("k5", node("Kandinsky5ImageToVideo", start_image=footage(17))),
    "svd": Scene("svd", svd, 1),
    "unet": Scene("sd15", unet, 1),
}
