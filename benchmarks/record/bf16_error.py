"""Records how far PyTorch's bf16 strays on the GPU tests' training cases, which bounds rondo's.

Each case is repeated from rondo's own weights, batches and rates: in float64, and under autocast in
both memory formats. The record has the larger error of the two. It needs the build's
write_training_case, and Debian's dataset-fashion-mnist.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import torch
from safetensors.torch import load_file
from torch import nn

from benchmarks.common.launch import ROOT
from benchmarks.peer.models import build_model
from benchmarks.peer.reference import Outcome, Tensors, accumulate

CASES = ("patterns", "fashion")
SAME_CASE = 1e-3  # rondo's float32 run must be this near to PyTorch's float64 one


class Wide(nn.Module):
    """build_wide of tests/gpu/training_case.c."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, 64, 4, 4, 2, bias=False), nn.BatchNorm2d(64)
        self.conv2, self.bn2 = nn.Conv2d(64, 64, 3, 1, 1, bias=False), nn.BatchNorm2d(64)
        self.conv3, self.bn3 = nn.Conv2d(64, 64, 1, bias=False), nn.BatchNorm2d(64)
        self.conv4, self.bn4 = nn.Conv2d(64, 128, 3, 2, 1, bias=False), nn.BatchNorm2d(128)
        self.fc = nn.Linear(128, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = self.bn1(self.conv1(x)).relu()
        x = self.bn2(self.conv2(skip)).relu()
        x = (self.bn3(self.conv3(x)) + skip).relu()
        return self.fc(self.bn4(self.conv4(x)).relu().mean((2, 3)))


class Autocast(nn.Module):
    """Forward alone runs under autocast, and the loss is taken in float32, as autocast takes it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return self.model(x).float()


@dataclass(frozen=True)
class Case:
    recipe: dict[str, Any]
    images: torch.Tensor  # normalised, [N,C,H,W] in float64
    labels: torch.Tensor
    start: Tensors
    rondo_end: Tensors


def load_case(writer: Path, name: str) -> Case:
    with tempfile.TemporaryDirectory() as folder:
        recipe = json.loads(subprocess.check_output([writer.absolute(), name], cwd=folder))
        with h5py.File(Path(folder, "data.h5")) as file:
            pixels, labels = torch.tensor(file["images"][:]), torch.tensor(file["labels"][:])
        start, end = (load_file(Path(folder, f"{x}.safetensors")) for x in ("start", "end"))
    images = (pixels.double() / 255 - torch.tensor(recipe["mean"])) / torch.tensor(recipe["std"])
    return Case(recipe, images.permute(0, 3, 1, 2), labels.long(), start, end)


def train(case: Case, bf16: bool, layout: torch.memory_format) -> Outcome:
    recipe, dtype = case.recipe, torch.float32 if bf16 else torch.float64
    name, sizes = recipe["model"], (case.images.shape[1], recipe["classes"])
    model = Wide(*sizes) if name == "wide" else build_model(name, *sizes)
    model.load_state_dict(case.start, strict=True)
    model.to(dtype, memory_format=layout)
    optimizer = torch.optim.SGD(
        model.parameters(), momentum=recipe["momentum"], weight_decay=recipe["weight_decay"]
    )
    network, losses = Autocast(model) if bf16 else model, []
    for step in recipe["steps"]:
        images = case.images[step["samples"]].to(dtype).contiguous(memory_format=layout)
        labels = case.labels[step["samples"]]
        optimizer.zero_grad()
        losses.append(accumulate(network, images, labels, recipe["micro_batch"]))
        optimizer.param_groups[0]["lr"] = step["lr"]
        optimizer.step()
    return Outcome(losses, model.state_dict())


def update_errors(got: Tensors, truth: Tensors, start: Tensors) -> dict[str, float]:
    """As tests/gpu/training_result.c measures them: over all tensors of a kind together."""

    def error(*endings: str) -> float:
        names = [name for name in truth if name.endswith(endings)]
        miss = torch.cat([(got[name] - truth[name]).flatten() for name in names])
        update = torch.cat([(truth[name] - start[name]).flatten() for name in names])
        return float(miss.norm() / update.norm())

    return {"weights": error("weight", "bias"), "statistics": error("running_mean", "running_var")}


def measure(name: str, case: Case) -> dict[str, object]:
    truth = train(case, False, torch.contiguous_format)
    ours = update_errors(case.rondo_end, truth.weights, case.start)
    print(f"{name}, rondo's CPU in float32: {ours}")
    if not all(error <= SAME_CASE for error in ours.values()):
        raise SystemExit(f"PyTorch and rondo did not train the same case {name}")
    errors = []
    for layout in (torch.contiguous_format, torch.channels_last):
        errors.append(update_errors(train(case, True, layout).weights, truth.weights, case.start))
        print(f"{name}, PyTorch in bf16, {layout}: {errors[-1]}")
    return {
        **{kind: float(f"{max(each[kind] for each in errors):.3g}") for kind in ours},
        "losses": [float(f"{loss:.8g}") for loss in truth.losses],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writer", type=Path, default=ROOT / "build/tests/write_training_case")
    options = parser.parse_args()
    torch.set_num_threads(1)
    record = {
        "source": f"benchmarks/record/bf16_error.py, with PyTorch {torch.__version__} on a CPU",
        **{name: measure(name, load_case(options.writer, name)) for name in CASES},
    }
    text = json.dumps(record, indent=2, allow_nan=False)
    (ROOT / "tests/gpu/bf16_error.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
