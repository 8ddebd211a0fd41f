"""A real ComfyUI server on loopback, with the pack and the lab installed as custom nodes."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import PACK
from .client import Client

SHIPPED = ("__init__.py", "worker.py", "pyproject.toml", "engine", "nodes", "js", "workflows")
START_SECONDS = 300


def install(base: Path) -> None:
    """Copies rather than links, which Windows allows only to administrators."""
    custom_nodes = base / "custom_nodes"
    shutil.rmtree(custom_nodes, ignore_errors=True)
    shutil.copytree(
        PACK,
        custom_nodes / "diff-vf",
        ignore=lambda folder, names: set(names) - set(SHIPPED) if Path(folder) == PACK else set(),
    )
    install_lab(base)


def install_lab(base: Path) -> None:
    shutil.copytree(PACK / "lab", base / "custom_nodes" / "diff-vf-lab")
    for folder in ("models/diffusion_models", "input"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    for file in PACK.glob("lab/toy/*.safetensors"):
        shutil.copy(file, base / "models/diffusion_models")


def saved_files(base: Path, outputs: dict[str, dict[str, Any]]) -> list[Path]:
    files = (file for output in outputs.values() for file in output.get("images", ()))
    saved = (file for file in files if file["type"] == "output")
    return [base / "output" / file["subfolder"] / file["filename"] for file in saved]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serve(base: Path, *options: str) -> Iterator[Client]:
    """Runs ComfyUI on the folder `base` until the block ends. Its log is `base/server.log`."""
    port, log = free_port(), base / "server.log"
    command = [
        *(sys.executable, str(Path(os.environ["COMFYUI_PATH"], "main.py"))),
        *("--listen", "127.0.0.1", "--port", str(port), "--base-directory", str(base)),
        *("--cpu", "--use-pytorch-cross-attention", "--disable-api-nodes"),
        *("--database-url", "sqlite:///:memory:", *options),
    ]
    # The lab model is too small to gain from threads, and they stall badly on a busy machine.
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=base, env=environment, stdout=output, stderr=output)
    try:
        client, deadline = Client(f"http://127.0.0.1:{port}"), time.monotonic() + START_SECONDS
        while not client.is_up():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"ComfyUI did not start:\n{log.read_text('utf-8', 'replace')}")
            time.sleep(0.2)
        yield client
    finally:
        process.kill()
        process.wait()
