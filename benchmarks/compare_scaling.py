#!/usr/bin/env python3
"""Weak scaling from one to two ranks of one core: rondo beside PyTorch DDP.

Efficiency is a two-rank job's speed over that of two independent one-rank jobs that run at once,
so it leaves out what the cores cost each other in caches and memory. Each round gives one
efficiency for each framework, and the median is reported.
"""

import argparse
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare_speed import CASES
from launch import ROOT, add_rondo_option, flags, mpirun, run_json


def rate(command: list[str]) -> float:
    return float(run_json(command)["images_per_second"])


def independent_rate(command: list[str]) -> float:
    cores = sorted(os.sched_getaffinity(0))[:2]
    with ThreadPoolExecutor() as pool:
        return sum(pool.map(rate, (["taskset", "-c", str(core), *command] for core in cores)))


def compare(model: str, options: argparse.Namespace, rendezvous: Path) -> None:
    case = CASES[model]
    work = flags(model=model, device="cpu", threads=1, **vars(case))
    peer = [sys.executable, str(ROOT / "benchmarks/torch_step.py"), "--channels-last"]
    commands = {
        "rondo": [str(options.rondo), "bench", "step", "--json", *work],
        "PyTorch DDP": [*peer, *work, *flags(rendezvous=rendezvous, steps=case.steps // 2)],
    }
    efficiencies: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            rendezvous.unlink(missing_ok=True)
            apart = independent_rate([*command, *flags(batch_size=case.batch_size // 2)])
            efficiencies[name].append(rate([*mpirun(2), *command]) / apart)
    print(f"{model}, {case.shape}, {case.batch_size // 2} samples a rank")
    for name, values in efficiencies.items():
        rounds = " ".join(f"{value:.1%}" for value in sorted(values))
        print(f"  {name:12}{statistics.median(values):7.1%}   of {rounds}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet20", "resnet18"])
    parser.add_argument("--rounds", type=int, default=5)
    add_rondo_option(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"no case for {', '.join(unknown)}; choose from {', '.join(CASES)}")
    with tempfile.TemporaryDirectory() as scratch:
        for model in options.models:
            compare(model, options, Path(scratch, "rendezvous"))


if __name__ == "__main__":
    main()
