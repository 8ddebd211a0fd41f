"""One step of the method: evaluate the plan's calls and fuse their predictions (Eq. 5-8)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..core import fusion
from ..core.plan import Call, shares
from ..core.slices import add_at, along, runs
from .evaluate import Evaluator, Request
from .layout import Layout
from .planning import Plan
from .settings import Fusion
from .view import View


class Predictor:
    """Predicts x0 for the whole video. Under Euler, that equals the paper's fusing of states."""

    def __init__(self, plan: Plan, layout: Layout, evaluator: Evaluator, known: Tensor) -> None:
        """`known` is the sampler's input latent, which stands wherever no call counts."""
        self.plan, self.layout, self.evaluator, self.known = plan, layout, evaluator, known
        self.views = {call: layout.view(call) for call in plan.windows}
        self.weights: dict[Call, list[Tensor]] = {call: [] for call in plan.windows}
        self.uncovered = []
        raw = [layout.weights(call, view) for call, view in self.views.items()]
        for n, (stream, axis) in enumerate(zip(layout.unpack(known), layout.axes, strict=True)):
            indices = [view.indices[n] for view in self.views.values()]
            rows = shares(indices, [weights[n] for weights in raw])
            for call, row in zip(self.views, rows, strict=True):
                self.weights[call].append(along(row, stream, axis))
            pairs = zip(indices, rows, strict=True)
            covered = {
                i for own, row in pairs for i, weight in zip(own, row, strict=True) if weight
            }
            self.uncovered.append(runs([i for i in range(stream.shape[axis]) if i not in covered]))
        video = layout.video(known)
        self.clip_weights = {call: along(call.weights, video, 2) for call in plan.blended}
        blended = {
            i for call in plan.blended for i, w in zip(call.latents, call.weights, strict=True) if w
        }
        self.blended = along([i in blended for i in range(layout.length)], video, 2)

    def view(self, call: Call) -> View:
        if call not in self.views:
            self.views[call] = self.layout.view(call)
        return self.views[call]

    def __call__(
        self, request: Request, level: float, finished: Callable[[Call, float], None]
    ) -> list[Tensor]:
        windows, clips = self.plan.windows, self.plan.dilated(level)
        predictions = self.evaluator.predictions(
            request, [self.view(c) for c in (*windows, *clips)]
        )
        outputs = [self._blank(request.x, conds is not None) for conds in request.conds]
        wanted = [n for n, conds in enumerate(request.conds) if conds is not None]
        for call, prediction in zip(windows, predictions, strict=False):
            for n in wanted:
                self._add_window(outputs[n], prediction[n], call)
            finished(call, level)
        if clips:
            videos = {n: self.layout.video(outputs[n]) for n in wanted}
            self._fuse(videos, clips, predictions, level, finished)
        return outputs

    def _blank(self, x: Tensor, wanted: bool) -> Tensor:
        total = torch.zeros(x.shape, dtype=torch.float32, device=x.device)
        streams = (self.layout.unpack(total), self.layout.unpack(self.known))
        for stream, known, gaps, axis in zip(
            *streams, self.uncovered, self.layout.axes, strict=True
        ):
            for _, first, length in gaps if wanted else ():
                stream.narrow(axis, first, length).copy_(known.narrow(axis, first, length))
        return total

    def _add_window(self, total: Tensor, prediction: Sequence[Tensor], call: Call) -> None:
        streams, indices = self.layout.unpack(total), self.views[call].indices
        for row in zip(
            streams, prediction, self.weights[call], indices, self.layout.axes, strict=False
        ):
            add_at(*row)

    def _fuse(self, videos, clips, predictions, level, finished) -> None:
        assert self.plan.settings.fuse
        weight, blend = self.plan.fusion(level), self.plan.settings.fuse.mode is Fusion.BLEND
        for video in videos.values() if blend else ():
            video.mul_(1 - weight * self.blended)
        for clip, prediction in zip(clips, predictions, strict=True):
            for n, video in videos.items():
                stream = self.layout.as_video(prediction[n][0])
                dilated = stream.narrow(2, self.layout.references, len(clip.latents))
                if blend:
                    add_at(video, dilated, weight * self.clip_weights[clip], clip.latents, 2)
                else:
                    shot = self.plan.parts[clip.part].shot
                    fusion.correct(
                        video, dilated, clip.latents, shot, weight, level=level, plan=self.plan
                    )
            finished(clip, level)
