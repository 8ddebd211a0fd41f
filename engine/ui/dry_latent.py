"""The latent that a sampler will get, one value to a picture, found without running a model."""

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import folder_paths
import torch

from ..models import names
from ..models.layout import MAX_FRAMES, too_long
from ..plan.errors import InputError, Origin
from ..plan.timebase import Timebase
from ..timeline.control import at_rate
from ..video import source
from ..video.file import VideoFile
from ..video.history import History
from ..video.marks import Marked
from .dry_model import Unknown

if TYPE_CHECKING:
    from .dry_run import DryRun

INPUTS = (
    "latent_image",
    "av_latent",
    "video_latent",
    "latent",
    "samples",
    "pixels",
    "image",
    "video",
)
LENGTHS = ("length", "video_frames")
FIRST_PICTURES, LAST_PICTURES = ("start_image", "first_frame", "image"), ("end_image", "last_frame")
SAME_SIZE = {
    *("DiffVFKeyframe", "VAEEncode", "VAEDecode", "VAEDecodeTiled", "TrimVideoLatent"),
    *names.LATENT_NODES,
}
RESIZING = {
    "ImageScale",
    "ImageScaleBy",
    "ImageScaleToTotalPixels",
    "LatentUpscale",
    "LatentUpscaleBy",
    *names.UPSCALERS,
}
FILE_READERS = {"DiffVFEncodeVideo", "GetVideoComponents"}
GIVEN = 0.5  # in a mask: a picture is supplied, and the latent is generated all the same


@dataclass(frozen=True)
class DryLatent:
    latent: dict[str, Any]  # [1, 1, T, 1, 1]
    pixels: tuple[int, int] | None  # height and width

    def showing(self, *latents: int) -> Self:
        mask = self.latent.get("noise_mask", torch.ones_like(self.latent["samples"])).clone()
        mask[:, :, list(latents)] *= GIVEN
        return replace(self, latent={**self.latent, "noise_mask": mask})


def latent_from(dry: DryRun, node: str) -> DryLatent:
    """What `node` puts out."""
    kind, inputs = dry.graph.kind(node), dry.graph.inputs(node)
    if name := next((own for own in LENGTHS if own in inputs), None):
        return _new(dry, node, name)
    earlier = dry.graph.source(node, INPUTS)
    if earlier is None:
        raise Unknown("the length")
    if dry.graph.kind(earlier) == "LoadVideo" and kind in FILE_READERS:
        return _of_file(dry, node)
    found = latent_from(dry, earlier)
    if kind == "DiffVFKeepRanges":
        return replace(found, latent=dry.run(node, model=dry.model, latent=found.latent)[0])
    if kind == "DiffVFControlVideo":
        return replace(found, latent=at_rate(found.latent, dry.value(node, "fps") or 0.0))
    if kind in names.FIRST_FRAME_NODES and not dry.value(node, "bypass"):
        return found.showing(0)
    if "latent_image" in inputs and not dry.adds_noise:
        return found
    unmasked = {key: own for key, own in found.latent.items() if key != "noise_mask"}
    if "latent_image" in inputs or kind in ("VAEDecode", "DiffVFDecodeVideo"):
        return replace(found, latent=unmasked)
    if kind in RESIZING | FILE_READERS:
        return DryLatent(unmasked, None)
    if kind in SAME_SIZE | names.FIRST_FRAME_NODES:
        return found
    raise Unknown("the length")


def _empty(latents: int) -> torch.Tensor:
    return torch.zeros(1, 1, latents, 1, 1)


def _new(dry: DryRun, node: str, name: str) -> DryLatent:
    timebase, frames = dry.family.timebase, dry.value(node, name, "the length")
    if frames > MAX_FRAMES:
        raise InputError(too_long(frames), Origin(name, node))
    latents = timebase.covering(frames) if timebase.remainder else timebase.latents(frames)
    pixels = dry.known(node, "height"), dry.known(node, "width")
    found = DryLatent({"samples": _empty(latents)}, pixels if all(pixels) else None)
    linked = dry.graph.inputs(node).keys()
    shown = [n for n, own in ((0, FIRST_PICTURES), (-1, LAST_PICTURES)) if linked & set(own)]
    return found.showing(*shown) if shown else found


def _loaded(dry: DryRun, node: str) -> source.Source:
    """The file that goes into `node`."""
    loader = dry.graph.source(node, ("video",))
    if not loader or dry.graph.kind(loader) != "LoadVideo":
        raise Unknown("the length")
    name = dry.value(loader, "file")
    if not folder_paths.exists_annotated_filepath(name):
        raise Unknown("the length")
    path = folder_paths.get_annotated_filepath(name)
    return _source(path, os.path.getmtime(path), dry.family.timebase)


def rate_of_file(dry: DryRun, node: str) -> float:
    return float(_loaded(dry, node).timing.rate)


def frames_of_file(dry: DryRun, node: str) -> int:
    """In the images that go into `node`, if they are a file's, at any size."""
    *between, first = dry.graph.upstream(node, ("image",))
    if not RESIZING.issuperset(map(dry.graph.kind, between[1:])):
        raise Unknown("the length")
    return _loaded(dry, first).length


def _of_file(dry: DryRun, node: str) -> DryLatent:
    known = _loaded(dry, node)
    picture, timebase = known.picture, known.timebase
    if dry.graph.kind(node) != "DiffVFEncodeVideo":  # the stock nodes drop what fills no latent
        samples = _empty(timebase.latents(known.length))
        return DryLatent({"samples": samples}, (picture.height, picture.width))
    picture = picture.with_short_side(dry.value(node, "short_side") or 0)
    if fps := dry.value(node, "fps"):
        known, _ = known.at(fps)
    history = History(float(known.rate), known.latents.shape[2], padding=known.padding)
    latent = {"samples": Marked.of(known.latents, history), source.KEY: known}
    return DryLatent(latent, (picture.height, picture.width))


@lru_cache(16)
def _source(path: str, modified: float, timebase: Timebase) -> source.Source:
    file = VideoFile(path)
    timestamps = file.checked_timestamps()
    length, timing = len(timestamps), file.timing(timestamps, 0)
    latents = _empty(timebase.covering(length))
    return source.Source(file, file.picture, timing, timebase, latents, length, length, _resampled)


def _resampled(known: source.Source) -> tuple[source.Source, torch.Tensor]:
    latents = _empty(known.timebase.covering(known.sampled_length))
    return replace(known, latents=latents), latents
