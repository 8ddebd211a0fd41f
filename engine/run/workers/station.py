"""A worker's half: it keeps its models, and answers one branch of one call at a time.

Whatever a call needs arrives as a reference into Ray's object store, and is fetched only once.
"""

import os
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import comfy.memory_management
import comfy.model_management
import comfy.model_prefetch
import comfy.samplers
import comfy_aimdo.model_vbar
import ray
import safetensors.torch
import torch

from ..executors.interface import Request, Work
from ..executors.local import LocalExecutor
from . import halving, recipe
from .parcels import answer_to, unpacked

MODELS_KEPT = 2  # a pair of experts
CONDS_KEPT = 8
BUSY_SECONDS = 3
STUCK_SECONDS = 300  # ComfyUI heeds a stop at the next layer, and no layer takes this long


@dataclass(frozen=True)
class _Run:
    patcher: Any
    executor: LocalExecutor


class Station:
    """Ray calls `stop` and `versions` in other threads, while a call runs."""

    def __init__(self) -> None:
        self.busy, self.ticket = threading.Lock(), ""
        self._loaded = lru_cache(MODELS_KEPT)(self._load)
        self._with_loras: dict[Any, Any] = {}
        self._run, self._conds = lru_cache(1)(self._begin), lru_cache(CONDS_KEPT)(self._fetch)
        self._references = cache(self._fetch)  # their keys are held by their identity

    def versions(self) -> dict[str, str] | None:
        """None if it is still in an earlier call, which may never end."""
        if self.busy.acquire(timeout=BUSY_SECONDS):
            self.busy.release()
        elif self.ticket:
            return None
        return recipe.versions()

    def prepare(self, refs: dict[str, Any]) -> None:
        with self.busy, torch.inference_mode():
            unpacked(ray.get(refs["options"]), self._run(refs["run"]).patcher)

    def answer(self, ticket: str, refs: dict[str, Any], call: bytes) -> bytes:
        with self.busy, torch.inference_mode():
            self.ticket = ticket
            comfy.model_management.interrupt_current_processing(False)
            try:
                return self._answer(refs, call)
            except comfy.model_management.InterruptProcessingException:
                raise RuntimeError("It was stopped.") from None  # Ray dies of a BaseException
            finally:
                self.ticket = ""

    def stop(self, ticket: str) -> None:
        if ticket == self.ticket:
            comfy.model_management.interrupt_current_processing()
            threading.Timer(STUCK_SECONDS, self._restart_if_still_in, [ticket]).start()

    def _restart_if_still_in(self, ticket: str) -> None:
        if ticket == self.ticket:
            os._exit(1)  # Ray starts the worker again

    def release(self) -> None:
        with self.busy:
            self._run.cache_clear()
            self._conds.cache_clear()
            self._references.cache_clear()
            if comfy.memory_management.aimdo_enabled:  # ComfyUI frees these after each node
                comfy.model_prefetch.cleanup_prefetch_queues()
                comfy.model_management.reset_cast_buffers()
                comfy_aimdo.model_vbar.vbars_reset_watermark_limits()

    def _answer(self, refs: dict[str, Any], call: bytes) -> bytes:
        run = self._run(refs["run"])
        patcher, device = run.patcher, run.patcher.load_device
        view, band, noise_shares, sent, sigma, branch, branches = unpacked(call, patcher)
        conds = [
            self._conds(refs["run"], refs["conds"]) if n == branch else None
            for n in range(branches)
        ]
        options = unpacked(ray.get(refs["options"]), patcher)
        sent = [stream.to(device) for stream in sent]
        streams = [stream.float() for stream in sent]
        calculate = comfy.samplers.calc_cond_batch
        request = Request(calculate, patcher.model, conds, streams[0], sigma.to(device), options)
        references = [self._references(refs["run"], each) for each in refs["references"]]
        answer = run.executor.branch(
            request, branch, Work(view, band, references, noise_shares), streams
        )
        pairs = zip(answer, sent, strict=True)
        replies = (halving.reply(*pair, float(sigma[0])).contiguous() for pair in pairs)
        return safetensors.torch.save(
            {str(n): reply.cpu().clone() for n, reply in enumerate(replies)}
        )

    def _fetch(self, run: Any, parcel: Any) -> Any:
        return unpacked(ray.get(parcel), self._run(run).patcher)

    def _begin(self, reference: Any) -> _Run:
        order = ray.get(reference)
        answer_to(order["pack"])
        base = self._loaded(order["file"], order["digest"], order["loader"])
        patcher = self._patched(base, order["loras id"], order["loras"]).clone()
        vars(patcher).update(unpacked(order["patches"], patcher))
        layout, parts = unpacked(order["job"], patcher)
        comfy.model_management.interrupt_current_processing(False)
        comfy.model_management.load_models_gpu([patcher], memory_required=order["memory"])
        patcher.model.latent_shapes = list(layout.shapes)  # as newer samplers tell their model
        patcher.pre_run()
        return _Run(patcher, LocalExecutor(patcher.model, layout, parts))

    def _patched(self, base: Any, key: Any, loras: Any) -> Any:
        """With the same id as before, ComfyUI does not merge the LoRAs again."""
        if (base, key) not in self._with_loras:
            patcher = base.clone()
            patcher.patches, patcher.patches_uuid = unpacked(ray.get(loras), patcher), key
            earlier = list(self._with_loras.items())[1 - MODELS_KEPT :]
            self._with_loras = dict([*earlier, ((base, key), patcher)])
        return self._with_loras[base, key]

    def _load(self, name: str, digest: str, loader: bytes) -> Any:
        found = list(recipe.files_named(name))
        path = next((own for own in found if recipe.digest(own) == digest), None)
        if path is None:
            fault = f"Its {name} differs from yours" if found else f"It has no {name}"
            raise ValueError(f"{fault}. Copy the file into its models folder.")
        load, arguments, output = unpacked(loader)
        loaded = load(path, **arguments)
        return loaded[output[0]] if output else loaded
