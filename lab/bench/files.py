"""From a file to a latent and back to a file, against the stock nodes."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import folder_paths
import torch
from comfy_api.latest import InputImpl

from ..footage import Footage
from ..host import engine, outputs, run
from ..vaes import VIDEO_VAES
from .meters import peak_bytes
from .section import Results, Rows, Section, table

FRAMES, TIMES = 73, 10  # a valid length for every VAE
LATENT_SIDE = 4
# At the small width, PyTorch gives LTX's short chunks a slower CPU kernel than the whole video.
VAES = VIDEO_VAES | {"LTX, at half its real width": partial(VIDEO_VAES["LTX"], 64)}
FULL_WIDTHS = {"Wan 2.1": 96, "LTX": 128}
FULL_SIZE = (832, 480)
COLUMNS = {
    "Time ÷ stock": 2,
    "Time ÷ stock, 10×": 2,
    "Time, 10× ÷ 1×": 1,
    "Memory, 10× ÷ 1×": 2,
    "Stock memory, 10× ÷ 1×": 1,
    "Error": 5,
}


def _ours(file: Path, vae: Any) -> dict[str, Any]:
    latent = run("DiffVFEncodeVideo", video=InputImpl.VideoFromFile(str(file)), vae=vae)
    run("DiffVFDecodeVideo", samples=latent, vae=vae)[0].save_to(str(file.with_stem("ours")))
    return latent


def _stock(file: Path, vae: Any) -> dict[str, Any]:
    images, audio, fps, *_ = outputs("GetVideoComponents", video=InputImpl.VideoFromFile(str(file)))
    latent = run("VAEEncode", pixels=images, vae=vae)
    decoded = run("VAEDecode", samples=latent, vae=vae)
    run("CreateVideo", images=decoded, audio=audio, fps=fps).save_to(str(file.with_stem("stock")))
    return latent


def _seconds(job: Callable[[], Any]) -> tuple[float, Any]:
    """Of all threads, so that a busy machine changes little."""
    clock = time.perf_counter if torch.cuda.is_available() else time.process_time
    started = clock()
    result = job()
    return clock() - started, result


def _error(vae: Any, latents: torch.Tensor) -> float:
    """Root mean square, on a scale of 0 to 1, between streamed and whole decoding."""
    stream_for = engine("models.vaes.table").stream_for
    with torch.inference_mode():
        streamed = torch.cat(list(stream_for(vae).decode(latents))).cpu()
        return float((streamed - vae.decode(latents)[0, -len(streamed) :]).square().mean().sqrt())


def _warm_up(vae: Any, folder: Path, width: int, height: int) -> None:
    file = Footage(FRAMES, width, height).write(folder / "source.mp4")
    _ours(file, vae)
    _stock(file, vae)


def _row(vae: Any, folder: Path) -> dict[str, float]:
    side, seconds, memory = LATENT_SIDE * vae.spacial_compression_decode(), {}, {}
    _warm_up(vae, folder, side, side)
    for times in (1, TIMES):
        file = Footage(FRAMES * times, side, side).write(folder / "source.mp4")
        for method in (_ours, _stock):
            seconds[method, times], latent = _seconds(partial(method, file, vae))
            peak = peak_bytes(partial(method, file, vae))
            memory[method, times] = peak - latent["samples"].nbytes
    figures = (
        *(seconds[_ours, times] / seconds[_stock, times] for times in (1, TIMES)),
        seconds[_ours, TIMES] / seconds[_ours, 1],
        *(memory[method, TIMES] / memory[method, 1] for method in (_ours, _stock)),
        _error(vae, latent["samples"][:, :, :67]),
    )
    return dict(zip(COLUMNS, figures, strict=True))


def _measure(seed: int) -> Rows:
    with TemporaryDirectory() as folder:
        folder_paths.set_temp_directory(folder)
        return {name: _row(make(), Path(folder)) for name, make in VAES.items()}


def _report(results: Results, folder: Path) -> str:
    return table(["VAE", *COLUMNS], results.lines(COLUMNS))


def _on_a_gpu(seed: int) -> Rows:
    rows: Rows = {}
    for name, width in FULL_WIDTHS.items() if torch.cuda.is_available() else ():
        with TemporaryDirectory() as folder:
            folder_paths.set_temp_directory(folder)
            vae = VIDEO_VAES[name](width)
            _warm_up(vae, Path(folder), *FULL_SIZE)
            for frames in (FRAMES, 4 * FRAMES - 3):
                file = Footage(frames, *FULL_SIZE).write(Path(folder, "source.mp4"))
                for label, method in (("Diff-VF", _ours), ("Stock", _stock)):
                    torch.cuda.reset_peak_memory_stats()
                    seconds, _ = _seconds(partial(method, file, vae))
                    memory = torch.cuda.max_memory_allocated() / 2**30
                    rows[f"{name}: {frames}: {label}"] = {"seconds": seconds, "memory": memory}
    return rows


def _gpu_report(results: Results, folder: Path) -> str:
    if not torch.cuda.is_available():
        return "This table needs a GPU."
    device = torch.cuda.get_device_name()
    header = [f"{device}, 832 × 480", "Frames", "Nodes", "Seconds", "Peak GiB"]
    return table(header, results.lines({"seconds": 1, "memory": 2}))


SECTION = Section(1, _measure, _report)
ON_A_GPU = Section(1, _on_a_gpu, _gpu_report)
