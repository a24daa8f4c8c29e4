"""Training speed and memory on two CPU cores: rondo beside PyTorch DDP.

Both are started by mpirun, with the same binding. The contenders take turns, so that a busy
moment falls on all of them, and each one's median is reported. PyTorch is credited with the
faster of its two layouts.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json


@dataclass(frozen=True)
class Case:
    model: str
    shape: str
    classes: int
    batch_size: int
    warmup_steps: int
    steps: int
    task: str = "classify"
    exported: bool = False  # rondo imports it from ONNX


def exported(
    model: str, shape: str = "224x224x3", batch_size: int = 16, classes: int = 1000
) -> Case:
    task = "segment" if model.startswith(("unet", "deeplab")) else "classify"
    return Case(model, shape, classes, batch_size, 1, 3, task, exported=True)


CASES = {
    "resnet20": Case("resnet20", "28x28x1", classes=10, batch_size=128, warmup_steps=5, steps=40),
    "resnet18": Case("resnet18", "224x224x3", classes=1000, batch_size=32, warmup_steps=2, steps=4),
    "resnet50": Case("resnet50", "224x224x3", classes=1000, batch_size=32, warmup_steps=2, steps=3),
    "unet": Case(
        "unet", "256x256x16", classes=3, batch_size=8, warmup_steps=1, steps=3, task="segment"
    ),
    "resnet18-3d": Case(
        "resnet18", "64x64x64x4", classes=10, batch_size=8, warmup_steps=1, steps=2
    ),
}
IMPORTED = {
    f"{case.model}.onnx": case
    for case in (
        *map(exported, ("resnet50", "resnext50_32x4d", "densenet121", "convnext_tiny")),
        exported("mobilenet_v3_small", batch_size=32),
        exported("efficientnet_b0"),
        exported("deeplabv3_resnet50", batch_size=4, classes=21),
        exported("r3d_18", "16x112x112x3", batch_size=4, classes=400),
        exported("unet", "128x128x3", batch_size=8, classes=5),
        exported("signal", "208x3", batch_size=1024, classes=5),
    )
}


@dataclass
class Contender:
    name: str
    command: list[str]
    rates: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


def onnx_file(case: Case, folder: Path) -> Path:
    from benchmarks.peer.exported import Network, export

    folder.mkdir(parents=True, exist_ok=True)
    extents = tuple(map(int, case.shape.split("x")[:-1]))
    return export(Network(case.model, extents), "torchscript", folder, case.classes)


def compare(name: str, options: argparse.Namespace, rendezvous: Path) -> None:
    case = (CASES | IMPORTED)[name]
    work = flags(device="cpu", **{key: x for key, x in vars(case).items() if key != "exported"})
    if options.steps:
        work += flags(steps=options.steps, warmup_steps=1)
    rondo = [str(options.rondo), "bench", "step", "--json", *work]
    peer = [sys.executable, "-m", "benchmarks.peer.step", *work]
    if options.bf16:
        rondo += flags(precision="bf16")
        peer.append("--bf16")
    second = Contender("rondo, 1 rank of 2 threads", [*mpirun(1, 2), *rondo, "--threads=2"])
    if case.exported:
        second = Contender("rondo, built in", [*mpirun(2), *rondo, "--threads=1"])
        rondo += flags(model=onnx_file(case, options.files))
        peer.append("--exported")
    peer = [*mpirun(2), *peer, *flags(threads=1, rendezvous=rendezvous)]
    contenders = [
        ranks := Contender("rondo, 2 ranks", [*mpirun(2), *rondo, "--threads=1"]),
        nchw := Contender("PyTorch DDP, NCHW", peer),
        *([second] if not case.exported or case.model == "resnet50" else []),
        nhwc := Contender("PyTorch DDP, channels_last", [*peer, "--channels-last"]),
    ]
    for _ in range(options.rounds):
        for contender in contenders:
            rendezvous.unlink(missing_ok=True)
            result = run_json(contender.command)
            contender.rates.append(result["images_per_second"])
            contender.peak_bytes = max(contender.peak_bytes, result["peak_memory_bytes"])

    best = max(nchw, nhwc, key=lambda contender: contender.rate)
    print(f"\n{case.model}, {case.shape}, batch {case.batch_size}, PyTorch {result['version']}")
    print(f"  {'':28}{'images/s':>9}{'range':>18}{'ratio':>8}{'peak MiB a rank':>17}")
    for contender in contenders:
        spread = f"{min(contender.rates):.2f}-{max(contender.rates):.2f}"
        print(
            f"  {contender.name:28}{contender.rate:9.2f}{spread:>18}"
            f"{contender.rate / best.rate:8.2f}{contender.peak_bytes / 2**20:17.0f}"
        )
    print(
        f"  rondo has {ranks.rate / best.rate:.2f}x PyTorch's speed in "
        f"{ranks.peak_bytes / best.peak_bytes:.0%} of its memory",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(CASES | IMPORTED)}")
    parser.add_argument("--imported", action="store_true", help="run all of the ONNX files")
    parser.add_argument("--files", type=Path, default=Path("build/onnx"), help="kept between runs")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender takes")
    parser.add_argument("--steps", type=int, help="time this many steps, after only one warm-up")
    parser.add_argument("--bf16", action="store_true", help="both use mixed precision")
    add_rondo_option(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - {*CASES, *IMPORTED}:
        parser.error(f"no case for {', '.join(unknown)}; see --help")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models or (IMPORTED if options.imported else CASES):
            compare(name, options, Path(scratch, "rendezvous"))


if __name__ == "__main__":
    main()
