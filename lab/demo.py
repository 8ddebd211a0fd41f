"""Makes long videos with the lab model, through a real ComfyUI server."""

import argparse
import os
import threading
import webbrowser
from fractions import Fraction
from pathlib import Path

from comfy_api.latest import InputImpl, Types

from . import MODEL_FILE, server, trial
from .client import Graph, Link
from .degrade import blurred
from .world import ACTIONS, FPS, NATIVE_FRAMES

FRAMES = 141  # four times the model's nine latents
PIXELS = 64


class Demo(Graph):
    """The loaders, prompt and empty latent that every demo video shares."""

    def __init__(self, seed: int, action: str = "circles") -> None:
        super().__init__()
        self.seed = seed
        loaded = self.add("UNETLoader", unet_name=MODEL_FILE.name, weight_dtype="default")
        self.model = self.add("ModelSamplingSD3", model=loaded, shift=5.0)
        self.vae, clip = self.add("LabVAE"), self.add("LabTextEncoder")
        self.positive = self.add("CLIPTextEncode", clip=clip, text=f"a shape {action}")
        self.negative = self.add("CLIPTextEncode", clip=clip, text="")

    def long_video(self) -> Link:
        return self.add(
            "DiffVFLongVideo", model=self.model, preset="balanced", window_frames=NATIVE_FRAMES
        )

    def sample(self, model: Link, latent: Link, denoise: float = 1.0) -> Link:
        samples = self.add(
            "KSampler",
            model=model,
            positive=self.positive,
            negative=self.negative,
            latent_image=latent,
            seed=self.seed,
            steps=20,
            cfg=1.0,
            sampler_name="euler",
            scheduler="simple",
            denoise=denoise,
        )
        return self.add("VAEDecode", samples=samples, vae=self.vae)

    def save(self, name: str, *videos: Link) -> None:
        """Saves `videos` side by side, enlarged."""
        images = videos[0]
        for other in videos[1:]:
            stitch = {"match_image_size": True, "spacing_width": 2, "spacing_color": "white"}
            images = self.add(
                "ImageStitch", image1=images, image2=other, direction="right", **stitch
            )
        large = self.add("ImageScaleBy", image=images, upscale_method="bicubic", scale_by=4.0)
        video = self.add("CreateVideo", images=large, fps=float(FPS))
        self.add("SaveVideo", video=video, filename_prefix=name, format="mp4", codec="auto")


def generation(seed: int) -> Demo:
    demo = Demo(seed)
    size = {"width": PIXELS, "height": PIXELS, "length": FRAMES, "batch_size": 1}
    latent = demo.add("EmptyHunyuanLatentVideo", **size)
    models = {
        "diff-vf": demo.long_video(),
        "plain-windows": demo.add(
            "DiffVFWeightedWindowSampler",
            model=demo.model,
            window_frames=NATIVE_FRAMES,
            overlap_frames=-1,
        ),
        "context-windows": demo.add(
            "WanContextWindowsManual",
            model=demo.model,
            context_length=NATIVE_FRAMES,
            context_overlap=12,  # the node's defaults, with its 30 of 81 frames scaled to 33
            context_schedule="standard_uniform",
            context_stride=1,
            closed_loop=False,
            fuse_method="pyramid",
            freenoise=True,
            retain_first_frame=False,
            split_conds_to_windows=False,
        ),
    }
    videos = {name: demo.sample(model, latent) for name, model in models.items()}
    for name, video in videos.items():
        demo.save(name, video)
    demo.save("side-by-side", *videos.values())
    return demo


def enhancement(seed: int, file: Path) -> Demo:
    """Writes a small video to `file`, and returns the workflow that enlarges and enhances it."""
    video, scenes = trial.true_videos(seed)
    small = blurred(video)[0].movedim(0, -1)
    InputImpl.VideoFromComponents(Types.VideoComponents(small, Fraction(FPS))).save_to(str(file))

    demo = Demo(seed, ACTIONS[scenes.action[0]])
    frames = demo.add("GetVideoComponents", video=demo.add("LoadVideo", file=file.name))
    size = {"width": PIXELS, "height": PIXELS, "crop": "disabled"}
    enlarged = demo.add("ImageScale", image=frames, upscale_method="bicubic", **size)
    source = demo.add("VAEEncode", pixels=enlarged, vae=demo.vae)
    guided = demo.add("DiffVFSkipResidualGuidance", model=demo.long_video(), source=source)
    demo.save("before-and-after-enhancing", enlarged, demo.sample(guided, source, denoise=0.7))
    return demo


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("dev.py demo", description=__doc__)
    parser.add_argument("--open", action="store_true", help="keep the server up and open a browser")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    base = Path(os.environ["DIFFVF_CACHE"], "demo")
    server.install(base)
    print("Starting ComfyUI", flush=True)
    with server.serve(base) as client:
        print(
            f"Sampling {FRAMES} frames, three ways, from a model trained on {NATIVE_FRAMES}",
            flush=True,
        )
        outputs = list(client.run(generation(options.seed)).outputs.values())
        print("Enhancing a small video file", flush=True)
        outputs += client.run(enhancement(options.seed, base / "input/small.mp4")).outputs.values()
        files = [
            file for output in outputs for file in output["images"] if file["type"] == "output"
        ]
        print("Saved (side by side: Diff-VF, plain windows, Context Windows):")
        for name in sorted(file["filename"] for file in files):
            print(" ", base / "output" / name)
        if options.open:
            print(
                f"ComfyUI is at {client.url}; see Templates > diff-vf-lab. Ctrl+C stops it.",
                flush=True,
            )
            webbrowser.open(client.url)
            threading.Event().wait()
