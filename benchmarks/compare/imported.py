"""Checks networks that PyTorch has exported, on four counts.

The forward pass must match ONNX Runtime's. Two steps on two ranks must match PyTorch's, with
float64 as the truth and float32's error as the yardstick. The weights must load back. rondo's own
export of them must give PyTorch's outputs in ONNX Runtime.
"""

import argparse
import dataclasses
import functools
import math
import tempfile
from pathlib import Path

import h5py
import onnxruntime
import torch
from safetensors.torch import load_file
from torch import nn

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json, step_records
from benchmarks.common.library import Library, RefusedError
from benchmarks.compare.training import Errors
from benchmarks.peer.exported import CLASSES, EXPORTS, Network, export
from benchmarks.peer.reference import Outcome, Recipe, Tensors, train

NETWORKS = {
    network.name: network
    for network in (
        *(Network(name, (64, 64)) for name in ("resnext50_32x4d", "densenet121")),
        *(Network(name, (64, 64)) for name in ("mobilenet_v3_small", "efficientnet_b0")),
        *(Network(name, (64, 64)) for name in ("convnext_tiny", "deeplabv3_resnet50")),
        Network("r3d_18", (8, 32, 32)),
        Network("unet", (24, 32)),
        Network("signal", (208,)),
    )
}
RECIPE = Recipe(
    2, 8, 4, lr=1e-3, momentum=0.9, weight_decay=0.05, warmup_steps=1, mean=0.5, std=0.25
)
TOLERANCE = 2e-4  # of the largest output


def distance(got: torch.Tensor, wanted: torch.Tensor) -> float:
    gap = float((got.reshape(wanted.shape) - wanted).abs().max() / wanted.abs().max())
    return math.inf if math.isnan(gap) else gap


def run_onnx(path: Path, x: torch.Tensor) -> torch.Tensor:
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(path)
    return torch.from_numpy(session.run(None, {session.get_inputs()[0].name: x.numpy()})[0])


