"""Measures --balance on two ranks with a core each: with a busy loop on one core, and without.

resnet20 trains on 32x32 images, with 24 micro-batches a step. Runs with and without the flag take
turns. Figures leave out the first steps, in which the ranks are timed and the shares move.
"""

import argparse
import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from benchmarks.common.launch import add_rondo_option, busy_loop, flags, run_json, step_records

MICRO_BATCHES, SETTLING_STEPS = 24, 14


@dataclass(frozen=True)
class Run:
    images_per_second: float
    compute_seconds: list[float]  # each rank's mean

    @property
    def gap(self) -> float:
        return max(self.compute_seconds) - min(self.compute_seconds)


def train(options: argparse.Namespace, data: Path, balance: bool) -> Run:
    with tempfile.TemporaryDirectory() as out:
        rondo = [options.rondo, "train", *["--balance"] * balance]
        rondo += flags(json=True, device="cpu", threads=1, model="resnet20", data=data, out=out)
        rondo += flags(steps=SETTLING_STEPS + options.steps, log_every=1, lr=0.01)
        rondo += flags(batch_size=MICRO_BATCHES * options.micro, micro_batch=options.micro)
        first, second = (["-np", 1, "taskset", "-c", core, *rondo] for core in options.cores)
        launcher = ["mpirun", "--bind-to", "none", *["--allow-run-as-root"] * (os.geteuid() == 0)]
        run_json([*launcher, *first, ":", *second])
        records = step_records(Path(out))[SETTLING_STEPS:]
    return Run(
        statistics.harmonic_mean(record["images_per_second"] for record in records),
        [statistics.mean(each["compute_seconds"][rank] for each in records) for rank in (0, 1)],
    )


def compare(options: argparse.Namespace, data: Path) -> list[tuple[Run, Run]]:
    pairs = []
    for index in range(options.rounds):
        order = (False, True) if index % 2 == 0 else (True, False)
        runs = {balance: train(options, data, balance) for balance in order}
        for balance, run in sorted(runs.items()):
            times = " and ".join(f"{1000 * seconds:.0f}" for seconds in run.compute_seconds)
            name = "--balance" if balance else "even"
            print(
                f"  {name:10}{run.images_per_second:7.0f} images/s, computing for {times} ms",
                flush=True,
            )
        pairs.append((runs[False], runs[True]))
    ratio = statistics.median(on.images_per_second / off.images_per_second for off, on in pairs)
    print(f"  median throughput with --balance: {ratio:.3f}x", flush=True)
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("busy", "equal"), help="one of the two cases")
    parser.add_argument("--cores", type=int, nargs=2, default=sorted(os.sched_getaffinity(0))[:2])
    parser.add_argument("--micro", type=int, default=8, help="samples in a micro-batch")
    parser.add_argument("--steps", type=int, default=40, help="timed steps of each run")
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs")
    add_rondo_option(parser)
    options = parser.parse_args()
    samples = (SETTLING_STEPS + options.steps) * MICRO_BATCHES * options.micro
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.h5"
        with h5py.File(data, "w") as file:
            file["images"] = np.random.default_rng(0).integers(0, 256, (samples, 32, 32, 3), "u1")
            file["labels"] = np.arange(samples) % 10
        if options.only != "equal":
            print("rank 1 shares its core with a busy loop")
            with busy_loop(options.cores[1]):
                pairs = compare(options, data)
            cut = statistics.median(1 - on.gap / off.gap for off, on in pairs)
            print(f"  median cut in the gap between mean compute times: {100 * cut:.1f}%")
        if options.only != "busy":
            print("equal ranks")
            compare(options, data)


if __name__ == "__main__":
    main()
