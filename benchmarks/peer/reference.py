"""A run of `rondo train`, as docs/reference/training.md defines it, computed by PyTorch."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import nn

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Recipe:
    """Named as rondo's flags are. The run is unshuffled and has the cosine schedule."""

    steps: int
    batch_size: int
    micro_batch: int
    lr: float
    momentum: float
    weight_decay: float
    warmup_steps: int
    mean: float
    std: float

    def rate(self, step: int) -> float:
        if step <= self.warmup_steps:
            return self.lr * step / self.warmup_steps
        phase = (step - self.warmup_steps - 1) / (self.steps - self.warmup_steps)
        return self.lr * (1 + math.cos(math.pi * phase)) / 2

    def normalise(self, images: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """From uint8 with its channels last, to channels first."""
        return (images.movedim(-1, 1).contiguous().to(dtype) / 255 - self.mean) / self.std


@dataclass(frozen=True)
class Outcome:
    losses: list[float]
    weights: Tensors


def accumulate(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, size: int, smoothing: float = 0
) -> float:
    """Leaves one global batch's gradient and running statistics in the model; returns its loss.

    Each micro-batch moves the statistics from where the step found them. Their weighted mean is
    then one move toward the weighted mean of the micro-batches' own.
    """
    statistics = [tensor for tensor in model.buffers() if tensor.is_floating_point()]
    before = {tensor: tensor.clone() for tensor in model.buffers()}
    after = {tensor: torch.zeros_like(tensor) for tensor in statistics}
    total = 0.0
    for x, y in zip(images.split(size), labels.split(size), strict=True):
        for tensor, value in before.items():
            tensor.copy_(value)
        share = len(y) / len(labels)
        loss = nn.functional.cross_entropy(model(x), y, label_smoothing=smoothing) * share
        loss.backward()
        total += loss.item()
        for tensor in statistics:
            after[tensor] += share * tensor
    for tensor, value in after.items():
        tensor.copy_(value)
    return total


def train(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, recipe: Recipe, dtype: torch.dtype
) -> Outcome:
    model = copy.deepcopy(model).to(dtype).train()
    optimizer = torch.optim.SGD(
        model.parameters(), recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay
    )
    inputs = recipe.normalise(images, dtype)
    losses = []
    for step in range(1, recipe.steps + 1):
        batch = slice((step - 1) * recipe.batch_size, step * recipe.batch_size)
        optimizer.zero_grad()
        losses.append(accumulate(model, inputs[batch], labels[batch], recipe.micro_batch))
        optimizer.param_groups[0]["lr"] = recipe.rate(step)
        optimizer.step()
    return Outcome(losses, model.state_dict())


def evaluate(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, recipe: Recipe
) -> dict[str, float]:
    """What `rondo eval --json` prints, in float64."""
    with torch.no_grad():
        logits = copy.deepcopy(model).double().eval()(recipe.normalise(images, torch.float64))
    hits = logits.topk(5).indices == labels[:, None]
    return {
        "samples": len(labels),
        "loss": nn.functional.cross_entropy(logits, labels).item(),
        "top1": hits[:, 0].sum().item() / len(labels),
        "top5": hits.sum().item() / len(labels),
    }
