"""ComfyUI's half: checking the cluster's workers before a run, and giving each a lane."""

import logging
import time
import uuid
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

import comfy.model_management
import safetensors.torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...models.family import Cond
from ...models.layout import Layout
from ...plan.parts import Part
from ..executors.interface import Reference
from ..executors.local import LocalExecutor
from ..executors.pool import POLL_SECONDS, Lane, Task
from ..other_patches import Options
from ..portable import PACKAGE
from . import halving, recipe
from .driver import Driver, Stored
from .parcels import Packer, packed

JOINING_SECONDS, GREETING_SECONDS, LOADING_SECONDS = 120, 10, 900
log = logging.getLogger("Diff-VF")


class Crew:
    """The workers of one run. They load the model while this machine does."""

    def __init__(self, driver: Driver, patcher: ModelPatcher) -> None:
        self.driver, self.patcher, self.pack = driver, patcher, Packer(patcher)
        _wait([driver.workers], JOINING_SECONDS)
        if not driver.workers.done() or driver.workers.exception():
            raise ValueError(
                "Ray could not join the cluster at RAY_ADDRESS, and ComfyUI's console says why. "
                "Run `worker.py --head` on this machine with the same token, or bypass Workers."
            )
        self.workers = driver.workers.result()
        self.loading: dict[str, Future[None]] = {}
        self.sent_conds: dict[tuple[int, ...], tuple[list[Cond], Stored]] = {}
        self.sent_references: dict[Reference, Stored] = {}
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
            "loras": self.driver.put(recipe.packed_or_refused(patcher.patches, self.pack)),
            "patches": recipe.packed_or_refused(patches, self.pack),
            "job": self.pack((layout, parts)),
            "memory": memory,
        }
        self.run = self.driver.put(order)
        refs = {"run": self.run, "options": self._options(options)}
        self.loading = {name: self.driver.call(name, "prepare", refs) for name in self.workers}

    def lanes(self, executor: LocalExecutor) -> list[Lane]:
        self._results(self.loading, LOADING_SECONDS)
        self.loading = {}
        self.pack = Packer(self.patcher)  # loading has put patched layers in place
        say = log.info if self.workers else log.warning
        say("Diff-VF: workers besides this machine: %s.", ", ".join(self.workers) or "none")
        return [WorkerLane(self, name, executor) for name in self.workers]

    def refs(self, task: Task) -> dict[str, Any]:
        """Conds and references are sent once a run, and options once a step."""
        conds = task.request.conds[task.branch] or []
        key = tuple(map(id, conds))
        if key not in self.sent_conds:  # they are held, so that no id is used again
            self.sent_conds[key] = list(conds), self.driver.put(self.pack(conds))
        if self.sent_options[0] is not task.request:
            self.sent_options = task.request, self._options(task.request.options)
        return {
            "run": self.run,
            "conds": self.sent_conds[key][1],
            "options": self.sent_options[1],
            "references": list(map(self._reference, task.work.references)),
        }

    def _reference(self, reference: Reference) -> Stored:
        """The clip goes, and not its keys, which are a thousand times as large."""
        if reference not in self.sent_references:
            portable = replace(reference, options=recipe.per_call(reference.options))
            self.sent_references[reference] = self.driver.put(self.pack(portable))
        return self.sent_references[reference]

    def _options(self, options: Options) -> Stored:
        return self.driver.put(recipe.packed_or_refused(recipe.per_call(options), self.pack))

    def _require_same_versions(self) -> None:
        greetings = {name: self.driver.call(name, "versions") for name in self.workers}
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

    def _results(self, futures: dict[str, Future[Any]], seconds: float) -> dict[str, Any]:
        """A worker that is silent or dead is left out. One that objects stops the run."""
        _wait(futures.values(), seconds)
        results = {}
        for name, future in futures.items():
            error = future.exception() if future.done() else "it does not answer"
            if isinstance(error, ModuleNotFoundError | ValueError):
                raise _objection(name, error)
            if error:
                self._leave_out(name, error)
            else:
                results[name] = future.result()
        return results

    def _leave_out(self, name: str, reason: object) -> None:
        log.warning("Diff-VF: the run goes on without the worker %s: %s", name, reason)
        self.workers.remove(name)


def _wait(futures: Collection[Future[Any]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and wait(futures, POLL_SECONDS).not_done:
        comfy.model_management.throw_exception_if_processing_interrupted()


def _objection(worker: str, error: BaseException) -> ValueError:
    if isinstance(error, ModuleNotFoundError):
        module = Path(error.name or str(error)).name
        return recipe.refusal(f"a patch from {module}", f"{worker} does not load it")
    return ValueError(f"The worker {worker} cannot run this model. {error}")


class WorkerLane:
    expendable = True

    def __init__(self, crew: Crew, name: str, executor: LocalExecutor) -> None:
        self.crew, self.worker, self.executor = crew, name, executor
        self.name, self.ticket = f"the worker {name}", ""

    def start(self, task: Task) -> Future[list[Tensor]]:
        answer: Future[list[Tensor]] = Future()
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
        reply = self.crew.driver.call(
            self.worker, "answer", self.ticket, self.crew.refs(task), packed(call)
        )
        dtype = sent[0].dtype

        def arrived(replies: Future[bytes]) -> None:
            try:
                replied = safetensors.torch.load(replies.result())
                pairs = ((replied[str(n)], stream) for n, stream in enumerate(streams))
                answer.set_result([halving.prediction(*pair, dtype, sigma) for pair in pairs])
            except Exception as error:
                answer.set_exception(error)

        reply.add_done_callback(arrived)
        return answer

    def stop(self) -> None:
        self.crew.driver.call(self.worker, "stop", self.ticket)

    def close(self) -> None:
        self.crew.driver.call(self.worker, "release")
