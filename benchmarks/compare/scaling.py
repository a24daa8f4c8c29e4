"""Weak scaling from one to two ranks of one core: rondo beside PyTorch DDP.

Efficiency is a two-rank job's speed over that of two independent one-rank jobs that run at once,
so it leaves out what the cores cost each other in caches and memory. Where the cores' speeds
differ, those jobs have two speeds: their images over the time until both have finished, and the sum
of their rates, which no job in lockstep can reach. Efficiency is given against each.

A shared host changes a core's speed from second to second, so the rounds are many and short, and
their median is reported with its 95% interval. For rondo, so are the step's shares of communication
and of waiting for a slower core.
"""

import argparse
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json
from benchmarks.common.spread import describe_shares
from benchmarks.compare.speed import CASES

STEPS = {"resnet20": 10, "resnet18": 2, "resnet50": 1}
RONDO_TURNS = 4  # for each of PyTorch's, which takes longer than that


def rate(command: list[str]) -> float:
    return float(run_json(command)["images_per_second"])


def independent_rates(command: list[str]) -> dict[str, float]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    with ThreadPoolExecutor() as pool:
        rates = list(pool.map(rate, (["taskset", "-c", str(core), *command] for core in cores)))
    return {"time to finish": len(rates) * min(rates), "summed rates": sum(rates)}


def compare(model: str, options: argparse.Namespace, rendezvous: Path) -> None:
    case = CASES[model]
    work = flags(model=model, shape=case.shape, classes=case.classes, device="cpu", threads=1)
    work += flags(batch_size=case.batch_size, steps=STEPS[model], warmup_steps=1)
    peer = [sys.executable, "-m", "benchmarks.peer.step", "--channels-last", *work]
    commands = {
        "rondo": [str(options.rondo), "bench", "step", "--json", *work],
        "PyTorch DDP": [*peer, *flags(rendezvous=rendezvous)],
    }
    efficiencies: dict[tuple[str, str], list[float]] = {}
    losses: dict[str, list[float]] = {"communication": [], "waiting": []}
    for _ in range(options.rounds):
        for name in (*["rondo"] * RONDO_TURNS, "PyTorch DDP"):
            rendezvous.unlink(missing_ok=True)
            apart = independent_rates([*commands[name], *flags(batch_size=case.batch_size // 2)])
            together = run_json([*mpirun(2), *commands[name]])
            for baseline, speed in apart.items():
                efficiency = together["images_per_second"] / speed
                efficiencies.setdefault((name, baseline), []).append(efficiency)
            for part in losses if name == "rondo" else ():
                losses[part].append(together["split"][part] / together["seconds_per_step"])
    print(f"{model}, {case.shape}, {case.batch_size // 2} samples a rank")
    for (name, baseline), values in efficiencies.items():
        print(f"  {name:12} by {baseline:15} {describe_shares(values)}")
    for part, shares in losses.items():
        print(f"  rondo's {part}: {statistics.median(shares):.1%} of a step", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet20", "resnet18"])
    parser.add_argument("--rounds", type=int, default=12)
    add_rondo_option(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - set(STEPS):
        parser.error(f"no case for {', '.join(unknown)}; choose from {', '.join(STEPS)}")
    with tempfile.TemporaryDirectory() as scratch:
        for model in options.models:
            compare(model, options, Path(scratch, "rendezvous"))


if __name__ == "__main__":
    main()
