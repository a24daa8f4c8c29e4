"""Training on arrays in memory, with the recipe that the same flags give `rondo train`."""

import math
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from benchmarks.peer.models import build_model

ENCODER = "resnet8"


@dataclass(frozen=True)
class Recipe:
    """Named as rondo's flags are. The optimiser is AdamW, with rondo's default schedule."""

    task: str
    steps: int
    batch_size: int
    lr: float
    crop: tuple[int, ...] = ()
    augment: tuple[str, ...] = ()
    class_weights: tuple[float, ...] = ()
    weight_decay: float = 0.01

    @property
    def dense(self) -> bool:
        return self.task in ("segment", "field")

    def rate(self, step: int) -> float:
        warmup = self.steps // 20
        if step <= warmup:
            return self.lr * step / warmup
        return self.lr * (1 + math.cos(math.pi * (step - warmup - 1) / (self.steps - warmup))) / 2


@dataclass(frozen=True)
class Samples:
    """Channels first, with NaN where unknown. A mask has no axis of channels."""

    inputs: torch.Tensor
    targets: torch.Tensor


def moments(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and standard deviation of each channel's known values."""
    axes = [0, *range(2, values.dim())]
    mean = values.nanmean(axes, keepdim=True)
    return mean, (values - mean).square().nanmean(axes, keepdim=True).sqrt()


def augment(x: torch.Tensor, y: torch.Tensor, recipe: Recipe) -> tuple[torch.Tensor, torch.Tensor]:
    for axis, side in enumerate(recipe.crop, -len(recipe.crop)):
        start = int(torch.randint(x.shape[axis] - side + 1, ()))
        x, y = x.narrow(axis, start, side), y.narrow(axis, start, side)
    for name, axis in (("flip", -1), ("vflip", -2), ("zflip", -3)):
        if name in recipe.augment and torch.rand(()) < 1 / 2:
            x, y = x.flip(axis), y.flip(axis) if recipe.dense else y
    return x, y


def loss_of(outputs: torch.Tensor, targets: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    if recipe.task == "segment":
        weight = torch.tensor(recipe.class_weights) if recipe.class_weights else None
        return functional.cross_entropy(outputs, targets, weight)
    if recipe.task == "multi-label":
        return functional.binary_cross_entropy_with_logits(outputs, targets)
    known = ~targets.isnan()
    return functional.mse_loss(outputs[known], targets[known])


def fit(model: nn.Module, data: Samples, recipe: Recipe) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=recipe.weight_decay)
    order: list[int] = []
    for step in range(1, recipe.steps + 1):
        while len(order) < recipe.batch_size:
            order += torch.randperm(len(data.inputs)).tolist()
        batch, order = order[: recipe.batch_size], order[recipe.batch_size :]
        pairs = [augment(data.inputs[i], data.targets[i], recipe) for i in batch]
        inputs, targets = (torch.stack(part) for part in zip(*pairs, strict=True))
        optimizer.zero_grad()
        torch.autograd.backward(loss_of(model(inputs), targets, recipe))
        optimizer.param_groups[0]["lr"] = recipe.rate(step)
        optimizer.step()


def train_and_predict(data: Samples, inputs: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    """What `rondo predict` would write for `inputs`, but with channels first."""
    mean, std = moments(data.inputs)
    regresses = recipe.task in ("regress", "field")
    offset, scale = moments(data.targets) if regresses else (0, 1)
    targets = (data.targets - offset) / scale if regresses else data.targets
    outputs = int(targets.max()) + 1 if recipe.task == "segment" else targets.shape[1]
    name = "unet" if recipe.dense else ENCODER
    model = build_model(name, inputs.shape[1], outputs, inputs.dim() - 2, ENCODER)
    fit(model, Samples(((data.inputs - mean) / std).nan_to_num(), targets), recipe)
    with torch.no_grad():
        standard = ((inputs - mean) / std).nan_to_num()
        result = torch.cat([model.eval()(part) for part in standard.split(1)])
    if recipe.task == "segment":
        return result.argmax(1)
    return result * scale + offset if regresses else result.sigmoid()
