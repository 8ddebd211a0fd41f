"""A real Ray cluster on loopback, started with the pack's own worker.py."""

import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from . import PACK
from .server import START_SECONDS, free_port

TOKEN = secrets.token_hex(32)  # Ray reads it once in each process


class Machine:
    """One worker.py, with all that it has started."""

    def __init__(self, base: Path, *options: str) -> None:
        command = [
            *(sys.executable, str(PACK / "worker.py"), *options),
            *("--comfyui", os.environ["COMFYUI_PATH"], "--base-directory", str(base)),
            *("--cpu", "--use-pytorch-cross-attention"),
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        self.process = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        (give_up := threading.Timer(START_SECONDS, self.kill)).start()
        ready = any(line.startswith("Ready") for line in self.process.stdout)
        give_up.cancel()
        if not ready:
            raise RuntimeError("worker.py did not start.")

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    @property
    def workers(self) -> list[psutil.Process]:
        return [own for own in self.processes if "ray::Worker" in "".join(_command_of(own))]

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in self.processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


def _command_of(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error):
        return process.cmdline()
    return []


@contextmanager
def machine(base: Path, *options: str) -> Iterator[Machine]:
    started = Machine(base, *options)
    try:
        yield started
    finally:
        started.kill()


@contextmanager
def head(base: Path) -> Iterator[Machine]:
    """Until the block ends, the environment names this cluster."""
    variables = {"RAY_ADDRESS": f"127.0.0.1:{free_port()}", "RAY_AUTH_TOKEN": TOKEN}
    with patch.dict(os.environ, variables), machine(base, "--head") as started:
        yield started
