"""Makes long videos with a lab model, through a real ComfyUI server."""

import argparse
import os
import threading
import webbrowser
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from comfy_api.latest import InputImpl, Types
from PIL import Image

from . import server, trial
from .client import Client, Graph, Link
from .context_windows import WAN_NODE, scaled
from .footage import Footage
from .toy import codec
from .toy.degrade import blurred
from .toy.models import HILLS
from .toy.subject import ACTIONS, FPS

TOY = HILLS
LATENTS = 4 * TOY.window
FRAMES = trial.TIMEBASE.frames(LATENTS)
SIZE = {"width": 64, "height": 64}
CLIP_RATE = Fraction(24000, 1001)  # not the model's, so that the saved rate must be the file's
TIMES = 3  # the clip's length, once it is extended


class Demo(Graph):
    """The loaders, prompt and empty latent that every demo video shares."""

    def __init__(self, seed: int, action: str = "circles") -> None:
        super().__init__()
        self.seed = seed
        loaded = self.add("UNETLoader", unet_name=TOY.file.name, weight_dtype="default")
        self.model = self.add("ModelSamplingSD3", model=loaded, shift=trial.SHIFT)
        self.vae, clip = self.add("LabVAE"), self.add("LabTextEncoder")
        self.positive = self.add("CLIPTextEncode", clip=clip, text=f"a tile {action}")
        self.negative = self.add("CLIPTextEncode", clip=clip, text="")

    def long_video(self) -> Link:
        return self.add(
            "DiffVFLongVideo", model=self.model, preset="balanced", window_frames=TOY.frames
        )

    def sampled_latent(self, model: Link, latent: Link, denoise: float = 1.0) -> Link:
        return self.add(
            "KSampler",
            model=model,
            positive=self.positive,
            negative=self.negative,
            latent_image=latent,
            seed=self.seed,
            steps=20,
            cfg=5.0,
            sampler_name="euler",
            scheduler="simple",
            denoise=denoise,
        )

    def sample(self, model: Link, latent: Link, denoise: float = 1.0) -> Link:
        samples = self.sampled_latent(model, latent, denoise)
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
        self.save_video(name, self.add("CreateVideo", images=large, fps=float(FPS)))

    def save_video(self, name: str, video: Link) -> None:
        self.add("SaveVideo", video=video, filename_prefix=name, format="mp4", codec="auto")


def beside_context_windows(
    demo: Demo, latent: Link, name: str, client: Client, **rival: Any
) -> Demo:
    inputs = client.defaults(WAN_NODE) | scaled(TOY.frames, **rival)
    models = demo.long_video(), demo.add(WAN_NODE, model=demo.model, **inputs)
    demo.save(name, *(demo.sample(model, latent) for model in models))
    return demo


def from_text(seed: int, client: Client) -> Demo:
    demo = Demo(seed)
    latent = demo.add("EmptyHunyuanLatentVideo", **SIZE, length=FRAMES, batch_size=1)
    return beside_context_windows(demo, latent, "text-to-video", client)


def from_image(seed: int, file: Path, client: Client) -> Demo:
    """Writes a picture to `file`, and returns the workflow that starts from it."""
    picture = codec.to_pixels(trial.true_videos(TOY, seed, 1)[0])[0, 0]
    Image.fromarray((picture * 255).round().byte().numpy()).save(file)
    demo = Demo(seed)
    conds = {"positive": demo.positive, "negative": demo.negative, "vae": demo.vae}
    image = demo.add("LoadImage", image=file.name)
    node, _ = demo.add(
        "WanImageToVideo", **conds, **SIZE, length=FRAMES, batch_size=1, start_image=image
    )
    demo.positive, demo.negative = [node, 0], [node, 1]
    return beside_context_windows(
        demo, [node, 2], "image-to-video", client, retain_first_frame=True
    )


def enhancement(seed: int, file: Path) -> Demo:
    """Writes a small video to `file`, and returns the workflow that enlarges and enhances it."""
    video, scenes = trial.true_videos(TOY, seed, LATENTS)
    small = blurred(video)[0].movedim(0, -1)
    InputImpl.VideoFromComponents(Types.VideoComponents(small, Fraction(FPS))).save_to(str(file))

    demo = Demo(seed, ACTIONS[scenes.action[0]])
    frames = demo.add("GetVideoComponents", video=demo.add("LoadVideo", file=file.name))
    enlarged = demo.add(
        "ImageScale", image=frames, upscale_method="bicubic", crop="disabled", **SIZE
    )
    source = demo.add("VAEEncode", pixels=enlarged, vae=demo.vae)
    guided = demo.add("DiffVFSkipResidualGuidance", model=demo.long_video(), source=source)
    demo.save("before-and-after-enhancing", enlarged, demo.sample(guided, source, denoise=0.7))
    return demo


