"""Lanes for the devices that ComfyUI has loaded the model onto."""

import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import comfy.model_management
import torch
from torch import Tensor

from .local import LocalExecutor
from .pool import Lane, Task

CLONES, THREADS = "multigpu_clones", "multigpu_thread_pool"


def device_lanes(
    executor: LocalExecutor, options: dict[str, Any], device: torch.device
) -> list[Lane]:
    return [DeviceLane(executor, own) for own in options.get(CLONES, [device])]


class DeviceLane:
    expendable = False

    def __init__(self, executor: LocalExecutor, device: torch.device) -> None:
        self.executor, self.device, self.name = executor, device, str(device)
        self.thread, self.stopped = ThreadPoolExecutor(1), threading.Event()

    def start(self, task: Task) -> Future[list[Tensor]]:
        self.stopped.clear()
        return self.thread.submit(self._answer, task)

    def stop(self) -> None:
        self.stopped.set()

    def close(self) -> None:
        self.thread.shutdown()  # it waits, since ComfyUI may now move the weights

    def _answer(self, task: Task) -> list[Tensor]:
        request = task.request
        if clones := request.options.get(CLONES):
            # With one clone and no threads of its own, ComfyUI runs that clone in this thread.
            alone = {CLONES: {self.device: clones[self.device]}, THREADS: None}
            request = replace(request, options=request.options | alone)
        work = replace(task.work, progress=self._end_if_stopped)
        with torch.inference_mode(), comfy.model_management.cuda_device_context(self.device):
            streams = self.executor.streams(request.x, work)
            answer = self.executor.branch(request, task.branch, work, streams)
            return [stream.cpu() for stream in answer]  # which waits for the device

    def _end_if_stopped(self, done: float) -> None:
        if self.stopped.is_set():
            raise CancelledError
