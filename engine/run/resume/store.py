"""The files: a folder for each run, named by its fingerprint, and a file for each prediction."""

import json
import math
import re
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import folder_paths
import safetensors
import safetensors.torch
from torch import Tensor

from .fingerprint import fingerprint

FORMAT = "2"
UNSAVED = "unsaved"  # marks a finished run whose workflow has not ended well yet
UNSAVED_DAYS = 7
DESCRIPTION = "run.json"
GIGABYTE = 10**9
HEADER_BYTES = 1024  # a file's names and label fit in this
NAME_LENGTH = 32  # of a folder, in hexadecimal digits
ROW = 64  # values, which are left out if all are zero
PROBE = "probe"
UNREADABLE = (OSError, safetensors.SafetensorError)


@dataclass(frozen=True)
class Saved:
    outputs: dict[int, Tensor]  # by branch
    probe: Tensor | None  # what the model answered to that


def root() -> Path:
    """ComfyUI empties its temp folder when it starts, and serves its output folder to browsers."""
    return Path(folder_paths.get_system_user_directory("diffvf"), "resume")


def size_of(folder: Path) -> int:
    with suppress(FileNotFoundError):  # another thread discards a run whose video is saved
        return sum(file.stat().st_size for file in folder.glob("*"))
    return 0


def protect(folder: Path, label: str) -> None:
    with suppress(OSError):
        (folder / UNSAVED).write_text(label)


def unsaved() -> dict[Path, tuple[str, float]]:
    """The label of each protected run, and since when it has had it."""
    found = {}
    for run in _runs():
        with suppress(OSError):
            found[run] = (run / UNSAVED).read_text(), _modified(run / UNSAVED)
    return found


def describe(folder: Path, description: dict[str, Any]) -> None:
    with suppress(OSError):
        (partial := folder / f"{DESCRIPTION}.part").write_text(json.dumps(description))
        partial.replace(folder / DESCRIPTION)


def descriptions() -> dict[Path, dict[str, Any]]:
    """Oldest first."""
    found = {}
    for run in _runs():
        with suppress(OSError, ValueError):
            found[run] = json.loads((run / DESCRIPTION).read_text())
    return found


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _is_protected(folder: Path) -> bool:
    return time.time() - _modified(folder / UNSAVED) < UNSAVED_DAYS * 24 * 3600


def _runs() -> list[Path]:
    """Oldest first. Nothing else that may lie in the folder is ours to delete."""
    ours = (own for own in root().glob("*") if re.fullmatch(f"[0-9a-f]{{{NAME_LENGTH}}}", own.name))
    return sorted(ours, key=_modified)


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0.0


def runs_of_format_1() -> list[Path]:
    """Diff-VF 0.2.0 saved them, under names that cannot be worked out again."""

    def format_of(folder: Path) -> str | None:
        with suppress(*UNREADABLE), safetensors.safe_open(_file(folder, 0), "pt") as file:
            return (file.metadata() or {}).get("format")
        return None

    return [run for run in _runs() if format_of(run) == "1"]


def last_index(folder: Path) -> int:
    return max((int(file.stem) for file in folder.glob("[0-9]" * 5 + ".safetensors")), default=-1)


def read(folder: Path, index: int, asked: str, x: Tensor) -> Saved | None:
    """None unless the file is whole, and answers the request for `x` whose digest is `asked`."""
    try:
        with safetensors.safe_open(_file(folder, index), "pt") as file:
            label = file.metadata() or {}
            if label.get("input") != asked:
                return None
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except UNREADABLE:
        return None
    if label.get("contents") != _contents(tensors):
        return None

    def whole(name: str) -> Tensor:
        values, used = tensors[name], tensors.get(f"rows of {name}")
        if used is not None:
            values = values.new_zeros(len(used), values.shape[1]).index_put_((used,), values)
        return values.view(x.shape).to(x.device)

    return Saved({int(name): whole(name) for name in tensors if name.isdigit()}, tensors.get(PROBE))


def _tensors(saved: Saved) -> dict[str, Tensor]:
    """A step of the reference clips is zero outside of them."""
    tensors = {} if saved.probe is None else {PROBE: saved.probe}
    for branch, output in saved.outputs.items():
        rows = output.cpu().reshape(-1, math.gcd(output.numel(), ROW))
        used = rows.any(1)
        tensors |= {str(branch): rows[used], f"rows of {branch}": used}
    return tensors


def _contents(tensors: dict[str, Tensor]) -> str:
    return fingerprint(*sorted(tensors.items()))


def _file(folder: Path, index: int) -> Path:
    return folder / f"{index:05}.safetensors"


class Store:
    def __init__(self, run: str, cap: float) -> None:
        """`cap` is the bytes that all runs together may take."""
        self.folder, self.cap = root() / run[:NAME_LENGTH], cap

    def room(self) -> float:
        """For this run, once all that may go has gone."""
        others = (own for own in _runs() if own != self.folder)
        return self.cap - sum(map(size_of, filter(_is_protected, others)))

    def write(self, index: int, asked: str, saved: Saved, spared: Collection[Path]) -> None:
        """Raises OSError if there is no room, under the cap or on the disk."""
        file, tensors = _file(self.folder, index), _tensors(saved)
        file.unlink(missing_ok=True)
        size = sum(tensor.nbytes for tensor in tensors.values()) + HEADER_BYTES
        self._make_room(size, {self.folder, *spared})
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".part")
        label = {"format": FORMAT, "input": asked, "contents": _contents(tensors)}
        try:
            safetensors.torch.save_file(tensors, partial, label)
            partial.replace(file)
        except safetensors.SafetensorError as error:
            raise OSError(error) from None
        finally:
            partial.unlink(missing_ok=True)

    def _make_room(self, needed: int, spared: Collection[Path]) -> None:
        sizes = {run: size_of(run) for run in _runs()}
        excess = sum(sizes.values()) + needed - self.cap
        for run, size in sizes.items():
            if excess > 0 and run not in spared and not _is_protected(run):
                discard(run)
                excess -= size
        if excess > 0:
            raise OSError(f"max_gigabytes ({self.cap / GIGABYTE:g}) has been reached")
