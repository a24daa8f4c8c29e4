#!/usr/bin/env python3
"""Holds `rondo plan` against a real run of resnet18 on two ranks, which it has not seen.

Each round sweeps one and two ranks at one batch size, forecasts two ranks at another, and then
runs that. Alone, this uses shared memory; through `benchmarks/on-two-hosts`, a slowed link.
"""

import argparse
import shlex
import statistics
import tempfile
from pathlib import Path

from launch import add_rondo_option, flags, mpirun, run_json
from slow_link import RESNET18, both_hosts, slow_down


def error_of_one_round(options: argparse.Namespace, sweep: Path) -> float:
    timing = flags(steps=options.steps, warmup_steps=1, json=True)
    hosts = flags(launcher_args=shlex.join(both_hosts())) if both_hosts() else []
    points = flags(ranks="1,2", mode="strong", repeats=1, batch_size=options.swept, out=sweep)
    run_json([options.rondo, "scale", *RESNET18, *timing, *points, *hosts])
    job = flags(images=1, epochs=1, ranks=2, batch_size=options.forecast, json=True)
    plan = run_json([options.rondo, "plan", "--from", sweep, *job])
    if plan["basis"] != "forecast":
        raise SystemExit("--forecast must differ from --swept")
    launcher = ["mpirun", *both_hosts()] if both_hosts() else mpirun(2)
    work = [*RESNET18, *timing, *flags(batch_size=options.forecast)]
    real = run_json([*launcher, options.rondo, "bench", "step", *work])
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
    parser.add_argument("--swept", type=int, default=16, help="the sweep's global batch")
    parser.add_argument("--forecast", type=int, default=32, help="the real run's global batch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=4)
    add_rondo_option(parser)
    options = parser.parse_args()
    if both_hosts():
        slow_down(options.rondo, options.forecast)
    with tempfile.TemporaryDirectory() as scratch:
        errors = [error_of_one_round(options, Path(scratch, str(i))) for i in range(options.rounds)]
    print(f"the median error is {statistics.median(errors):+.1%}")


if __name__ == "__main__":
    main()
