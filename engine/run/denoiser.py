"""One step of the method: evaluate the plan's calls and fuse their predictions (Eq. 5-8)."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from torch import Tensor

from ..models.layout import Layout
from ..paper.calls import Call
from ..plan.plan import Plan, Step, Tie
from .events import Listener
from .executors.interface import Executor, Request, Work
from .global_path import Blend, Correct
from .local_path import LocalPath


class Denoiser:
    """Predicts x0 for the whole video. Under Euler, that equals the paper's fusing of states."""

    def __init__(self, plan: Plan, layout: Layout, executor: Executor, known: Tensor) -> None:
        self.plan, self.layout, self.executor = plan, layout, executor
        self.views = {call: layout.view(call) for call in plan.every_call}
        self.local = {
            own: LocalPath({call: self.views[call] for call in own}, layout, known)
            for own in {tuple(plan.windows), tuple(plan.denser)}
        }
        self.known = layout.video(known)
        self.fuse = (Correct if plan.corrects else Blend)(plan, self.known)

    def __call__(self, request: Request, step: Step, listener: Listener) -> list[Tensor]:
        windows, calls = step.windows, step.calls
        local = self.local[tuple(windows)]
        outputs = [local.blank() for _ in request.conds]
        wanted = request.branches

        def answers() -> Iterator[tuple[Call, list[list[Tensor]]]]:
            works = [
                Work(self.views[call], step.band, partial(listener.progressed, step, position))
                for position, call in enumerate(calls)
            ]
            predictions = self.executor.answers(request, works)
            for position, (call, prediction) in enumerate(zip(calls, predictions, strict=True)):
                listener.answered(step, position)
                yield call, [prediction[n] for n in wanted]

        pending = answers()
        for call, predictions in islice(pending, len(windows)):
            for n, prediction in zip(wanted, predictions, strict=True):
                local.add(outputs[n], call, prediction)
        if step.clips:
            dilated = ((call, self._clips(call, each)) for call, each in pending)
            videos = [self.layout.video(outputs[n]) for n in wanted]
            self.fuse(videos, dilated, step.fusion)
        for n in wanted:
            self._tie(self.layout.video(outputs[n]), step.tie)
            self.layout.close_loop(outputs[n])
        return outputs

    def _tie(self, video: Tensor, tie: Tie | None) -> None:
        if tie is Tie.FIRST:
            video[:, :, 0] = (video[:, :, -1] + video[:, :, 1]) / 2
        elif tie is Tie.LAST:
            given = self.known if 0 in self.plan.job.kept else video
            video[:, :, -1] = given[:, :, 0]

    def _clips(self, call: Call, branches: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        """A dilated call's video in each branch. Its references, guides and sound are dropped."""
        videos = (self.layout.as_video(streams[0]) for streams in branches)
        return [video.narrow(2, self.layout.references, len(call.latents)) for video in videos]
