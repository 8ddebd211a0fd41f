"""Trains a lab model: ComfyUI's own WanModel, a few blocks deep, on clips of a toy world."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

import comfy.model_management
import comfy.ops
import torch
from comfy.ldm.wan.model import WanModel
from einops import rearrange
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, IterableDataset

from . import codec
from .models import TOYS, Toy
from .subject import ACTIONS

STARTS_AT_ZERO = (
    *("bias", "modulation", ".o.weight", "ffn.2.weight"),
    *("head.head.weight", "time_projection.1.weight"),
)
UNPROMPTED = 0.15
LOWEST_MISTAKE = 0.55  # below this noise level the model is never shown a wrong subject
GPU_BATCH, GPU_WORKERS = 128, 5  # a smaller batch would take a GPU just as long
WARM_UP = 50  # steps
DECAY = 0.7  # the last share of the time, in which the learning rate falls to 0
SHIFT = 4.0  # layout and motion are decided at high noise, so train there more often


def declared(toy: Toy) -> dict[str, int]:
    """ComfyUI infers the other sizes from the weights, and reads these from the file's metadata."""
    return {"num_heads": toy.heads, "text_dim": codec.TEXT_WIDTH}


def build(toy: Toy) -> WanModel:
    """ComfyUI's layers start uninitialised, so every weight is set here."""
    sizes = {"in_dim": 36, "dim": toy.width, "ffn_dim": 2 * toy.width, "num_layers": toy.blocks}
    sizes |= declared(toy)
    model = WanModel(**sizes, operations=comfy.ops.disable_weight_init, dtype=torch.float32)
    for name, weight in model.named_parameters():
        if name.endswith(STARTS_AT_ZERO):
            torch.nn.init.zeros_(weight)
        elif weight.ndim == 1:
            torch.nn.init.ones_(weight)
        else:
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    # The fastest of the timestep's sinusoids look like noise, so they start switched off.
    model.time_embedding[0].weight.data.view(toy.width, 2, 128)[..., :56] = 0
    for block in model.blocks:
        block.modulation.data[:, [2, 5]] = 1  # the gates
        if toy.starts_local:
            _attend_nearby(block.self_attn)
    return model


def _attend_nearby(attention: torch.nn.Module) -> None:
    """Points three heads of width 32 at a neighbouring token, which is slow to learn from RoPE."""
    query, key = (attention.get_parameter(f"{name}.bias").data.view(-1, 32) for name in "qk")
    for head, axes in enumerate([(0, 12, 22), (0,), (12, 22)]):
        for pair in axes:  # the fastest rotation of time, y or x: one radian per token
            offset = torch.randint(-1, 2, ()).float()
            key[head, pair] = 4
            query[head, pair : pair + 2] = 4 * torch.stack([offset.cos(), offset.sin()])
    for name in ("norm_q.weight", "norm_k.weight"):
        attention.get_parameter(name).data.fill_(1.7)


def given_channels(video: Tensor, given: Tensor) -> Tensor:
    """Wan's 20 image-to-video channels: a mask, then the `given` frames [B, F] among grey ones."""
    image = codec.encode(video.where(given[:, None, :, None, None], 0.5))
    slots = torch.cat([given[:, :1].expand(-1, 3), given], 1)  # frame 0 fills its latent
    mask = rearrange(slots.float(), "b (t slot) -> b slot t 1 1", slot=4).expand_as(image[:, :4])
    return torch.cat([mask, image], 1) * given.any(1).view(-1, 1, 1, 1, 1)


def random_text(scenes: Any, generator: torch.Generator) -> Tensor:
    """Each word is sometimes left out, so that CFG has a negative prompt to work with."""
    no_action, no_light = torch.rand(2, len(scenes.action), generator=generator) < UNPROMPTED
    lighting = getattr(scenes, "lighting", torch.zeros_like(scenes.action))
    return codec.embed(
        scenes.action.masked_fill(no_action, len(ACTIONS)), lighting.masked_fill(no_light, 0)
    )


