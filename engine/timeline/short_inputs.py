"""Controls and sounds that end before the video does."""

from collections.abc import Iterator, Sequence

from ..models.family import Cond
from ..models.layout import Layout
from .hand_over import Start

SLACK = 0.35  # in seconds: a length is rounded to whole latents


def require_long_enough(conds: Sequence[Cond], layout: Layout, fps: float) -> None:
    family = layout.family
    frames = family.timebase.frames(layout.controlled)
    if 0 < frames < layout.frames - SLACK * fps:
        raise ValueError(
            f"The control video has at most {frames} frames, and the video has {layout.frames}, so "
            "nothing would lead the rest. Set the length to the control's, or supply a longer "
            "control. To have VACE continue it, keep it with control_masks."
        )
    most = family.hears_seconds
    if most and layout.frames / family.fps > most + SLACK:
        heard = max(family.speech_frames(cond) or 0 for cond in conds) / family.fps
        if abs(heard - most) < SLACK:
            raise ValueError(
                f"{family.name}'s audio encoder hears only the first {most:g} s of a sound, and "
                f"the video lasts {layout.frames / family.fps:.1f} s. Cut the sound with Trim "
                f"Audio Duration, and make parts of at most {most * family.fps:g} frames."
            )


def short_sound(conds: Sequence[Cond], layout: Layout, start: Start, fps: float) -> Iterator[str]:
    """Speech that the model follows, or a track that a mask keeps. Silence may well follow it."""
    family, mask = layout.family, start.mask
    video = (layout.frames - start.history.padding) / fps
    lengths = [frames / fps for cond in conds if (frames := family.speech_frames(cond))]
    if layout.audio and mask is not None and not layout.unpack(mask)[1].any():
        lengths.append(layout.sound_seconds)
    if lengths and (seconds := max(lengths)) < video - SLACK:
        yield (
            f"The supplied sound ends at {seconds:.1f} s, and the video at "
            f"{video:.1f} s. Shorten the video, or supply more sound."
        )
