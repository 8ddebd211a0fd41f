"""Changes to the user's sampler. Each makes a copy, and leaves the original as it was."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, override

import torch
from comfy.k_diffusion.sampling import BrownianTreeNoiseSampler, default_noise_sampler
from comfy.samplers import Sampler
from torch import Tensor
from torch.overrides import TorchFunctionMode

# A change to the model's input does not reach these samplers' state, or they take no fixed steps.
LOSE_THE_STATE = {"uni_pc", "uni_pc_bh2", "sa_solver", "sa_solver_pece", "dpm_fast", "dpm_adaptive"}
# By a stock sampler's name: how far into a step it calls the model again, in steps.
LATER_STAGES: dict[str, tuple[float, ...] | None] = {
    "heun|exp_heun_2_x0(_sde)?|sa_solver_pece": (1,),
    "(dpm_2|dpmpp_2s|dpmpp_sde|seeds_2).*": (1 / 2,),
    "seeds_3": (1 / 3, 2 / 3),
    "heunpp2": (1, 2),
    "dpm_adaptive": None,
}


def name_of(sampler: Any) -> str:
    function = getattr(sampler, "sampler_function", type(sampler))
    name = getattr(function, "__name__", type(function).__name__)
    return name.removeprefix("sample_").removesuffix("_function").replace("unipc", "uni_pc")


def is_stock(sampler: Any) -> bool:
    """Other packs add their names to ComfyUI's list, so the function's home is what counts."""
    home = getattr(getattr(sampler, "sampler_function", None), "__module__", "")
    return home.startswith("comfy.")


def later_stages(sampler: Sampler | None) -> tuple[float, ...] | None:
    """None if only a run can tell."""
    name = name_of(sampler)
    found = (stages for names, stages in LATER_STAGES.items() if re.fullmatch(names, name))
    return next(found, ()) if is_stock(sampler) else None


def require_state_kept(sampler: Sampler) -> None:
    if (name := name_of(sampler)) in LOSE_THE_STATE or not is_stock(sampler):
        raise ValueError(
            f"Skip Residual Guidance's paper mode changes the sampler's state between steps, "
            f"which {name} could lose. Set mode to layout, or use a sampler such as euler."
        )


class Around:
    """The model as a sampler function sees it, with each call made inside a context."""

    def __init__(
        self, model: Any, context: Callable[[Tensor, Tensor], AbstractContextManager[None]]
    ) -> None:
        vars(self).update(_model=model, _context=context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    @override
    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)

    def __call__(self, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        with self._context(x, sigma):
            return self._model(x, sigma, *args, **kwargs)


class _ShapedDraws(TorchFunctionMode):
    """While it is entered, Gaussian noise of one size is shaped as it is drawn."""

    def __init__(self, size: torch.Size, shape: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.size, self.shape = size, shape

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        drawn = func in (torch.randn, torch.randn_like) and result.shape == self.size
        return self.shape(result) if drawn else result

    @contextmanager
    def paused(self, x: Tensor, sigma: Tensor) -> Iterator[None]:
        self.__exit__(None, None, None)
        try:
            yield
        finally:
            self.__enter__()


def with_function(sampler: Any, function: Callable[..., Tensor]) -> Any:
    changed = copy.copy(sampler)
    changed.sampler_function = wraps(sampler.sampler_function)(function)
    return changed


def with_step_noise(sampler: Any, shape: Callable[[Tensor], Tensor]) -> Any:
    """`sampler`, with `shape` applied to the fresh noise of each step."""
    function = getattr(sampler, "sampler_function", None)
    if function is None:
        return sampler
    if "noise_sampler" not in inspect.signature(function).parameters:
        return sampler if is_stock(sampler) else _with_shaped_draws(sampler, shape)
    name = name_of(sampler)

    def sample(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        seed, draw = options["extra_args"].get("seed"), options.get("noise_sampler")
        if draw is None and name.startswith("dpmpp") and "sde" in name and len(sigmas) > 1:
            # These draw from one Brownian path, because their intervals overlap.
            lowest, cpu = sigmas[sigmas > 0].min(), not name.endswith("gpu")
            draw = BrownianTreeNoiseSampler(x, lowest, sigmas.max(), seed=seed, cpu=cpu)
        draw = draw or default_noise_sampler(x, seed=seed)
        options["noise_sampler"] = lambda *interval, **named: shape(draw(*interval, **named))
        return function(model, x, sigmas, **options)

    return with_function(sampler, sample)


def _with_shaped_draws(sampler: Any, shape: Callable[[Tensor], Tensor]) -> Any:
    """For samplers that have noise generators of their own, as RES4LYF's do."""

    def sample(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        draws = _ShapedDraws(x.shape, shape)
        with draws:
            return sampler.sampler_function(Around(model, draws.paused), x, sigmas, **options)

    return with_function(sampler, sample)
