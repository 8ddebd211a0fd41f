"""The files: a folder for each run, named by its fingerprint, and a file for each prediction."""

import re
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import folder_paths
import safetensors
import safetensors.torch
from torch import Tensor

from .fingerprint import fingerprint

FORMAT = "1"
UNSAVED = "unsaved"  # marks a finished run whose workflow has not ended well yet
UNSAVED_DAYS = 7
GIGABYTE = 10**9
HEADER_BYTES = 1024  # a file's names and label fit in this
NAME_LENGTH = 32  # of a folder, in hexadecimal digits

Prediction = dict[str, Tensor]


def root() -> Path:
    """ComfyUI empties its temp folder when it starts, and serves its output folder to browsers."""
    return Path(folder_paths.get_system_user_directory("diffvf"), "resume")


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*"))


def protect(folder: Path, label: str) -> None:
    with suppress(OSError):
        (folder / UNSAVED).write_text(label)


def labelled() -> dict[Path, str]:
    return {run: (run / UNSAVED).read_text() for run in _runs() if _is_protected(run)}


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _is_protected(folder: Path) -> bool:
    mark = folder / UNSAVED
    return mark.exists() and time.time() - mark.stat().st_mtime < UNSAVED_DAYS * 24 * 3600


def _runs() -> list[Path]:
    """Oldest first. Nothing else that may lie in the folder is ours to delete."""
    ours = (own for own in root().glob("*") if re.fullmatch(f"[0-9a-f]{{{NAME_LENGTH}}}", own.name))
    return sorted(ours, key=lambda own: own.stat().st_mtime)


class Store:
    def __init__(self, run: str, cap: float) -> None:
        """`cap` is the bytes that all runs together may take."""
        self.folder, self.cap = root() / run[:NAME_LENGTH], cap

    def room(self) -> float:
        """For this run, once all that may go has gone."""
        others = (own for own in _runs() if own != self.folder)
        return self.cap - sum(map(size_of, filter(_is_protected, others)))

    def read(self, index: int, asked: str) -> Prediction | None:
        """None unless the file is whole, and is the answer to the input `asked`."""
        try:
            with safetensors.safe_open(self._file(index), "pt") as file:
                prediction = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                return prediction if file.metadata() == _label(asked, prediction) else None
        except OSError, safetensors.SafetensorError:
            return None

    def write(self, index: int, asked: str, prediction: Prediction) -> None:
        """Raises OSError if there is no room, under the cap or on the disk."""
        file = self._file(index)
        file.unlink(missing_ok=True)
        self._make_room(
            sum(own.nbytes for own in prediction.values()) + HEADER_BYTES, {self.folder}
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".part")
        try:
            safetensors.torch.save_file(prediction, partial, _label(asked, prediction))
            partial.replace(file)
        except safetensors.SafetensorError as error:
            raise OSError(error) from None
        finally:
            partial.unlink(missing_ok=True)

    def _file(self, index: int) -> Path:
        return self.folder / f"{index:05}.safetensors"

    def _make_room(self, needed: int, spared: Collection[Path]) -> None:
        sizes = {run: size_of(run) for run in _runs()}
        excess = sum(sizes.values()) + needed - self.cap
        for run, size in sizes.items():
            if excess > 0 and run not in spared and not _is_protected(run):
                discard(run)
                excess -= size
        if excess > 0:
            raise OSError(f"max_gigabytes ({self.cap / GIGABYTE:g}) has been reached")


def _label(asked: str, prediction: Prediction) -> dict[str, str]:
    return {"format": FORMAT, "input": asked, "contents": fingerprint(*sorted(prediction.items()))}
