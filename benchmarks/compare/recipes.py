"""Checks each option of the recipe against PyTorch, over six steps of resnet8 on three ranks.

As in training.py, float64 is the truth and PyTorch's own float32 is the yardstick. Each
case has a control, which is PyTorch without the case's last option, and which must be rejected.
"""

import argparse
import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim import lr_scheduler, swa_utils

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json, step_records
from benchmarks.compare.training import RECIPE, Errors, make_start
from benchmarks.peer.reference import Outcome, accumulate

Options = dict[str, Any]

MODEL = "resnet8"
STEPS, STEPS_AN_EPOCH = 6, RECIPE.steps
BASE: Options = vars(RECIPE) | {"steps": STEPS, "warmup_steps": 0, "schedule": "constant"}
CASES: list[Options] = [
    {"nesterov": True},
    {"no_decay_norm_bias": True},
    {"clip_norm": 0.3},
    {"label_smoothing": 0.1},
    {"schedule": "step"},
    {"schedule": "step", "lr_gamma": 0.5, "milestones": 1},
    {"schedule": "poly"},
    {"schedule": "poly", "poly_power": 0.9},
    {"lr": 1e-4, "optimizer": "adamw"},
    {"lr": 1e-4, "reproducible": True, "optimizer": "adamw"},
    {"lr": 0.5, "optimizer": "lars"},
    {"lr": 0.01, "optimizer": "lars", "trust_coefficient": 0.02, "no_decay_norm_bias": True},
    {"ema": 0.7},
    {"sync_bn": True},
]


class Lars(torch.optim.Optimizer):
    """Algorithm 1 of You, Gitman and Ginsburg; PyTorch has none."""

    def step(self, closure: Callable[[], float] | None = None) -> Any:  # noqa: ANN401
        for group in self.param_groups:
            decay = group["weight_decay"]
            for weight in group["params"]:
                w, g = weight.data, weight.grad
                local = group["trust"] * w.norm() / (g.norm() + decay * w.norm())
                rate = group["lr"] * (local if group["adapts"] else 1)
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(w))
                w -= velocity.mul_(group["momentum"]).add_(rate * (g + decay * w))


def make_optimizer(model: nn.Module, options: Options) -> torch.optim.Optimizer:
    groups = []
    for weight in model.parameters():
        spared = weight.dim() == 1 and options.get("no_decay_norm_bias", False)
        decay = 0 if spared else options["weight_decay"]
        groups.append({"params": [weight], "weight_decay": decay, "adapts": not spared})
    lr, momentum = options["lr"], options["momentum"]
    if options.get("optimizer") == "adamw":
        return torch.optim.AdamW(groups, lr)
    if options.get("optimizer") == "lars":
        trust = options.get("trust_coefficient", 0.001)
        return Lars(groups, {"lr": lr, "momentum": momentum, "trust": trust})
    return torch.optim.SGD(groups, lr, momentum, nesterov=options.get("nesterov", False))


def make_schedule(optimizer: torch.optim.Optimizer, options: Options) -> lr_scheduler.LRScheduler:
    gamma = options.get("lr_gamma", 0.1)
    if options["schedule"] == "poly":
        return lr_scheduler.PolynomialLR(optimizer, STEPS, options.get("poly_power", 2))
    if "milestones" in options:
        return lr_scheduler.MultiStepLR(optimizer, [options["milestones"] * STEPS_AN_EPOCH], gamma)
    return lr_scheduler.StepLR(optimizer, STEPS // 3, gamma if options["schedule"] == "step" else 1)


def train(
    model: nn.Module, data: tuple[torch.Tensor, torch.Tensor], options: Options, dtype: torch.dtype
) -> Outcome:
    model = copy.deepcopy(model).to(dtype).train()
    optimizer = make_optimizer(model, options)
    schedule = make_schedule(optimizer, options)
    decay = options.get("ema", 0)
    average = swa_utils.AveragedModel(
        model, avg_fn=lambda old, new, _: decay * old + (1 - decay) * new, use_buffers=True
    )
    size = options["batch_size" if options.get("sync_bn") else "micro_batch"]
    images = RECIPE.normalise(data[0], dtype).split(RECIPE.batch_size)
    labels = data[1].split(RECIPE.batch_size)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        batch = images[step % STEPS_AN_EPOCH], labels[step % STEPS_AN_EPOCH]
        losses.append(accumulate(model, *batch, size, options.get("label_smoothing", 0)))
        if "clip_norm" in options:
            nn.utils.clip_grad_norm_(model.parameters(), options["clip_norm"])
        optimizer.step()
        schedule.step()
        average.update_parameters(model)
    weights = average.module.state_dict()  # with a decay of 0, the model's own
    return Outcome(losses, {name: w for name, w in weights.items() if w.is_floating_point()})


def run_rondo(rondo: list[str], options: Options, folder: Path) -> Outcome:
    with tempfile.TemporaryDirectory() as out:
        files = flags(data=folder / "data.h5", init=folder / "start.safetensors", out=out)
        run_json([*rondo, *files, *flags(model=MODEL, log_every=1, no_shuffle=True, **options)])
        name = "model-ema.safetensors" if "ema" in options else "model.safetensors"
        losses = [record["loss"] for record in step_records(Path(out))]
        return Outcome(losses, load_file(Path(out) / name))


def compare(rondo: list[str], folder: Path) -> list[str]:
    """Returns the cases that failed."""
    model, images, labels = make_start(MODEL)
    start, data = model.state_dict(), (images, labels)
    save_file(start, folder / "start.safetensors")
    with h5py.File(folder / "data.h5", "w") as file:
        file["images"], file["labels"] = images.numpy(), labels.numpy()
    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    print(f"{'relative error against float64':36}{'worst loss':>15}{'median update':>15}", end="")
    print(f"{'worst update':>15}")
    failed = []
    for case in CASES:
        options, without = BASE | case, BASE | dict(list(case.items())[:-1])
        truth = train(model, data, options, torch.float64)
        peers = [train(each, data, options, torch.float32) for each in (model, last)]
        yardsticks = [Errors.of(peer, truth, start) for peer in peers]
        control = Errors.of(train(model, data, without, torch.float32), truth, start)
        errors = Errors.of(run_rondo(rondo, options, folder), truth, start)
        print(" ".join(flags(**case)))
        max(yardsticks, key=lambda each: each.worst_update).show("PyTorch", "")
        control.show("control", "FAILED" if control.within(yardsticks) else "rejected")
        errors.show("rondo", "ok" if errors.within(yardsticks) else "FAILED")
        if control.within(yardsticks) or not errors.within(yardsticks):
            failed.append(" ".join(flags(**case)))
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=3)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="rondo's")
    add_rondo_option(parser)
    options = parser.parse_args()
    rondo = [*mpirun(options.ranks), str(options.rondo), "train"]
    rondo += flags(json=True, device=options.device, precision="fp32")
    with tempfile.TemporaryDirectory() as folder:
        if failed := compare(rondo, Path(folder)):
            raise SystemExit(f"rondo and PyTorch disagree on {'; '.join(failed)}")


if __name__ == "__main__":
    main()
