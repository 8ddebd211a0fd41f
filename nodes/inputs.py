"""Inputs that several nodes share."""

from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Any

from comfy_api.latest import io
from comfy_execution.utils import get_executing_context

from ..engine.models.layout import MAX_FRAMES
from ..engine.plan.errors import Origin
from ..engine.plan.settings import TRAINED

CATEGORY = "Diff-VF"
RARE = {"optional": True, "advanced": True}


def origin(name: str = "", line: int = 0) -> Origin:
    """An input of the node that is running, for errors that only the sampler can find."""
    context = get_executing_context()
    return Origin(name, context.node_id if context else None, line)


def limited(execute: Callable[..., io.NodeOutput]) -> Callable[..., io.NodeOutput]:
    """ComfyUI checks a widget's limits, but not those of a value that comes through a link."""

    @wraps(execute)
    def checked(cls: type[io.ComfyNode], *args: Any, **values: Any) -> io.NodeOutput:
        for number in cls.define_schema().inputs:
            if isinstance(number, io.Int.Input | io.Float.Input) and number.id in values:
                value, lowest, highest = values[number.id], number.min, number.max
                if not lowest <= value <= highest:
                    raise ValueError(
                        f"{number.id} is {value}. Set it from {lowest:g} to {highest:g}."
                    )
        return execute(cls, *args, **values)

    return checked


def model() -> io.Model.Input:
    return io.Model.Input(
        "model", tooltip="A video model. The order of Diff-VF nodes does not matter."
    )


def patched_model() -> list[io.Model.Output]:
    return [
        io.Model.Output(tooltip="For any sampler node. The latent's length is the video's length.")
    ]


def frames(name: str, default: int, tooltip: str, **flags: Any) -> io.Int.Input:
    """A default below 0 is a code, such as HALF, and the lowest value that the input takes."""
    return io.Int.Input(
        name, default=default, min=min(default, 0), max=MAX_FRAMES, tooltip=tooltip, **flags
    )


def window_frames() -> io.Int.Input:
    return frames(
        "window_frames",
        TRAINED,
        "Leave it at 0, the length that the model was trained on. Fewer saves memory, and "
        "moves less coherently. It is the frames that the model sees at once (U).",
    )


def loop() -> io.Boolean.Input:
    return io.Boolean.Input(
        "loop",
        default=False,
        optional=True,
        tooltip="Make the end lead back into the start, so that the video repeats without a jump.",
    )


def fps(
    meaning: str = "The frame rate that turns seconds into frames.", **flags: Any
) -> io.Float.Input:
    zero = "0 is the video's own: the file's, the conditioning's, or else the model's."
    return rate(f"{meaning} {zero}", **flags)


def rate(tooltip: str, **flags: Any) -> io.Float.Input:
    return io.Float.Input(
        "fps", default=0.0, min=0.0, max=240.0, step=0.001, tooltip=tooltip, **flags
    )


def seconds(name: str, default: float, tooltip: str) -> io.Float.Input:
    return io.Float.Input(
        name, default=default, min=0.0, max=10_000.0, step=0.05, round=0.001, tooltip=tooltip
    )


def fade_seconds() -> io.Float.Input:
    return seconds("fade_seconds", 0.5, "How long one prompt takes to give way to the next.")


def keep_cast() -> io.Boolean.Input:
    return io.Boolean.Input(
        "keep_cast",
        default=False,
        optional=True,
        tooltip="After a cut, the new shot still attends to the subject of the one before.",
    )


def fraction(name: str, default: float, tooltip: str, **flags: Any) -> io.Float.Input:
    return io.Float.Input(
        name, default=default, min=0.0, max=1.0, step=0.01, tooltip=tooltip, **flags
    )


def decay(default: float, tooltip: str, **flags: Any) -> io.Float.Input:
    return io.Float.Input(
        "decay", default=default, min=0.0, max=20.0, step=0.1, tooltip=tooltip, **flags
    )


def choice(name: str, default: Enum, tooltip: str) -> io.Combo.Input:
    options = [member.value for member in type(default)]
    return io.Combo.Input(name, options=options, default=default.value, tooltip=tooltip, **RARE)
