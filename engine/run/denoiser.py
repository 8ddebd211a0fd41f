"""One step of the method: evaluate the plan's calls and fuse their predictions (Eq. 5-8)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from torch import Tensor

from ..models.layout import Layout
from ..paper.calls import Call
from ..paper.fusion import Blend
from ..paper.slices import along
from ..plan.passes import Pass
from ..plan.plan import Plan, Step, Tie
from .executors.interface import Executor, Reference, Request, Work
from .kept import KEPT_LEVEL
from .local_path import LocalPath

# Told of a call, and the share of it that is done, or None once it is answered.
Progress = Callable[[int, float | None], None]


class Denoiser:
    """Predicts x0 for the whole video. Under Euler, that equals the paper's fusing of states."""

    def __init__(
        self, plan: Plan, layout: Layout, executor: Executor, known: Tensor, mask: Tensor | None
    ) -> None:
        self.plan, self.layout, self.executor = plan, layout, executor
        self.views = {call: layout.view(call) for call in (*plan.every_call, *plan.references)}
        self.local = {
            calls: LocalPath({call: self.views[call] for call in calls}, layout, known)
            for calls in set(map(tuple, (plan.windows, plan.denser, plan.unfinished_references)))
        }
        self.known = layout.video(known)
        self.first_is_kept = mask is not None and not layout.video(mask)[:, :, 0].any()
        self.fuse = Blend(plan.clips, self.known)
        self.references: dict[Call, Reference] = {}

    def __call__(self, request: Request, step: Step, progress: Progress) -> list[Tensor]:
        windows, calls = step.windows, step.calls
        local = self.local[tuple(windows)]
        outputs = [local.blank() for _ in request.conds]
        wanted = request.branches
        if (kept_share := self._kept_share(step.level)) < 1:
            request = replace(request, x=self._with_clearer_kept(request.x, kept_share))

        def answers() -> Iterator[tuple[Call, list[list[Tensor]]]]:
            works = [
                self._work(call, step, kept_share, partial(progress, position))
                for position, call in enumerate(calls)
            ]
            predictions = self.executor.answers(request, works)
            for position, (call, prediction) in enumerate(zip(calls, predictions, strict=True)):
                progress(position, None)
                yield call, [prediction[n] for n in wanted]

        pending, openings = answers(), dict[int, Tensor]()
        for call, predictions in islice(pending, len(windows)):
            for n, prediction in zip(wanted, predictions, strict=True):
                local.add(outputs[n], call, prediction)
                if step.tie is Tie.SECOND and call.latents[:2] == (0, 1):
                    openings[n] = self._videos(call, [prediction])[0][:, :, :2].clone()
        if step.clips:
            dilated = ((call, self._videos(call, each)) for call, each in pending)
            videos = [self.layout.video(outputs[n]) for n in wanted]
            self.fuse(videos, dilated, step.fusion)
        for n in wanted:
            self._tie(self.layout.video(outputs[n]), step.tie, openings.get(n))
            self.layout.close_loop(outputs[n])
        return outputs

    def _work(
        self, call: Call, step: Step, kept_share: float, progress: Callable[[float], None]
    ) -> Work:
        holds = call.holds if isinstance(call, Pass) else ()
        references = [self.references[hold.clip] for hold in holds]
        shares = [kept_share if latent in self.plan.job.kept else 1.0 for latent in call.latents]
        return Work(
            self.views[call], step.band, references, shares if min(shares) < 1 else (), progress
        )

    def _kept_share(self, level: float) -> float:
        """The share of a step's noise that kept latents get."""
        job = self.plan.job
        is_possible = self.plan.band and job.kept and job.has_latent_timesteps
        return KEPT_LEVEL / level if is_possible and level > KEPT_LEVEL else 1.0

    def _with_clearer_kept(self, x: Tensor, share: float) -> Tensor:
        kept = self.plan.job.kept
        shares = [share if latent in kept else 1.0 for latent in range(x.shape[2])]
        return self.known.lerp(x, along(shares, x, 2))

    def _tie(self, video: Tensor, tie: Tie | None, opening: Tensor | None) -> None:
        """`opening` is the first two latents, as the pass that begins with them has made them."""
        if tie is Tie.FIRST:
            video[:, :, 0] = (video[:, :, -1] + video[:, :, 1]) / 2
        elif opening is not None:
            video[:, :, 0] = video[:, :, 1] + opening[:, :, 0] - opening[:, :, 1]
        elif tie is Tie.LAST:
            given = self.known if self.first_is_kept else video
            video[:, :, -1] = given[:, :, 0]

    def _videos(self, call: Call, branches: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        """A call's video in each branch. Its references, guides and sound are dropped."""
        videos = (self.layout.as_video(streams[0]) for streams in branches)
        return [video.narrow(2, self.layout.references, len(call.latents)) for video in videos]
