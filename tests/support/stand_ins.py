"""A custom node pack for the tests' server: tiny stand-ins for loaders, and a spy."""

import json
import sys
import threading
from pathlib import Path

import comfy.clip_vision
import comfy.ops
import folder_paths
import torch
from comfy.ldm.lightricks.latent_upsampler import LatentUpsampler
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch.utils._pytree import tree_leaves

sys.path.append(str(Path(__file__).parent))  # for its copy of the lab

from lab import vaes
from lab.toy.codec import LabVAE

from .models import text, tiny

CPU = torch.device("cpu")
LONGEST_PROBE = 7  # in latents: what Save and Resume asks of MiniMax H3
# By a word in the file's name: the tiny model, its VAE, and the width of its text.
KINDS = {
    "scail": ("scail2", LabVAE, 32),
    "vace": ("vace", LabVAE, 32),
    "i2v": ("wan_i2v", LabVAE, 32),
    "hunyuan": ("hv", LabVAE, 32),
    "h3_audio": ("minimax", vaes.minimax_sound, 32),
    "h3": ("minimax", vaes.minimax, 32),
    "gemma": ("ltxav", vaes.ltx, 64),
    "ltx-2": ("ltxav", vaes.ltx, 64),
    "ltx": ("ltxv", vaes.ltx, 32),
    "": ("wan", LabVAE, 32),
}


class Encoder:
    """Of text and of images."""

    def __init__(self, width):
        self.width = width

    def tokenize(self, prompt, images=()):
        return len(prompt)

    def encode_from_tokens_scheduled(self, tokens):
        return text(tokens, self.width, attention_mask=torch.ones(1, 7, dtype=torch.long))

    def encode_image(self, image, crop):
        output = comfy.clip_vision.Output()
        output.penultimate_hidden_states = torch.ones(1, 257, 1280)
        return output


def upscaler():
    network = LatentUpsampler(comfy.ops.disable_weight_init, 128, 32, 1)
    return ModelPatcher(vaes.fill(network), CPU, CPU)


def loader(*types, **makers):
    class Loader:
        RETURN_TYPES, FUNCTION = types, "load"

        @classmethod
        def INPUT_TYPES(cls):
            return {"required": {"file": ("STRING",)}}

        def load(self, file):
            model, vae, width = next(own for word, own in KINDS.items() if word in file.lower())
            made = {"MODEL": lambda: tiny(model), "VAE": vae, **makers}
            return tuple(made[kind]() if kind in made else Encoder(width) for kind in types)

    return Loader


class Tracker:
    """SAM 3, finding nobody."""

    RETURN_TYPES, FUNCTION = ("SAM3_TRACK_DATA",), "track"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"images": ("IMAGE",)}}

    def track(self, images):
        return ({"packed_masks": None, "orig_size": images.shape[1:3], "n_frames": len(images)},)


class Spy:
    """Appends the latents of each model call to output/calls.jsonl."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "watch"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",)}}

    def watch(self, model):
        def spy(executor, x, sigma, concat, context, control, options, **conds):
            with Path(folder_paths.get_output_directory(), "calls.jsonl").open("a") as file:
                print(json.dumps(list(options["context_window"].index_list)), file=file)
            return executor(x, sigma, concat, context, control, options, **conds)

        clone = model.clone()
        clone.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "spy", spy)
        return (clone,)


def _count_and_stall(network, inputs):
    if tree_leaves(inputs)[0].shape[2] <= LONGEST_PROBE:
        return
    record, stall = (
        Path(folder_paths.get_output_directory(), own) for own in ("passes", "stall at")
    )
    record.write_text(record.read_text() + ".")
    if stall.exists() and len(record.read_text()) == int(stall.read_text()):
        threading.Event().wait()


class Stall:
    """Counts the network's passes in output/passes, and hangs at the one in `output/stall at`."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "watch"
    INPUT_TYPES = Spy.INPUT_TYPES

    def watch(self, model):
        network = model.model.diffusion_model
        network._forward_pre_hooks.clear()  # the tiny models are built once
        network.register_forward_pre_hook(_count_and_stall)
        return (model,)


class ScaleLongCalls:
    """A patch that a probe cannot notice."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "patch"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",), "factor": ("FLOAT",)}}

    def patch(self, model, factor):
        def scaled(executor, x, *args, **kwargs):
            return executor(x, *args, **kwargs) * (factor if x.shape[2] > LONGEST_PROBE else 1)

        clone = model.clone()
        clone.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "scaled", scaled)
        return (clone,)


class KeepLatent:
    """The stock node cannot save a latent with sound."""

    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "keep", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"samples": ("LATENT",)}}

    def keep(self, samples):
        latent = samples["samples"]
        streams = latent.unbind() if latent.is_nested else [latent]
        plain = [own.as_subclass(torch.Tensor) for own in streams]
        torch.save(plain, Path(folder_paths.get_output_directory(), "latent.pt"))
        return ()


NODE_CLASS_MAPPINGS = {
    "Stall": Stall,
    "ScaleLongCalls": ScaleLongCalls,
    "KeepLatent": KeepLatent,
    "Spy": Spy,
    "TinyUNETLoader": loader("MODEL"),
    "TinyCheckpointLoaderSimple": loader("MODEL", "CLIP", "VAE"),
    "TinyCLIPLoader": loader("CLIP"),
    "TinyDualCLIPLoader": loader("CLIP"),
    "TinyCLIPVisionLoader": loader("CLIP_VISION"),
    "TinyVAELoader": loader("VAE"),
    "TinyLTXAVTextEncoderLoader": loader("CLIP"),
    "TinyLTXVAudioVAELoader": loader("VAE", VAE=vaes.ltx_sound),
    "TinyLatentUpscaleModelLoader": loader("LATENT_UPSCALE_MODEL", LATENT_UPSCALE_MODEL=upscaler),
    "TinySAM3_VideoTrack": Tracker,
}
