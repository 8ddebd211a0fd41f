"""Lends this machine to Diff-VF's Workers node, until Ctrl+C. Run it with ComfyUI's Python.

RAY_ADDRESS names the head, which is the machine that runs ComfyUI. Any other options, such as
--use-sage-attention or --extra-model-paths-config, go to each worker's ComfyUI.
"""

import argparse
import importlib
import os
import secrets
import signal
import socket
import sys
import time
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

PACK = Path(__file__).absolute().parent
TOKEN_FILE = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", Path.home() / ".ray" / "auth_token"))
MOST_WORKERS = 1000  # on one machine; each takes one unit of a resource that only its node has
STORE_BYTES = 2 * 10**9  # Ray's own default is a third of the RAM; what does not fit goes to disk


def engine(name: str) -> Any:
    """The pack's folder may have any name."""
    sys.modules.setdefault("diffvf", types.ModuleType("diffvf")).__path__ = [str(PACK)]
    return importlib.import_module(f"diffvf.engine.run.workers.{name}")


class Worker:
    """Ray's actor. Its process is a ComfyUI with no server and no other node packs."""

    def __init__(self, comfyui: Path, options: list[str]) -> None:
        sys.path.insert(0, str(comfyui))
        sys.argv[1:] = [*options, "--disable-all-custom-nodes"]
        importlib.import_module("comfy.options").enable_args_parsing()
        self.streams = sys.stdout, sys.stderr  # ComfyUI replaces them, and they must stay open
        # Imported, main.py sets up the model folders and dynamic VRAM, and starts no server.
        for module in ("cuda_malloc", "main"):
            importlib.import_module(module)
        self.station = engine("station").Station()

    def versions(self) -> dict[str, str] | None:
        return self.station.versions()

    def prepare(self, refs: dict[str, Any]) -> None:
        self.station.prepare(refs)

    def answer(self, ticket: str, refs: dict[str, Any], call: bytes) -> bytes:
        return self.station.answer(ticket, refs, call)

    def stop(self, ticket: str) -> None:
        self.station.stop(ticket)

    def release(self) -> None:
        self.station.release()


def require_token(head: bool) -> None:
    if os.environ.get("RAY_AUTH_TOKEN") or TOKEN_FILE.exists():
        return
    if not head:
        raise ValueError(f"There is no {TOKEN_FILE}. Copy that file from the head.")
    TOKEN_FILE.parent.mkdir(parents=True, exist_ok=True)
    TOKEN_FILE.touch(0o600)
    TOKEN_FILE.write_text(secrets.token_hex(32))
    print(f"Copy {TOKEN_FILE} to each machine. Whoever has it can run any code on all of them.")


def head_ip(host: str, port: int) -> str:
    """Ray would wait for minutes on an address that it cannot have."""
    try:
        with socket.create_server((host, port)) as probe:
            return probe.getsockname()[0]
    except OSError as error:
        raise ValueError(
            f"The head cannot listen at RAY_ADDRESS ({host}:{port}): {error.strerror}. Set that "
            "to this machine's own address, and a port that is free."
        ) from None


@contextmanager
def node(head: bool, gpus: int, mark: str) -> Iterator[None]:
    """Runs a Ray node that has the resource `mark`. `ray start` cannot join one on loopback."""
    cluster = engine("cluster")
    host, port = cluster.address()
    ip = head_ip(host, port) if head else cluster.own_ip()
    os.environ.update(cluster.safe_environment(ip))
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):
        def start_api_server(self, *args: Any, **options: Any) -> None:  # type: ignore[explicit-override]
            """Even with dashboard and reports off, it calls Ray's makers and cloud metadata."""

    role: dict[str, Any] = {"gcs_server_port": port} if head else {"gcs_address": f"{host}:{port}"}
    sizes: dict[str, Any] = {"num_cpus": 0, "num_gpus": gpus, "object_store_memory": STORE_BYTES}
    settings = RayParams(
        node_ip_address=ip,
        resources={mark: MOST_WORKERS},
        include_dashboard=False,
        no_monitor=True,
        **role,
        **sizes,
    )
    running = QuietNode(settings, head=head)
    try:
        yield
    finally:
        helpers = psutil.Process().children(recursive=True)  # Ray leaves its agents running
        running.kill_all_processes(check_alive=False)
        for helper in helpers:
            with suppress(psutil.NoSuchProcess):
                helper.kill()


def serve(options: argparse.Namespace, comfyui_options: list[str]) -> None:
    import torch

    engine("cluster").require_ray()
    require_token(options.head)
    gpus = 0 if "--cpu" in comfyui_options else torch.cuda.device_count()
    usual = 0 if options.head else max(gpus, 1)
    count = usual if options.workers is None else options.workers
    if gpus and count > gpus:
        raise ValueError(f"--workers is {count}, and this machine has {gpus} GPUs. Lower it.")
    mark = secrets.token_hex(4)
    with node(options.head, gpus, mark), engine("cluster").connected() as ray:
        # One call runs at a time. The other threads take a request to stop it.
        actor = ray.remote(
            max_restarts=-1,
            max_concurrency=4,
            num_cpus=0,
            num_gpus=min(gpus, 1),
            resources={mark: 1},
        )(Worker)
        names = [f"{socket.gethostname()}-{mark}-{n}" for n in range(count)]
        arguments = options.comfyui, comfyui_options
        workers = [actor.options(name=name).remote(*arguments) for name in names]
        ray.get([worker.versions.remote() for worker in workers])
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Ready, with {count} worker(s). Ctrl+C stops.", flush=True)
        while True:
            time.sleep(60)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--head", action="store_true", help="on the machine that runs ComfyUI")
    parser.add_argument(
        "--workers", type=int, help="default: one for each GPU, and none on the head"
    )
    parser.add_argument("--comfyui", type=Path, default=PACK.parent.parent, help="ComfyUI's folder")
    parser.add_argument(
        "--driver", action="store_true", help=argparse.SUPPRESS
    )  # ComfyUI starts it
    options, comfyui_options = parser.parse_known_args()
    if options.driver:
        return engine("driver").serve()
    options.comfyui = options.comfyui.resolve()
    if not (options.comfyui / "comfyui_version.py").is_file():
        parser.error(f"{options.comfyui} is not ComfyUI's folder. Name that with --comfyui.")
    try:
        serve(options, comfyui_options)
    except ValueError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
