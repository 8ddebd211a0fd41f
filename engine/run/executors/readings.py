"""The keys of the reference clips. Each machine reads them for itself, when a pass needs them."""

import threading
from dataclasses import replace

import psutil

from ...bands.hook import with_bands
from ...bands.order import PassOrder
from ...bands.reference import Reading
from ...models.tokens import Tokens
from ...plan.bands import Band
from ..other_patches import OtherPatches
from ..prompts import under_one_prompt
from .interface import Reference, Request

SPARE_READINGS = 3  # the RAM that stays free, in readings; those of Wan 14B take gigabytes each


class Readings:
    def __init__(self, other_patches: OtherPatches) -> None:
        self.other_patches, self.lock = other_patches, threading.Lock()
        self.held: dict[tuple[int, Reference], Reading] = {}

    def of(self, reference: Reference, request: Request, kind: type[Tokens], band: Band) -> Reading:
        """A guider may run two models, and each has keys of its own."""
        key = id(request.model), reference
        with self.lock:
            if key not in self.held:
                self._make_room()
                self.held[key] = self._read(reference, request, kind, band)
            return self.held[key]

    def _make_room(self) -> None:
        """The latest goes, since every step asks for them in the same order. It is read again."""
        if latest := next(reversed(self.held.values()), None):
            size = sum(2 * item.keys.nbytes for block in latest.values() for item in block)
            if psutil.virtual_memory().available < SPARE_READINGS * size:
                self.held.popitem()

    def _read(
        self, reference: Reference, request: Request, kind: type[Tokens], band: Band
    ) -> Reading:
        reading: Reading = {}
        view = replace(reference.view)  # a new one, for which no cache holds an answer
        order = PassOrder(kind, view, band, reading=reading, piece=len(view.latents))
        options = request.options | {
            "transformer_options": reference.options["transformer_options"]
        }
        options = with_bands(self.other_patches.options_for(options, view))
        x, sigma = (tensor.to(request.x.device) for tensor in (reference.x, reference.sigma))
        request([[under_one_prompt(reference.cond, order)]], x, sigma, options)
        return reading
