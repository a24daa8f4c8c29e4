"""Starting `rondo serve` on loopback, loading it, and reading its metrics."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.common.launch import flags, run_json

CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Server:
    rondo: Path
    pid: int  # of mpirun, if there are several workers
    port: int
    max_batches: list[int]  # each worker's

    def load(self, **options: object) -> dict[str, Any]:
        """One rate of `rondo bench infer --url`."""
        bench = flags(url=f"127.0.0.1:{self.port}", json=True, **options)
        point: dict[str, Any] = run_json([self.rondo, "bench", "infer", *bench])["points"][0]
        return point

    def metric(self, name: str) -> list[float]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 10)) as link:
            link.request("GET", "/metrics")
            text = link.getresponse().read().decode()
        values = re.findall(rf"^rondo_{name}{{.*}} (\S+)$", text, re.MULTILINE)
        return [float(value) for value in values]

    def worker_metric(self, name: str) -> list[float]:
        values = self.metric(f"worker_{name}")
        if len(values) != len(self.max_batches):
            raise SystemExit(f"the server's metrics lack rondo_worker_{name}")
        return values


def on_own_cores(command: Sequence[object], workers: int) -> list[object]:
    if workers > len(CORES):
        raise SystemExit(f"{workers} workers need {workers} cores")
    words: list[object] = ["mpirun", "--bind-to", "none"]
    words += ["--allow-run-as-root"] * (os.geteuid() == 0)
    for core in CORES[:workers]:
        words += ["-np", 1, "taskset", "-c", core, *command, ":"]
    return words[:-1]


@contextlib.contextmanager
def serve(rondo: Path, weights: Path, workers: int = 1, **options: object) -> Iterator[Server]:
    """Workers of one thread. Several are each bound to a core, and one alone runs anywhere."""
    command: list[object] = [rondo, "serve"]
    command += flags(weights=weights, device="cpu", threads=1, port=0, json=True, **options)
    words = [str(word) for word in (on_own_cores(command, workers) if workers > 1 else command)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as job,
    ):
        try:
            if job.stdout and (line := job.stdout.readline()):
                ready = json.loads(line)
                batches = [worker["max_batch"] for worker in ready["workers"]]
                yield Server(rondo, job.pid, ready["port"], batches)
        finally:
            job.send_signal(signal.SIGUSR1)
            job.communicate()
            if job.returncode != 0:
                log.seek(0)
                raise SystemExit(f"the server ended with status {job.returncode}:\n{log.read()}")


def worker_capacity(rondo: Path, weights: Path) -> float:
    """The most images a second that one thread computes."""
    bench = flags(weights=weights, device="cpu", threads=1, seconds=2, json=True)
    points = run_json([rondo, "bench", "infer", *bench])["points"]
    return float(max(point["images_per_second"] for point in points))


def p95(point: dict[str, Any]) -> float:
    """In milliseconds; infinite unless every request was answered."""
    complete = point["answered"] == point["requests"]
    return 1000 * float(point["p95_seconds"]) if complete else float("inf")