def write_clip(seed: int, file: Path) -> str:
    """Writes one window of the lab's world, with a rising tone. Returns what its subject does."""
    video, scenes = trial.true_videos(TOY, seed, TOY.window)
    frames = (codec.to_pixels(video)[0] * 255).round().byte().contiguous().numpy()
    count, height, width, _ = frames.shape
    Footage(count, width, height, CLIP_RATE, draw=lambda n, *_: frames[n]).write(file)
    return ACTIONS[scenes.action[0]]


def extension(seed: int, file: Path, frames: int, action: str) -> Demo:
    """The workflow that continues `file` until it has `frames`."""
    demo = Demo(seed, action)
    video = demo.add("LoadVideo", file=file.name)
    latent = demo.add("DiffVFEncodeVideo", video=video, vae=demo.vae, short_side=SIZE["height"])
    longer = demo.add(
        "DiffVFKeepRanges",
        model=demo.model,
        latent=latent,
        keep="0s-end",
        fps=float(CLIP_RATE),  # the clip moves as far in a frame as the model does
        length_frames=frames,
    )
    samples = demo.sampled_latent(demo.long_video(), longer)
    demo.save_video("extended", demo.add("DiffVFDecodeVideo", samples=samples, vae=demo.vae))
    return demo


def _contents(file: Path) -> tuple[int, Fraction, list[bytes]]:
    """A file's count of frames, its frame rate and the packets of its sound."""
    with av.open(file) as container:
        rate = container.streams.video[0].average_rate
        frames = sum(1 for _ in container.decode(video=0))
    with av.open(file) as container:
        packets = container.demux(container.streams.audio) if container.streams.audio else ()
        sound = [bytes(packet) for packet in packets if packet.size]
    return frames, Fraction(rate.numerator, rate.denominator), sound


def extend_a_clip(seed: int, base: Path, client: Client) -> Path:
    """Returns the saved file, after checking its length, rate and sound against the clip's."""
    clip = base / "input/clip.mp4"
    action = write_clip(seed, clip)
    frames, rate, sound = _contents(clip)
    print(f"Extending a file with sound from {frames} frames to {TIMES * frames}", flush=True)
    result = client.run(extension(seed, clip, TIMES * frames, action))
    (saved,) = server.saved_files(base, result.outputs)
    saved_frames, saved_rate, saved_sound = _contents(saved)
    found = (
        f"{saved.name} has {saved_frames} frames at {saved_rate} fps, and its sound "
        f"{'is' if saved_sound == sound else 'is not'} the clip's"
    )
    if (saved_frames, saved_rate, saved_sound) != (TIMES * frames, rate, sound):
        raise SystemExit(f"{found}. It should have {TIMES * frames} frames at {rate} fps.")
    print(found, flush=True)
    return saved


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("dev.py demo", description=__doc__)
    parser.add_argument("--open", action="store_true", help="keep the server up and open a browser")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    base = Path(os.environ["DIFFVF_CACHE"], "demo")
    server.install(base)
    print("Starting ComfyUI", flush=True)
    with server.serve(base) as client:
        graphs = {
            "text": from_text(options.seed, client),
            "a picture": from_image(options.seed, base / "input/start.png", client),
            "a small video file": enhancement(options.seed, base / "input/small.mp4"),
        }
        files = [extend_a_clip(options.seed, base, client)]
        for source, graph in graphs.items():
            print(f"Making {FRAMES} frames from {source}; the model knows {TOY.frames}", flush=True)
            files += server.saved_files(base, client.run(graph).outputs)
        print("Saved (in the two comparisons, Diff-VF is left of Context Windows):")
        for file in files:
            print(" ", file)
        if options.open:
            hint = "see Templates > diff-vf-lab. Ctrl+C stops it."
            print(f"ComfyUI is at {client.url}; {hint}", flush=True)
            webbrowser.open(client.url)
            threading.Event().wait()
