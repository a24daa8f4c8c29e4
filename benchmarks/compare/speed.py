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


CASES = {
    "resnet20": Case("resnet20", "28x28x1", classes=10, batch_size=128, warmup_steps=5, steps=40),
    "resnet18": Case("resnet18", "224x224x3", classes=1000, batch_size=32, warmup_steps=2, steps=4),
    "resnet50": Case("resnet50", "224x224x3", classes=1000, batch_size=32, warmup_steps=2, steps=3),
    "unet": Case("unet", "256x256x16", classes=3, batch_size=8, warmup_steps=1, steps=3, task="segment"),
    "resnet18-3d": Case("resnet18", "64x64x64x4", classes=10, batch_size=8, warmup_steps=1, steps=2),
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


def compare(name: str, options: argparse.Namespace, rendezvous: Path) -> None:
    case = CASES[name]
    work = flags(device="cpu", **vars(case))
    if options.steps:
        work += flags(steps=options.steps, warmup_steps=1)
    rondo = [str(options.rondo), "bench", "step", "--json", *work]
    peer = [sys.executable, "-m", "benchmarks.peer.step", *work]
    peer = [*mpirun(2), *peer, *flags(threads=1, rendezvous=rendezvous)]
    contenders = [
        ranks := Contender("rondo, 2 ranks", [*mpirun(2), *rondo, "--threads=1"]),
        nchw := Contender("PyTorch DDP, NCHW", peer),
        threads := Contender("rondo, 1 rank of 2 threads", [*mpirun(1, 2), *rondo, "--threads=2"]),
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
    for contender in (ranks, threads, nchw, nhwc):
        spread = f"{min(contender.rates):.2f}-{max(contender.rates):.2f}"
        print(
            f"  {contender.name:28}{contender.rate:9.2f}{spread:>18}"
            f"{contender.rate / best.rate:8.2f}{contender.peak_bytes / 2**20:17.0f}"
        )
    print(
        f"  rondo has {ranks.rate / best.rate:.2f}x PyTorch's speed in "
        f"{ranks.peak_bytes / best.peak_bytes:.0%} of its memory; "
        f"2 threads reach {threads.rate / ranks.rate:.0%} of 2 ranks",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender takes")
    parser.add_argument("--steps", type=int, help="time this many steps, after only one warm-up")
    add_rondo_option(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"no case for {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models or CASES:
            compare(name, options, Path(scratch, "rendezvous"))


if __name__ == "__main__":
    main()
