"""Finding the cluster. Only the user's environment can name it, and it always needs a token."""

import importlib.util
import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

NAMESPACE = "diff-vf"
CONNECT_SECONDS = 5
INSTALL = "Workers needs Ray. With ComfyUI's own Python, run: python -m pip install ray"


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise ValueError(INSTALL)


def is_named() -> bool:
    return bool(os.environ.get("RAY_ADDRESS"))


def address() -> tuple[str, int]:
    """Ray would take words such as `local` as an order to start a cluster of its own."""
    text = os.environ.get("RAY_ADDRESS", "").strip()
    parts = urlsplit(f"//{text}")
    if parts.path or not parts.hostname or not text.rpartition(":")[2].isdigit():
        raise ValueError(
            f"RAY_ADDRESS is {repr(text) if text else 'not set'}. Set it to the address and port "
            "of the machine that runs `worker.py --head`, such as 192.168.1.10:6379, and start "
            "again. To use this machine alone, bypass Workers."
        )
    return parts.hostname, parts.port or 0


def safe_environment(own_ip: str) -> dict[str, str]:
    """Ray reads these when it is imported."""
    beyond_loopback = not ipaddress.ip_address(own_ip).is_loopback
    return {
        "RAY_AUTH_MODE": "token",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(beyond_loopback)),  # on Linux too
    }


def own_ip() -> str:
    """As the head sees this machine. Ray would take the address of its route to the internet."""
    host, port = address()
    try:
        with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
            return connection.getsockname()[0]
    except OSError as error:
        raise ValueError(
            f"Nothing answers at RAY_ADDRESS ({host}:{port}): {error}. Start `worker.py --head` "
            "there, or bypass Workers."
        ) from None


@contextmanager
def connected() -> Iterator[Any]:
    """Yields Ray, which may end this process. A Ray node must be running on this machine."""
    require_ray()
    ip = own_ip()
    os.environ.update(safe_environment(ip))
    import ray

    host, port = address()
    try:
        ray.init(
            f"{host}:{port}",
            namespace=NAMESPACE,
            _node_ip_address=ip,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
        yield ray
    finally:
        ray.shutdown()
