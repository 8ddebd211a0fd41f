"""A plan as plain data for the chart, and as one line for the log."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..paper.calls import Call
from ..paper.slices import evenly_spaced
from ..plan.bands import band_around
from ..plan.parts import Part, Span
from ..plan.passes import Pass
from ..plan.plan import Plan, Step
from ..run.memory import Needs
from ..run.resume.store import GIGABYTE
from .countdown import by_step, work_of

TICK_SECONDS = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600)
MOST_TICKS = 6
LAST_TICK = 0.9  # of the duration, since a label needs room on its right
ATTENTION_ROWS = 3


@dataclass(frozen=True)
class Chart:
    plan: Plan
    needs: Needs | None = None
    saved_fps: float | None = None  # if a later node sets the rate
    saved_frames: int | None = None  # if a later node trims the video
    advice: Sequence[str] = ()

    @property
    def fps(self) -> float:
        return self.saved_fps or self.plan.job.saved[1]

    @property
    def notes(self) -> list[str]:
        return [*self.plan.notes, *self.advice]

    @cached_property
    def working(self) -> list[Step]:
        """The steps that call the model."""
        return [step for step in self.plan.steps if step.windows]

    @cached_property
    def windows(self) -> Sequence[Call]:
        """The usual windows, or the denser ones if no step runs any others."""
        used = [step.windows for step in self.working]
        return used[0] if used and self.plan.windows not in used else self.plan.windows

    @cached_property
    def denser_steps(self) -> list[int]:
        return [step.index for step in self.working if step.windows != self.windows]

    @property
    def denser(self) -> Sequence[Call]:
        """The windows that take the place of `windows` on `denser_steps`."""
        return self.plan.denser if self.denser_steps else []

    @cached_property
    def clips(self) -> list[tuple[int, ...]]:
        """The latents of each dilated clip that some step runs."""
        return sorted({call.latents for step in self.working for call in step.clips})

    @cached_property
    def calls(self) -> list[int]:
        """On each step."""
        return by_step(self.plan, lambda step: len(step.calls))

    def bar(self, step: Step, position: int) -> int | None:
        """Which of the drawn windows a call is, counting through `windows` and then `denser`."""
        if position >= len(step.windows):
            return None
        if step.windows is self.windows or step.windows == self.windows:
            return position
        return len(self.windows) + position if self.denser else None

    @property
    def frames(self) -> int:
        whole, _ = self.plan.job.saved
        return min(self.saved_frames or whole, whole)

    def _as_saved(self, frames: Iterable[int]) -> list[int]:
        """A file may be sampled at another rate than its own."""
        _, fps = self.plan.job.saved
        return [round(frame * fps / self.plan.job.fps) for frame in frames]

    def video(self) -> str:
        window = self.plan.job.model.timebase.frames(self.plan.geometry.window)
        counts = sorted({len(self.windows), len(self.denser or self.windows)})
        fewer = f"{counts[0]} or " if len(counts) > 1 else ""
        windows = f"{fewer}{_count(counts[-1], 'window')} of {window}"
        if not self.plan.splits:
            windows = "one window"
        if self.plan.band:
            windows = _count(len(self.windows), "pass", ending="es")
        clips = f" and {_count(len(self.clips), 'dilated clip')}" if self.clips else ""
        if references := self.plan.references:
            clips = f", with {_count(len(references), 'reference clip')}"
        return f"{self.frames} frames ({self.frames / self.fps:.1f} s) in {windows}{clips}"

    def cost(self) -> str:
        """Against the same steps on one native clip, by the latents that the model is given."""
        timebase, windows = self.plan.job.model.timebase, self.plan.settings.windows
        native = self.plan.job.model.trained_frames or timebase.frames(self.plan.geometry.window)
        latents = sum(map(work_of, self.plan.evaluations))
        sampled = [] if self.plan.job.continues else self.plan.reference_steps
        references = [*self.plan.references, *(clip for step in sampled for clip in step.calls)]
        latents += sum(len(clip.latents) for clip in references)
        ratio = latents / max(1, len(self.plan.evaluations) * timebase.latents(native))
        bound = "up to " if windows and windows.skip_tolerance and self.plan.splits else ""
        if self.plan.job.later_stages is None:
            bound = "about " if bound else "at least "
        return (
            f"{bound}{_count(sum(self.calls), 'model call')} in "
            f"{_count(len(self.plan.steps), 'step')}, {ratio:.1f}x one clip of {native} frames"
        )

    def memory(self) -> str:
        if not self.needs:
            return ""
        device, ram = (math.ceil(own / GIGABYTE) for own in (self.needs.device, self.needs.ram))
        return f"About {device} GB on the device and {ram} GB of RAM, besides the text encoder"

    def devices(self) -> str:
        if not self.plan.settings.workers:
            return ""
        if not self.plan.splits:
            return "One window keeps one GPU busy"
        calls = min((len(step.calls) for step in self.working), default=0)
        return f"Keeps {_count(calls, 'GPU')} busy at CFG 1, and {2 * calls} above it"

    def data(self, prompts: Mapping[Span, str]) -> dict[str, Any]:
        """Times are latents, and `edges` holds the frame at which each latent starts."""
        plan = self.plan
        return {
            "video": self.video(),
            "cost": self.cost(),
            "memory": self.memory(),
            "devices": self.devices(),
            "notes": self.notes,
            "fps": self.fps,
            "frames": plan.job.saved[0],
            "edges": self._as_saved(
                map(plan.job.model.timebase.frames, range(plan.geometry.length + 1))
            ),
            "ticks": self._ticks(),
            "prompts": [
                _prompt(n, part, prompts) for n, part in enumerate(plan.parts) if part.spans
            ],
            "windows": [_window(call) for call in self.windows],
            "denser": [_window(call) for call in self.denser],
            "denser_steps": self.denser_steps,
            "clips": self.clips,
            "attention": self._attention(),
            "band_frames": plan.band and plan.job.model.timebase.frames(plan.band.wide),
            "references": [clip.latents for clip in plan.references],
            "given": sorted(plan.job.given),
            "keyframes": self._as_saved(plan.job.keyframes),
            "calls": self.calls,
            "curves": self._curves(),
        }

    def _attention(self) -> list[dict[str, Sequence[int]]]:
        """What a few latents attend to."""
        band, rows = self.plan.band, []
        for latent in evenly_spaced(sorted(self.plan.free), ATTENTION_ROWS if band else 0):
            call = next(call for call in self.windows if latent in call.counted)
            assert band and isinstance(call, Pass)
            slot, length = call.latents.index(latent), len(call.latents)
            widths = {"wide": band.wide, "narrow": band.narrow if call.holds else 0}
            row: dict[str, Sequence[int]] = {
                name: [call.latents[key] for key in band_around(slot, width, length)]
                for name, width in widths.items()
            }
            rows.append(row | {"query": [latent]})
        return rows

    def _ticks(self) -> list[dict[str, float]]:
        duration = self.frames / self.fps
        gap = next((s for s in TICK_SECONDS if duration / s < MOST_TICKS), duration // MOST_TICKS)
        times = (n * gap for n in range(int(LAST_TICK * duration / gap) + 1))
        return [{"seconds": time, "frame": round(time * self.fps)} for time in times]

    def _curves(self) -> dict[str, list[float]]:
        """The weight on each step of whatever is in use."""
        pulls = [step.pull for step in self.plan.steps]
        fusion = [step.fusion for step in self.plan.steps]
        curves = {
            "reference" if self.plan.band else "fusion": fusion,
            "guidance": [pull.whole + (1 - pull.whole) * pull.coarse for pull in pulls],
        }
        return {name: [round(v, 3) for v in row] for name, row in curves.items() if any(row)}


def _window(call: Call) -> dict[str, Any]:
    return {"latents": call.latents, "weights": [round(weight, 3) for weight in call.weights]}


def _prompt(index: int, part: Part, prompts: Mapping[Span, str]) -> dict[str, Any]:
    texts = sorted(prompts[span] for span in part.spans if prompts.get(span))
    return {
        "start": part.latents.start,
        "stop": part.latents.stop,
        "cut": 0 < part.shot.start == part.latents.start,
        "text": " + ".join(texts) or f"prompt {index + 1}",
    }


def _count(number: int, noun: str, ending: str = "s") -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}{ending}"
