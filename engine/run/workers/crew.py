"""ComfyUI's half: checking the cluster's workers before a run, and giving each a lane."""

import logging
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import comfy.model_management
from torch import Tensor

from ...models.family import Cond
from ...models.layout import Layout
from ...plan.parts import Part
from ..executors.interface import Reference
from ..executors.local import LocalExecutor
from ..executors.pool import POLL_SECONDS, Lane, Task
from ..other_patches import Options
from ..portable import PACKAGE
from . import cluster, halving, recipe
from .parcels import packed

GREETING_SECONDS, LOADING_SECONDS = 10, 900
log = logging.getLogger("Diff-VF")


class Crew:
    """The workers of one run. They load the model while this machine does."""

    def __init__(self, ray: Any, patcher: Any) -> None:
        self.ray, self.patcher = ray, patcher
        self.workers = {name: ray.get_actor(name) for name in sorted(ray.util.list_named_actors())}
        self.loading: dict[str, Any] = {}
        self.sent_conds: dict[tuple[int, ...], tuple[list[Cond], Any]] = {}
        self.sent_references: dict[Reference, Any] = {}
        self.sent_options: tuple[Any, Any] = None, None

    def prepare(
        self, options: Options, layout: Layout, parts: Sequence[Part], memory: float
    ) -> None:
        self._require_same_versions()
        patcher = self.patcher
        path, loader = recipe.loader_of(patcher)
        patches = {name: getattr(patcher, name) for name in recipe.PATCHES}
        order = {
            "pack": PACKAGE,
            "file": Path(path).name,
            "digest": recipe.digest(path),
            "loader": loader,
            "loras id": patcher.patches_uuid,
            "loras": self.ray.put(recipe.packed_or_refused(patcher.patches, patcher)),
            "patches": recipe.packed_or_refused(patches, patcher),
            "job": packed((layout, parts), patcher),
            "memory": memory,
        }
        self.run = self.ray.put(order)
        refs = {"run": self.run, "options": self._options(options)}
        self.loading = {name: own.prepare.remote(refs) for name, own in self.workers.items()}

    def lanes(self, executor: LocalExecutor) -> list[Lane]:
        self._results(self.loading, LOADING_SECONDS)
        self.loading = {}
        say = log.info if self.workers else log.warning
        say("Diff-VF: workers besides this machine: %s.", ", ".join(self.workers) or "none")
        return [WorkerLane(self, name, executor) for name in self.workers]

    def refs(self, task: Task) -> dict[str, Any]:
        """Conds and references are sent once a run, and options once a step."""
        conds = task.request.conds[task.branch] or []
        key = tuple(map(id, conds))
        if key not in self.sent_conds:  # they are held, so that no id is used again
            self.sent_conds[key] = list(conds), self.ray.put(packed(conds, self.patcher))
        if self.sent_options[0] is not task.request:
            self.sent_options = task.request, self._options(task.request.options)
        return {
            "run": self.run,
            "conds": self.sent_conds[key][1],
            "options": self.sent_options[1],
            "references": list(map(self._reference, task.work.references)),
        }

    def _reference(self, reference: Reference) -> Any:
        """The clip goes, and not its keys, which are a thousand times as large."""
        if reference not in self.sent_references:
            portable = replace(reference, options=recipe.per_call(reference.options))
            self.sent_references[reference] = self.ray.put(packed(portable, self.patcher))
        return self.sent_references[reference]

    def _options(self, options: Options) -> Any:
        return self.ray.put(recipe.packed_or_refused(recipe.per_call(options), self.patcher))

    def _require_same_versions(self) -> None:
        greetings = {name: own.versions.remote() for name, own in self.workers.items()}
        for name, theirs in self._results(greetings, GREETING_SECONDS).items():
            if theirs is None:
                self._leave_out(name, "it is still busy with an earlier run")
                continue
            for program, ours in recipe.versions().items():
                if theirs[program] != ours:
                    raise ValueError(
                        f"The worker {name} runs {program} {theirs[program]}, and this machine "
                        f"{ours}. Update both, and start that worker again."
                    )

    def _results(self, calls: dict[str, Any], seconds: float) -> dict[str, Any]:
        """A worker that is silent or dead is left out. One that objects stops the run."""
        futures = {name: call.future() for name, call in calls.items()}
        deadline, results = time.monotonic() + seconds, {}
        while time.monotonic() < deadline and not all(own.done() for own in futures.values()):
            comfy.model_management.throw_exception_if_processing_interrupted()
            time.sleep(POLL_SECONDS / 10)
        for name, future in futures.items():
            error = future.exception() if future.done() else "it does not answer"
            if isinstance(error, self.ray.exceptions.RayTaskError):
                raise _objection(name, error.cause)
            if error:
                self._leave_out(name, error)
            else:
                results[name] = future.result()
        return results

    def _leave_out(self, name: str, reason: object) -> None:
        log.warning("Diff-VF: the run goes on without the worker %s: %s", name, reason)
        del self.workers[name]


def _objection(worker: str, error: BaseException) -> ValueError:
    if isinstance(error, ModuleNotFoundError):
        module = Path(error.name or str(error)).name
        return recipe.refusal(f"a patch from {module}", f"{worker} does not load it")
    return ValueError(f"The worker {worker} cannot run this model. {error}")


class WorkerLane:
    expendable = True

    def __init__(self, crew: Crew, name: str, executor: LocalExecutor) -> None:
        self.crew, self.worker, self.executor = crew, crew.workers[name], executor
        self.name, self.ticket = f"the worker {name}", ""

    def start(self, task: Task) -> Future[list[Tensor]]:
        answer: Future[list[Tensor]] = Future()
        try:
            cluster.own_ip()  # Ray ends a process that writes to the object store of a dead head
        except ValueError as error:
            answer.set_exception(error)
            return answer
        request, work = task.request, task.work
        streams = self.executor.streams(request.x, work)
        sent, sigma = halving.rounded(streams, self.crew.patcher), float(request.sigma[0])
        call = (
            work.view,
            work.band,
            work.noise_shares,
            sent,
            request.sigma,
            task.branch,
            len(request.conds),
        )
        self.ticket = uuid.uuid4().hex
        reply = self.worker.answer.remote(self.ticket, self.crew.refs(task), packed(call))
        dtype = sent[0].dtype

        def arrived(replies: Future[list[Tensor]]) -> None:
            try:
                pairs = zip(replies.result(), streams, strict=True)
                answer.set_result([halving.prediction(*pair, dtype, sigma) for pair in pairs])
            except Exception as error:
                answer.set_exception(error)

        reply.future().add_done_callback(arrived)
        return answer

    def stop(self) -> None:
        self.worker.stop.remote(self.ticket)

    def close(self) -> None:
        """Ray would drop the requests that it has not sent when this machine disconnects."""
        self.crew.ray.wait([self.worker.release.remote()], timeout=1)
