"""ComfyUI does not enforce `requires-comfyui`, so the pack does."""

import re

import comfyui_version

OLDEST = (0, 30, 0)


def require_supported_host() -> None:
    found = comfyui_version.__version__
    if tuple(map(int, re.findall(r"\d+", found)[:3])) < OLDEST:
        raise RuntimeError(
            f"This is ComfyUI {found}, and Diff-VF needs {'.'.join(map(str, OLDEST))} or newer. "
            "Update ComfyUI."
        )
