#!/usr/bin/env python3
"""How much of the all-reduce backward hides, on a slowed link between two hosts.

Run it as `benchmarks/on-two-hosts benchmarks/measure_overlap.py`. resnet18 takes one micro-batch
a rank. Runs with and without overlap take turns, and the medians of their splits are compared.
"""

import argparse
import statistics

from launch import add_rondo_option
from slow_link import NO_OVERLAP, bench_step, slow_down

PARTS = ("compute", "communication", "waiting", "input", "optimizer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=32, help="over both ranks")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3)
    add_rondo_option(parser)
    options = parser.parse_args()
    slow_down(options.rondo, options.batch_size)

    ways = {"without overlap": NO_OVERLAP, "with overlap": []}
    splits: dict[str, list[dict[str, float]]] = {name: [] for name in ways}
    for _ in range(options.rounds):
        for name, more in ways.items():
            result = bench_step(options.rondo, options.batch_size, options.steps, more)
            splits[name].append({**result["split"], "step": result["seconds_per_step"]})

    columns = (*PARTS, "step")
    print(f"{'median, ms':16}" + "".join(f"{part:>15}" for part in columns))
    medians = [
        {part: statistics.median(run[part] for run in runs) for part in columns}
        for runs in splits.values()
    ]
    for name, median in zip(ways, medians, strict=True):
        print(f"{name:16}" + "".join(f"{1e3 * median[part]:15.1f}" for part in columns))
    bare, overlapped = medians
    by_split = 1 - overlapped["communication"] / bare["communication"]
    by_step = (bare["step"] - overlapped["step"]) / bare["communication"]
    print(f"overlap hides {by_split:.0%} by the split, and {by_step:.0%} by the steps' times")


if __name__ == "__main__":
    main()
