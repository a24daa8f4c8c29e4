"""Checks three training steps of rondo against PyTorch, from the same weights, on 1 to 3 ranks.

PyTorch in float64 is the truth, and the error of PyTorch's own float32 is the yardstick. The batch
is cut into micro-batches of 4, 4, 4, 4 and 3, which neither 2 nor 3 ranks can share evenly.
"""

import argparse
import copy
import dataclasses
import json
import math
import statistics
import tempfile
from pathlib import Path

import h5py
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json
from benchmarks.peer.models import build_model
from benchmarks.peer.reference import Outcome, Recipe, Tensors, evaluate, train

SHAPES = {"resnet8": (28, 28, 1), "resnet18": (70, 98, 3), "resnet50": (64, 64, 3)}
CLASSES = 13
RECIPE = Recipe(
    steps=3,
    batch_size=19,
    micro_batch=4,
    lr=0.002,
    momentum=0.9,
    weight_decay=0.05,
    warmup_steps=1,
    mean=0.5,
    std=0.25,
)

# Two float32 runs differ by chance, most of all when rounding tips a ReLU, so rondo's error may be
# this many times PyTorch's. The floor is for figures that PyTorch happens to hit exactly.
MARGIN = 4.0
FLOOR = 1e-6


def make_start(name: str) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    """A network in which no tensor has a trivial value, and images with labels."""
    torch.manual_seed(0)
    height, width, channels = SHAPES[name]
    model = build_model(name, channels, CLASSES)
    # Weak residual branches keep a deep network from amplifying rounding until it hides faults.
    ends_branch = "bn3" if name == "resnet50" else "bn2"
    for path, norm in model.named_modules():
        if isinstance(norm, nn.BatchNorm2d):
            scale = 0.05 if path.endswith(ends_branch) else 1
            nn.init.uniform_(norm.weight, 0.5 * scale, 1.5 * scale)
            nn.init.uniform_(norm.bias, -0.1, 0.3)
            nn.init.uniform_(norm.running_mean, -0.1, 0.1)
            nn.init.uniform_(norm.running_var, 0.5, 1.5)
    samples = RECIPE.steps * RECIPE.batch_size
    brightness = torch.rand(samples, 1, 1, channels)
    images = 128 * (torch.rand(samples, height, width, channels) + brightness)
    return model, images.to(torch.uint8), torch.arange(samples) % CLASSES


def update_errors(weights: Tensors, truth: Tensors, start: Tensors) -> dict[str, float]:
    """Each tensor's distance from the truth, as a fraction of how far training moved it."""
    return {
        name: float((weights[name].double() - true).norm() / (true - start[name]).double().norm())
        for name, true in truth.items()
    }


def worst(values: list[float]) -> float:
    return math.inf if any(map(math.isnan, values)) else max(values)


@dataclasses.dataclass(frozen=True)
class Errors:
    loss: float
    median_update: float
    worst_update: float

    @classmethod
    def of(cls, outcome: Outcome, truth: Outcome, start: Tensors) -> "Errors":
        losses = [abs(a - b) / b for a, b in zip(outcome.losses, truth.losses, strict=True)]
        updates = list(update_errors(outcome.weights, truth.weights, start).values())
        return cls(worst(losses), statistics.median(updates), worst(updates))

    def within(self, yardsticks: list["Errors"]) -> bool:
        return all(
            value <= MARGIN * max(getattr(other, name) for other in yardsticks) + FLOOR
            for name, value in vars(self).items()
        )

    def show(self, who: str, verdict: str) -> None:
        figures = "".join(f"{value:15.1e}" for value in vars(self).values())
        print(f"  {who:34}{figures}  {verdict}", flush=True)


def run_rondo(rondo: list[str], common: list[str], name: str, folder: Path, out: Path) -> Outcome:
    files = flags(data=folder / "data.h5", init=folder / "start.safetensors", out=out)
    options = flags(model=name, log_every=1, **vars(RECIPE))
    run_json([*rondo, "train", "--no-shuffle", *common, *files, *options])
    records = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return Outcome([record["loss"] for record in records], load_file(out / "model.safetensors"))


def compare(name: str, options: argparse.Namespace, folder: Path) -> bool:
    model, images, labels = make_start(name)
    start = model.state_dict()
    save_file(start, folder / "start.safetensors")
    with h5py.File(folder / "data.h5", "w") as file:
        file["images"], file["labels"] = images.numpy(), labels.numpy()

    print(f"\n{name}, {'x'.join(map(str, SHAPES[name]))}: relative error against float64")
    print(f"  {'':34}{'worst loss':>15}{'median update':>15}{'worst update':>15}")
    truth = train(model, images, labels, RECIPE, torch.float64)
    yardsticks = []
    for layout in (torch.contiguous_format, torch.channels_last):
        laid_out = copy.deepcopy(model).to(memory_format=layout)
        outcome = train(laid_out, images, labels, RECIPE, torch.float32)
        yardsticks.append(Errors.of(outcome, truth, start))
        yardsticks[-1].show(f"PyTorch, {str(layout).removeprefix('torch.')}", "")

    # A yardstick so loose that it passes a slightly different recipe would prove nothing.
    wrong = dataclasses.replace(RECIPE, momentum=0.8)
    control = Errors.of(train(model, images, labels, wrong, torch.float32), truth, start)
    passed = not control.within(yardsticks)
    control.show("control: momentum 0.8", "rejected, as it must be" if passed else "FAILED")

    for ranks in options.ranks:
        rondo = [*mpirun(ranks), str(options.rondo)]
        common = ["--json", *flags(device=options.device, precision="fp32")]
        out = folder / f"run-{ranks}"
        outcome = run_rondo(rondo, common, name, folder, out)
        errors = Errors.of(outcome, truth, start)

        trained = copy.deepcopy(model)
        trained.load_state_dict(outcome.weights, strict=True)
        expected = evaluate(trained, images, labels, RECIPE)
        files = flags(weights=out / "model.safetensors", data=folder / "data.h5")
        scores = run_json([*rondo, "eval", *common, *files])
        agree = all(math.isclose(scores[key], expected[key], rel_tol=1e-5) for key in expected)

        verdict = "ok" if errors.within(yardsticks) else "FAILED"
        verdict += "; eval agrees" if agree else f"; eval FAILED: {scores}, not {expected}"
        errors.show(f"rondo, {ranks} rank{'s' * (ranks > 1)}", verdict)
        passed &= agree and errors.within(yardsticks)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(SHAPES)}; by default all")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="rondo's")
    add_rondo_option(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - set(SHAPES):
        parser.error(f"no case for {', '.join(unknown)}; choose from {', '.join(SHAPES)}")
    failed = []
    for name in options.models or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            if not compare(name, options, Path(folder)):
                failed.append(name)
    if failed:
        raise SystemExit(f"rondo and PyTorch disagree on {', '.join(failed)}")


if __name__ == "__main__":
    main()
