"""Offers a server twice what its workers can compute, for five minutes. Fails unless every request
gets its answer or a 503, and the ranks' resident memory stays flat after the first fifth.

The server holds a buffer for each open connection, and an open-loop client opens hundreds more
whenever the host pauses. So the load comes twice. Through a fixed pool, as from a proxy, all memory
must stay flat. Through as many connections as the client likes, all but their buffers must.
"""

import argparse
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from benchmarks.common.launch import add_rondo_option
from benchmarks.common.serving import serve, worker_capacity
from benchmarks.common.untrained import SIDES_AND_CLASSES, write_weights

SAMPLES = 30
MOST_GROWTH = 0.02
QUEUE = 256
POOL = QUEUE + 48  # enough to keep the queue full, and to carry the refusals
BUFFER_MEBIBYTES = 1 / 16


def resident_mebibytes(pid: int) -> float:
    """Of a process and its children."""
    folder = Path(f"/proc/{pid}")
    own = int(re.findall(r"VmRSS:\s*(\d+) kB", (folder / "status").read_text())[0]) / 1024
    children = " ".join(each.read_text() for each in folder.glob("task/*/children")).split()
    return own + sum(resident_mebibytes(int(child)) for child in children)


def check_outcomes(point: dict[str, Any]) -> None:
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


def growth(mebibytes: list[float]) -> float:
    settled = mebibytes[SAMPLES // 5 :]
    return max(settled) / settled[0] - 1


def print_memory(name: str, mebibytes: list[float]) -> None:
    print(f"  {name}, MiB: " + " ".join(f"{each:.1f}" for each in mebibytes))
    print(f"    growth after the first fifth: {growth(mebibytes):.2%}", flush=True)


def overload(options: argparse.Namespace, weights: Path, pooled: bool) -> None:
    rate = 2 * options.workers * worker_capacity(options.rondo, weights)
    client = {"connections": POOL} if pooled else {}
    through = f"{POOL} connections" if pooled else "any number of connections"
    print(f"{options.model}: {rate:.0f} requests/s for {options.seconds:g} s, through {through}")
    resident: list[float] = []
    unbuffered: list[float] = []
    with (
        serve(options.rondo, weights, options.workers, max_queue=QUEUE) as server,
        ThreadPoolExecutor() as pool,
    ):
        load = pool.submit(server.load, rate=rate, seconds=options.seconds, **client)
        while len(resident) < SAMPLES and not wait([load], options.seconds / SAMPLES).done:
            (connections,) = server.metric("connections")
            resident.append(resident_mebibytes(server.pid))
            unbuffered.append(resident[-1] - BUFFER_MEBIBYTES * connections)
        check_outcomes(load.result())
    print_memory("resident", resident)
    print_memory("without the connections' buffers", unbuffered)
    if not growth(resident if pooled else unbuffered) <= MOST_GROWTH:
        raise SystemExit(f"memory grew by more than {MOST_GROWTH:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=SIDES_AND_CLASSES, default="resnet20")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--workers", type=int, default=2)
    add_rondo_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        weights = write_weights(options.rondo, options.model, Path(folder))
        for pooled in (True, False):
            overload(options, weights, pooled)


if __name__ == "__main__":
    main()
