"""Ray's driver, in a process of its own: Ray ends a process that has lost its cluster.

The two processes exchange pickles of built-in types through the driver's stdin and stdout.
"""

import io
import os
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from . import cluster

COMMAND = (sys.executable, str(Path(__file__).parents[3] / "worker.py"), "--driver")
PARTING_SECONDS = 1  # for the last requests to reach the workers
GREETING = 0  # the number of the reply that lists the workers


@dataclass(frozen=True)
class Stored:
    """A value in Ray's object store. A worker gets a reference in its place."""

    number: int


class Driver:
    """ComfyUI's end. Nothing here waits for Ray, and if the driver dies, its calls fail."""

    def __init__(self) -> None:
        cluster.require_ray()
        cluster.own_ip()
        self.process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.numbers, self.lock = count(GREETING + 1), threading.Lock()
        self.outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self.workers: Future[list[str]] = Future()
        self.waiting: dict[int, Future[Any]] = {GREETING: self.workers}
        self.has_ended = False
        for work in (self._write, self._read):
            threading.Thread(target=work, daemon=True).start()

    def put(self, value: object) -> Stored:
        stored = Stored(next(self.numbers))
        self._send("put", stored.number, value)
        weakref.finalize(stored, self._send, "drop", stored.number, None)
        return stored

    def call(self, worker: str, method: str, *arguments: object) -> Future[Any]:
        number, reply = next(self.numbers), Future[Any]()
        with self.lock:
            self.waiting[number] = reply
        self._send("call", number, (worker, method, arguments))
        if self.has_ended:
            self._fail_all()
        return reply

    def close(self) -> None:
        self.outbox.put(None)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2 * PARTING_SECONDS)
        self.process.kill()
        self.process.wait()

    def _send(self, *message: object) -> None:
        pickler = pickle.Pickler(file := io.BytesIO())
        pickler.persistent_id = lambda value: value.number if isinstance(value, Stored) else None  # type: ignore[method-assign]
        pickler.dump(message)
        self.outbox.put(file.getvalue())

    def _write(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            while message := self.outbox.get():
                pipe.write(message)
                pipe.flush()

    def _read(self) -> None:
        assert self.process.stdout
        with suppress(EOFError, pickle.UnpicklingError), self.process.stdout as pipe:
            while True:
                number, value = pickle.load(pipe)
                with self.lock:
                    reply = self.waiting.pop(number)
                (reply.set_exception if isinstance(value, Exception) else reply.set_result)(value)
        self.has_ended = True
        self._fail_all()

    def _fail_all(self) -> None:
        with self.lock:
            unanswered, self.waiting = self.waiting, {}
        for reply in unanswered.values():
            reply.set_exception(ConnectionError("Ray's driver has ended."))


def serve() -> None:
    """The driver's end, until ComfyUI closes the pipe."""
    replies, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # what Ray prints must stay out of the replies

    def reply(number: int, value: object) -> None:
        with lock, suppress(OSError):
            pickle.dump((number, value), replies)
            replies.flush()

    def arrived(number: int, result: Future[Any]) -> None:
        error = result.exception()
        reply(number, _plain(error) if error else result.result())

    with cluster.connected() as ray:
        workers = {name: ray.get_actor(name) for name in ray.util.list_named_actors()}
        reply(GREETING, sorted(workers))
        stored: dict[int, object] = {}
        latest = {}
        while message := _next_message(stored):
            match message:
                case "put", number, value:
                    stored[number] = ray.put(value)
                case "drop", number, None:
                    del stored[number]
                case "call", number, (worker, method, arguments):
                    latest[worker] = getattr(workers[worker], method).remote(*arguments)
                    latest[worker].future().add_done_callback(partial(arrived, number))
        if latest:  # Ray would drop the requests that it has not sent
            ray.wait(list(latest.values()), num_returns=len(latest), timeout=PARTING_SECONDS)


def _next_message(stored: dict[int, object]) -> Any:
    unpickler = pickle.Unpickler(sys.stdin.buffer)
    unpickler.persistent_load = stored.__getitem__  # type: ignore[method-assign]
    try:
        return unpickler.load()
    except EOFError:
        return None


def _plain(error: BaseException) -> Exception:
    """What a worker has raised is an objection. Anything else is a lost connection."""
    from ray.exceptions import RayTaskError

    if not isinstance(error, RayTaskError):
        return ConnectionError(str(error))
    cause = error.cause
    return cause if isinstance(cause, ModuleNotFoundError) else ValueError(str(cause))
