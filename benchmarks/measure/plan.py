"""Holds `rondo plan` against a real run of resnet18 on two ranks, which it has not seen.

Each round sweeps one and two ranks, weakly and strongly, forecasts two ranks at a larger batch than
any of those, and then runs that. Alone, this uses shared memory; through
`benchmarks/on-two-hosts`, a slowed link.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json
from benchmarks.common.slow_link import RESNET18, both_hosts, slow_down, sweep


def error_of_one_round(options: argparse.Namespace, folder: Path) -> float:
    timing = flags(steps=options.steps, warmup_steps=1, json=True)
    sweep(
        options.rondo,
        steps=options.steps,
        repeats=options.repeats,
        batch_size=options.swept,
        out=folder,
    )
    job = flags(images=1, epochs=1, ranks=2, batch_size=options.forecast, json=True)
    plan = run_json([options.rondo, "plan", "--from", folder, *job])
    if plan["basis"] != "forecast":
        raise SystemExit("--forecast must differ from --swept and from twice that")
    launcher = ["mpirun", *both_hosts()] if both_hosts() else mpirun(2)
    work = [*RESNET18, *timing, *flags(batch_size=options.forecast)]
    command = [*launcher, options.rondo, "bench", "step", *work]
    runs = [run_json(command) for _ in range(options.repeats)]
    real = sorted(runs, key=lambda run: run["images_per_second"])[len(runs) // 2]
    error: float = plan["images_per_second"] / real["images_per_second"] - 1
    for name, result in (("forecast", plan), ("real", real)):
        print(
            f"{name} {result['images_per_second']:.2f} images/s with "
            f"{1e3 * result['split']['communication']:.0f} ms exposed",
            end="; ",
        )
    print(f"off by {error:+.1%}", flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swept", type=int, default=8, help="the sweep's batch on one rank")
    parser.add_argument("--forecast", type=int, default=32, help="the real run's global batch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3, help="of each point and the real run")
    parser.add_argument("--steps", type=int, default=3)
    add_rondo_option(parser)
    options = parser.parse_args()
    if both_hosts():
        slow_down(options.rondo, options.forecast)
    with tempfile.TemporaryDirectory() as scratch:
        errors = [error_of_one_round(options, Path(scratch, str(i))) for i in range(options.rounds)]
    print(f"the median error is {statistics.median(errors):+.1%}")


if __name__ == "__main__":
    main()
