"""How much of the all-reduce backward hides, on a slowed link between two hosts.

Run it as `benchmarks/on-two-hosts python -m benchmarks.measure.overlap`. resnet18 takes one
micro-batch a rank. Runs with and without overlap take turns, and each pair is compared.
--own-loop measures rondo_network instead of the trainer; build the target own_loop_bench first.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, run_json
from benchmarks.common.slow_link import NO_OVERLAP, bench_step, both_hosts, slow_down, sweep
from benchmarks.common.spread import describe_shares

PARTS = ("compute", "communication", "waiting", "input", "optimizer")


def measure_own_loop(rondo: Path, batch_size: int, count: int) -> None:
    program = rondo.with_name("own_loop_bench")
    rounds = run_json(["mpirun", *both_hosts(), program, batch_size // 2, count])["rounds"]
    for part, name in enumerate(("the split", "the times of backward")):
        medians = [1e3 * statistics.median(each[way][part] for each in rounds) for way in (0, 1)]
        hidden = [(bare[part] - other[part]) / bare[0] for bare, other in rounds]
        print(f"hidden, by {name}: {describe_shares(hidden)};", end=" ")
        print(f"{medians[0]:.0f} ms without overlap, {medians[1]:.0f} ms with it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=32, help="over both ranks")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--out", type=Path, help="a new folder for a sweep on the same link")
    parser.add_argument("--own-loop", action="store_true")
    add_rondo_option(parser)
    options = parser.parse_args()
    slow_down(options.rondo, options.batch_size)
    if options.own_loop:
        measure_own_loop(options.rondo, options.batch_size, options.rounds)
        return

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
    pairs = list(zip(*splits.values(), strict=True))
    for part, name in (("communication", "the split"), ("step", "the steps' times")):
        hidden = [(bare[part] - other[part]) / bare["communication"] for bare, other in pairs]
        print(f"hidden, by {name}: {describe_shares(hidden)}", flush=True)
    if options.out:
        work = {"batch_size": options.batch_size // 2, "steps": options.steps}
        point = sweep(options.rondo, mode="weak", out=options.out, **work)["points"][-1]
        print(f"hidden, by the sweep in {options.out}/report.html: {point['hidden']:.1%}")


if __name__ == "__main__":
    main()
