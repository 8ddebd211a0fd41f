"""One step of the method: evaluate the plan's calls and fuse their predictions (Eq. 5-8)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from torch import Tensor

from ..core.plan import Call
from .evaluate import Evaluator, Request
from .global_path import Blend, Correct
from .layout import Layout
from .local_path import LocalPath
from .plan import Plan


class Predictor:
    """Predicts x0 for the whole video. Under Euler, that equals the paper's fusing of states."""

    def __init__(self, plan: Plan, layout: Layout, evaluator: Evaluator, known: Tensor) -> None:
        self.plan, self.layout, self.evaluator = plan, layout, evaluator
        self.views = {call: layout.view(call) for call in plan.every_call}
        self.local = {
            own: LocalPath({call: self.views[call] for call in own}, layout, known)
            for own in {tuple(plan.windows), tuple(plan.denser)}
        }
        self.fuse = (Correct if plan.corrects else Blend)(plan, layout.video(known))

    def __call__(
        self, request: Request, level: float, finished: Callable[[Call, float], None]
    ) -> list[Tensor]:
        windows, calls = self.plan.local(level), self.plan.calls(level)
        local = self.local[tuple(windows)]
        outputs = [local.blank() for _ in request.conds]
        wanted = [n for n, conds in enumerate(request.conds) if conds is not None]

        def answers() -> Iterator[tuple[Call, list[list[Tensor]]]]:
            predictions = self.evaluator.predictions(request, [self.views[call] for call in calls])
            for call, prediction in zip(calls, predictions, strict=True):
                finished(call, level)
                yield call, [prediction[n] for n in wanted]

        pending = answers()
        for call, predictions in islice(pending, len(windows)):
            for n, prediction in zip(wanted, predictions, strict=True):
                local.add(outputs[n], call, prediction)
        if len(calls) > len(windows):
            dilated = ((call, [self._clip(call, own) for own in each]) for call, each in pending)
            videos = [self.layout.video(outputs[n]) for n in wanted]
            self.fuse(videos, dilated, self.plan.fusion(level))
        if self.plan.ties_first_latent(level):
            for video in (self.layout.video(outputs[n]) for n in wanted):
                video[:, :, 0] = (video[:, :, -1] + video[:, :, 1]) / 2
        return outputs

    def _clip(self, call: Call, streams: Sequence[Tensor]) -> Tensor:
        """A dilated call's video. Its references, guides and sound are dropped."""
        return self.layout.as_video(streams[0]).narrow(2, self.layout.references, len(call.latents))
