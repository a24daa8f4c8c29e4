#!/usr/bin/env python3
"""Offers a server twice what its workers can compute, for five minutes. Fails unless every request
gets its answer or a 503, and the ranks' resident memory stays flat after the first fifth.
"""

import argparse
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from launch import add_rondo_option
from serving import serve, worker_capacity
from untrained import SIDES_AND_CLASSES, write_weights

SAMPLES = 30
MOST_GROWTH = 0.02


def resident_mebibytes(pid: int) -> float:
    """Of a process and its children."""
    folder = Path(f"/proc/{pid}")
    own = int(re.findall(r"VmRSS:\s*(\d+) kB", (folder / "status").read_text())[0]) / 1024
    children = " ".join(each.read_text() for each in folder.glob("task/*/children")).split()
    return own + sum(resident_mebibytes(int(child)) for child in children)


def overload(options: argparse.Namespace, weights: Path) -> None:
    rate = 2 * options.workers * worker_capacity(options.rondo, weights)
    print(f"{options.model}: {rate:.0f} requests/s for {options.seconds:g} s", flush=True)
    with serve(options.rondo, weights, options.workers) as server, ThreadPoolExecutor() as pool:
        load = pool.submit(server.load, rate=rate, seconds=options.seconds)
        memory: list[float] = []
        while len(memory) < SAMPLES and not wait([load], options.seconds / SAMPLES).done:
            memory.append(resident_mebibytes(server.pid))
        point = load.result()
    lost = point["requests"] - point["answered"] - point["unavailable"]
    print(
        f"  {point['requests']} requests: {point['answered']} answered "
        f"({point['answers_per_second']:.0f}/s), {point['unavailable']} with 503, {lost} otherwise"
    )
    if lost or not point["answered"] or not point["unavailable"]:
        raise SystemExit(f"expected both answers and 503s, and nothing else: {point}")
    print(
        f"  p95: {1000 * point['p95_seconds']:.0f} ms for an answer, "
        f"{1000 * point['unavailable_p95_seconds']:.1f} ms for a 503"
    )
    print("  resident MiB: " + " ".join(f"{each:.1f}" for each in memory))
    settled = memory[SAMPLES // 5 :]
    growth = max(settled) / settled[0] - 1
    print(f"  growth after the first fifth: {growth:.2%}")
    if not growth <= MOST_GROWTH:
        raise SystemExit(f"memory grew by more than {MOST_GROWTH:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=SIDES_AND_CLASSES, default="resnet20")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--workers", type=int, default=2)
    add_rondo_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        overload(options, write_weights(options.rondo, options.model, Path(folder)))


if __name__ == "__main__":
    main()