@dataclasses.dataclass
class Case:
    network: Network
    options: argparse.Namespace

    def __post_init__(self) -> None:
        self.model = self.network.build()
        extents, samples = self.network.extents, RECIPE.steps * RECIPE.batch_size
        brightness = torch.rand(samples, *[1] * len(extents), 3)
        self.images = (128 * (torch.rand(samples, *extents, 3) + brightness)).byte()
        self.labels = torch.arange(samples) % CLASSES
        if self.network.dense:
            self.labels = torch.randint(CLASSES, (samples, *extents))
        self.inputs = RECIPE.normalise(self.images[:2], torch.float32)

    @functools.cached_property
    def steps(self) -> tuple[Outcome, list[Errors]]:
        """The truth and the yardsticks. Nudging the weights by a rounding gives more of those."""
        truth = self.train(self.model, torch.float64)
        yardsticks = []
        for nudge in (0, 1e-7, -1e-7):
            model = self.network.build()
            for tensor in model.parameters():
                tensor.data *= 1 + nudge * torch.randn_like(tensor)
            yardsticks.append(self.errors(self.train(model, torch.float32), truth))
        return truth, yardsticks

    def train(self, model: nn.Module, dtype: torch.dtype) -> Outcome:
        outcome = train(model, self.images, self.labels, RECIPE, dtype)
        return Outcome(outcome.losses, self.moved(outcome.weights))

    def moved(self, weights: Tensors) -> Tensors:
        start = self.model.state_dict()
        return {
            name: x
            for name, x in weights.items()
            if not torch.equal(x.to(start[name]), start[name])
        }

    def errors(self, outcome: Outcome, truth: Outcome) -> Errors:
        start = self.model.state_dict()
        return Errors.of(Outcome(outcome.losses, start | outcome.weights), truth, start)

    def forward_error(self, library: Library, path: Path) -> float:
        """A file that drops at random is held to PyTorch's inference."""
        with torch.no_grad():
            drops = path.stem.endswith("dropout")
            wanted = (
                self.network.build().eval()(self.inputs) if drops else run_onnx(path, self.inputs)
            )
        return distance(torch.from_numpy(library.forward(path, self.inputs.numpy())), wanted)

    def run_rondo(self, path: Path, folder: Path) -> Outcome:
        with h5py.File(folder / "data.h5", "w") as file:
            file["images"], file["labels"] = self.images.numpy(), self.labels.numpy()
        layout = ("nlc", "nhwc", "ndhwc")[len(self.network.extents) - 1]
        words = flags(data=folder / "data.h5", layout=layout, model=path, out=folder / "run")
        words += flags(device=self.options.device, precision="fp32", log_every=1, **vars(RECIPE))
        run_json([*mpirun(2), self.options.rondo, "train", "--no-shuffle", "--json", *words])
        losses = [record["loss"] for record in step_records(folder / "run")]
        return Outcome(losses, load_file(folder / "run/model.safetensors"))

    def check_training(self, path: Path, folder: Path) -> tuple[str, bool]:
        outcome = self.run_rondo(path, folder)
        truth, yardsticks = self.steps
        errors = self.errors(outcome, truth)
        trained = self.network.build().eval()
        missing, _ = trained.load_state_dict(outcome.weights, strict=False)
        lost = [name for name in missing if name in truth.weights]
        files = flags(weights=folder / "run/model.safetensors", out=folder / "own.onnx")
        run_json([self.options.rondo, "export", "--json", *files])
        with torch.no_grad():
            pixels = self.images[:2].movedim(-1, 1).contiguous() / 255
            own = distance(run_onnx(folder / "own.onnx", pixels), trained(self.inputs))
        median = max(yardstick.median_update for yardstick in yardsticks)
        text = (
            f"; median update {errors.median_update:.0e} (PyTorch {median:.0e}); export {own:.0e}"
        )
        if not errors.within(yardsticks):
            text += f"; {errors} against {yardsticks}"
        text += f"; lost {lost[:3]}" if lost else ""
        return text, errors.within(yardsticks) and not lost and own < TOLERANCE

    def check(self, library: Library, how: str) -> bool:
        try:
            path = export(self.network, how, self.options.files)
            forward = self.forward_error(library, path)
        except torch.onnx.OnnxExporterError:
            print(f"{self.network.name}, {how}: PyTorch cannot export it", flush=True)
            return True
        except RefusedError as refusal:
            print(f"{self.network.name}, {how}: FAILED: {refusal}", flush=True)
            return False
        text, passed = "", True
        if not (self.options.forward_only or how.endswith(("default", "dropout"))):
            with tempfile.TemporaryDirectory() as scratch:
                text, passed = self.check_training(path, Path(scratch))
        passed &= forward < TOLERANCE
        verdict = "ok" if passed else "FAILED"
        print(f"{self.network.name}, {how}: {verdict}: forward {forward:.0e}{text}", flush=True)
        return passed


def network_named(word: str) -> Network:
    name, _, side = word.partition(":")
    return NETWORKS.get(word) or Network(name, (int(side or 64),) * 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "networks", nargs="*", help="torchvision's NAME[:SIDE], or timm.NAME[:SIDE]"
    )
    parser.add_argument("--exports", nargs="+", choices=EXPORTS, default=["torchscript", "dynamo"])
    parser.add_argument("--files", type=Path, default=Path("build/onnx"), help="kept between runs")
    parser.add_argument("--forward-only", action="store_true")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="rondo's")
    add_rondo_option(parser)
    options = parser.parse_args()
    options.files.mkdir(parents=True, exist_ok=True)
    library, failed = Library(options.rondo), []
    for word in options.networks or NETWORKS:
        case = Case(network_named(word), options)
        failed += [f"{word} by {how}" for how in options.exports if not case.check(library, how)]
    if failed:
        raise SystemExit(f"rondo disagrees on {', '.join(failed)}")


if __name__ == "__main__":
    main()
