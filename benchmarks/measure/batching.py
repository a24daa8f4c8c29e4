"""Finds the highest Poisson rate at which one worker keeps a p95 latency, for three servers: with
its own settings, with batching off, and with a fixed large batch that waits up to a quarter of it.

The servers take turns, and get the same random arrivals in a turn. Each one's rate goes up after a
trial that kept the p95 and down after one that did not, by shrinking steps. Its result is the mean
of the later half of those rates, which no single disturbed trial decides.
"""

import argparse
import contextlib
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.launch import add_rondo_option
from benchmarks.common.serving import p95, serve, worker_capacity
from benchmarks.common.untrained import write_weights


@dataclass(frozen=True)
class Case:
    p95: float  # milliseconds: about ten times one image's
    large_batch: int
    seconds: float  # of a trial


CASES = {"resnet20": Case(10, 64, 1.5), "resnet18": Case(400, 16, 6)}
FIRST_SHARE, FIRST_STEP, SMALLEST_STEP = 0.7, 0.15, 0.03  # of the worker's capacity


def compare(options: argparse.Namespace, model: str, weights: Path) -> None:
    case, capacity = CASES[model], worker_capacity(options.rondo, weights)
    bound = case.p95 * options.p95_scale
    settings: dict[str, dict[str, float]] = {
        "own": {},
        "off": {"max_batch": 1},
        "fixed": {"max_batch": case.large_batch, "max_wait": bound / 4000},
    }
    rates = {name: [FIRST_SHARE * capacity] for name in settings}
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(serve(options.rondo, weights, 1, **each))
            for name, each in settings.items()
        }
        print(f"{model}: p95 of {bound:g} ms; a worker computes {capacity:.0f} images/s")
        print("".join(f"{f'{name}, batch {s.max_batches[0]}':>24}" for name, s in servers.items()))
        for trial in range(options.trials):
            step = capacity * max(SMALLEST_STEP, FIRST_STEP / (1 + trial))
            for name, server in servers.items():
                rate = rates[name][-1]
                tail = p95(
                    server.load(rate=rate, seconds=case.seconds * options.length, seed=trial)
                )
                rates[name].append(rate + step if tail <= bound else max(rate - step, step))
                print(f"{rate:12.1f}/s {tail:6.1f} ms", end="", flush=True)
            print()
    best = {name: statistics.mean(each[len(each) // 2 :]) for name, each in rates.items()}
    print("  highest rate: " + ", ".join(f"{name} {rate:.1f}/s" for name, rate in best.items()))
    print(f"  own / the better of the others: {best['own'] / max(best['off'], best['fixed']):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--trials", type=int, default=8, help="of each server")
    parser.add_argument("--length", type=float, default=1, help="scales the time of each trial")
    parser.add_argument("--p95-scale", type=float, default=1, help="scales each model's p95")
    add_rondo_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            compare(options, model, write_weights(options.rondo, model, Path(folder)))


if __name__ == "__main__":
    main()