@dataclass
class Batches(IterableDataset[list[Tensor]]):
    """Endless: the model's input, its noise level, the text, and the velocity to predict."""

    name: str  # of the lab model
    size: int

    @override
    def __iter__(self) -> Iterator[list[Tensor]]:
        while True:
            yield self._draw(TOYS[self.name], torch.default_generator)  # seeded for each worker

    def _draw(self, toy: Toy, generator: torch.Generator) -> list[Tensor]:
        size = (self.size, toy.frames, generator)
        scenes = toy.world.random_scenes(*size)
        video = toy.world.render(scenes)
        clean, text = codec.encode(video), random_text(scenes, generator)
        start = given_channels(video, toy.world.random_given(*size))

        ranks = torch.randperm(self.size, generator=generator)
        even = ((ranks + torch.rand(1, generator=generator)) / self.size).clamp(min=1e-4)
        sigma = SHIFT * even / (1 + (SHIFT - 1) * even)
        noise = torch.randn(clean.shape, generator=generator)
        level = sigma.view(-1, 1, 1, 1, 1)
        shown = clean
        if toy.with_mistakes:
            mistaken = codec.encode(toy.with_mistakes(scenes, video, generator))
            shown = mistaken.where(level > LOWEST_MISTAKE, clean)
        noisy = shown.lerp(noise, level)
        return [torch.cat([noisy, start], 1), sigma, text, (noisy - clean) / level]


def flow_loss(model: WanModel, x: Tensor, sigma: Tensor, text: Tensor, target: Tensor) -> Tensor:
    velocity = model(x, sigma * 1000, text, transformer_options={})
    return ((velocity - target).square().flatten(1).mean(1) * sigma).mean()


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised. PyTorch's works in bfloat16, which many CPUs emulate slowly."""

    @override
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            gradients = torch.stack([weight.grad for weight in weights])
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradients))
            updates = _orthogonalised(gradients.lerp(momentum.lerp_(gradients, 0.05), 0.95))
            for weight, update in zip(weights, updates, strict=True):
                weight.data.mul_(1 - 0.02 * group["lr"]).sub_(update, alpha=group["lr"])


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz, with Keller Jordan's coefficients."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def save(toy: Toy, model: WanModel, path: Path) -> None:
    weights = {name: weight.half() for name, weight in model.state_dict().items()}
    save_file(weights, path, metadata={"config": json.dumps({"transformer": declared(toy)})})


def _parsed(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("dev.py train", description=__doc__)
    parser.add_argument("model", choices=TOYS)
    parser.add_argument("--compile", action="store_true", help="faster, but needs a C++ compiler")
    parser.add_argument("--minutes", type=float, default=90)
    parser.add_argument("--out", type=Path, help="default: the model's own file")
    parser.add_argument(
        "--resume",
        type=int,
        default=0,
        metavar="PERCENT",
        help="go on from the weights in --out, at this point of the schedule",
    )
    return parser.parse_args(arguments)


def _optimizers(model: WanModel) -> dict[torch.optim.Optimizer, float]:
    """Each with its peak learning rate."""
    matrices = {weight for weight in model.blocks.parameters() if weight.ndim == 2}
    others = [weight for weight in model.parameters() if weight not in matrices]
    return {
        Muon([weight for weight in model.parameters() if weight in matrices], {}): 0.012,
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0): 0.003,
    }


def main(arguments: list[str]) -> None:
    options = _parsed(arguments)
    toy = TOYS[options.model]
    out = options.out or toy.file
    comfy.model_management.in_training = True
    torch.manual_seed(options.resume)
    torch.set_float32_matmul_precision("high")
    device = comfy.model_management.get_torch_device()
    size, workers = (toy.batch, 0) if device.type == "cpu" else (GPU_BATCH, GPU_WORKERS)
    batches = iter(DataLoader(Batches(toy.name, size), None, num_workers=workers))
    model = build(toy).to(device)
    if options.resume:
        model.load_state_dict(load_file(out))
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    if options.compile:
        for block in model.blocks:
            block.compile()
    peak_rates = _optimizers(model)

    seconds, step, mean_loss = 60 * options.minutes, 0, 1.0
    started = time.monotonic() - seconds * options.resume / 100
    while (done := (time.monotonic() - started) / seconds) < 1:
        step += 1
        loss = flow_loss(model, *(tensor.to(device) for tensor in next(batches)))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, peak in peak_rates.items():
            optimizer.param_groups[0]["lr"] = peak * min(step / WARM_UP, 1.0, (1 - done) / DECAY)
            optimizer.step()
            optimizer.zero_grad()
        average.update_parameters(model)
        mean_loss += (loss.item() - mean_loss) * 0.02
        if step % 100 == 0:
            print(f"{done:4.0%}  step {step}  loss {mean_loss:.4f}", flush=True)
            save(toy, average.module, out)
    save(toy, average.module, out)
