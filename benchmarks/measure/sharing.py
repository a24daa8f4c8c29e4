"""Measures how two workers, with a core each, share their load.

gap: once the server has started, a busy loop takes half of the second worker's core. A worker's
load is the time that its queued and running work needs, averaged over the run. The gap between the
two loads is set against round-robin's, at a rate that round-robin can just bear and at one that it
cannot.

priority: the p95 of a few high-priority requests, alone and among low-priority ones at twice the
server's capacity. The two take turns.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, busy_loop
from benchmarks.common.serving import CORES, Server, p95, serve, worker_capacity
from benchmarks.common.untrained import SIDES_AND_CLASSES, write_weights

GAP_SHARES = (0.6, 0.8)  # of a worker and a half; round-robin overloads the half at 0.67
HIGH_SHARE, LOW_SHARE = 0.1, 2  # of all the workers' capacity
SETTLING_SECONDS = 1.5
COUNTERS = ("load_integral_total", "busy_seconds_total", "images_total")


def load_gap(name: str, server: Server, rate: float, seconds: float) -> float:
    server.load(rate=rate, seconds=SETTLING_SECONDS, seed=1)
    before, start = [server.worker_metric(each) for each in COUNTERS], time.monotonic()
    tail = p95(server.load(rate=rate, seconds=seconds))
    passed = time.monotonic() - start
    load, busy, images = (
        [(new - old) / passed for old, new in zip(olds, server.worker_metric(each), strict=True)]
        for olds, each in zip(before, COUNTERS, strict=True)
    )
    print(
        f"  {name:12} load {1000 * load[0]:7.1f} and {1000 * load[1]:7.1f} ms, "
        f"busy {busy[0]:4.0%} and {busy[1]:4.0%}, "
        f"{images[0]:.1f} and {images[1]:.1f} images/s, p95 {tail:.1f} ms",
        flush=True,
    )
    return abs(load[0] - load[1])


def measure_gap(options: argparse.Namespace, weights: Path, capacity: float) -> None:
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(serve(options.rondo, weights, 2, dispatch=name))
            for name in ("round-robin", "finish-time")
        }
        stack.enter_context(busy_loop(CORES[1]))
        for share in GAP_SHARES:
            rate = share * 1.5 * capacity
            print(f"one worker at half speed, {rate:.0f} requests/s ({share:.0%} of capacity)")
            old, new = (load_gap(*each, rate, options.seconds) for each in servers.items())
            print(f"  the gap in load is {1 - new / old:.1%} smaller")


def measure_priority(options: argparse.Namespace, weights: Path, capacity: float) -> None:
    high, low = (share * options.workers * capacity for share in (HIGH_SHARE, LOW_SHARE))
    print(f"{high:.0f} requests/s of high priority, alone and among {low:.0f} of low priority")
    ratios = []
    with serve(options.rondo, weights, options.workers) as server, ThreadPoolExecutor() as pool:
        for turn in range(options.rounds):
            urgent = {"rate": high, "seconds": options.seconds, "priority": 1, "seed": turn}
            alone = p95(server.load(**urgent))
            seconds = options.seconds + 2 * SETTLING_SECONDS
            flood = pool.submit(
                server.load, rate=low, seconds=seconds, priority=3, request_timeout=1, seed=100
            )
            time.sleep(SETTLING_SECONDS)
            loaded, rest = p95(server.load(**urgent)), flood.result()
            ratios.append(loaded / alone)
            print(
                f"  p95 {alone:.1f} ms alone and {loaded:.1f} ms under overload; low priority got "
                f"{rest['answers_per_second']:.0f} answers/s and {rest['unavailable']} refusals",
                flush=True,
            )
    print(f"  median p95 under overload: {statistics.median(ratios):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("gap", "priority"), help="one of the two cases")
    parser.add_argument("--model", choices=SIDES_AND_CLASSES, default="resnet18")
    parser.add_argument("--seconds", type=float, default=8, help="of each run")
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs, for priority")
    parser.add_argument("--workers", type=int, default=2, help="for priority")
    add_rondo_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        weights = write_weights(options.rondo, options.model, Path(folder))
        capacity = worker_capacity(options.rondo, weights)
        print(f"{options.model}: a worker computes {capacity:.0f} images/s")
        if options.only != "priority":
            measure_gap(options, weights, capacity)
        if options.only != "gap":
            measure_priority(options, weights, capacity)


if __name__ == "__main__":
    main()
