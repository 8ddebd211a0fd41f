"""A custom node pack for the tests' server: tiny stand-ins for loaders, and a spy."""

import json
from pathlib import Path

import comfy.clip_vision
import folder_paths
import torch
from comfy.patcher_extension import WrappersMP
from torch.nn import functional

from .models import text, tiny

# By a word in the file's name: the tiny model; its latents' channels, frames and pixels.
KINDS = {
    "vace": ("vace", 16, 4, 8),
    "i2v": ("wan_i2v", 16, 4, 8),
    "wan": ("wan", 16, 4, 8),
    "hunyuan": ("hv", 16, 4, 8),
    "ltx": ("ltxv", 128, 8, 32),
}


class VAE:
    """It has the real one's shapes."""

    def __init__(self, channels, frames, pixels):
        self.channels, self.frames, self.pixels = channels, frames, pixels

    def encode(self, images):
        grey = functional.avg_pool2d(images[:: self.frames].mean(-1), self.pixels)
        return grey.repeat(1, self.channels, 1, 1, 1)

    def decode(self, latents):
        length, height, width = latents.shape[2:]
        size = ((length - 1) * self.frames + 1, height * self.pixels, width * self.pixels)
        if not latents.isfinite().all():
            raise ValueError("The sampled latent is not finite.")
        return functional.interpolate(latents[:, :3], size).movedim(1, -1).sigmoid()

    def decode_tiled(self, latents, **tiles):
        return self.decode(latents)

    def temporal_compression_decode(self):
        return self.frames

    def spacial_compression_decode(self):
        return self.pixels


class Encoder:
    """Of text and of images."""

    def tokenize(self, prompt):
        return len(prompt)

    def encode_from_tokens_scheduled(self, tokens):
        return text(tokens, attention_mask=torch.ones(1, 7, dtype=torch.long))

    def encode_image(self, image, crop):
        output = comfy.clip_vision.Output()
        output.penultimate_hidden_states = torch.ones(1, 257, 1280)
        return output


def loader(*types):
    class Loader:
        RETURN_TYPES, FUNCTION = types, "load"

        @classmethod
        def INPUT_TYPES(cls):
            return {"required": {"file": ("STRING",)}}

        def load(self, file):
            model, *shape = next((v for word, v in KINDS.items() if word in file), KINDS["wan"])
            made = {"MODEL": tiny(model), "VAE": VAE(*shape)}
            return tuple(made.get(kind, Encoder()) for kind in types)

    return Loader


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


NODE_CLASS_MAPPINGS = {
    "Spy": Spy,
    "TinyUNETLoader": loader("MODEL"),
    "TinyCheckpointLoaderSimple": loader("MODEL", "CLIP", "VAE"),
    "TinyCLIPLoader": loader("CLIP"),
    "TinyDualCLIPLoader": loader("CLIP"),
    "TinyCLIPVisionLoader": loader("CLIP_VISION"),
    "TinyVAELoader": loader("VAE"),
}
