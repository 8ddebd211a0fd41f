import sys

# ComfyUI ignores `requires-python`, and an older Python would report only a syntax error.
if sys.version_info < (3, 14):
    raise ImportError(
        f"Diff-VF needs Python 3.14 or newer, and this is {sys.version.split()[0]}. Update the "
        "Python that runs ComfyUI, or install Diff-VF 0.2.0."
    )
