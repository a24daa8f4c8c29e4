"""The link between the two hosts of `on-two-hosts`, and resnet18's step across it."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.common.launch import flags, run_json

RESNET18 = flags(model="resnet18", shape="224x224x3", classes=1000, device="cpu", threads=1)
NO_OVERLAP = flags(bucket_bytes=1 << 30)  # one bucket, which starts after backward


def both_hosts() -> list[str]:
    """mpirun's arguments. Empty outside `on-two-hosts`."""
    return os.environ.get("BOTH_HOSTS", "").split()


def bench_step(rondo: Path, batch_size: int, steps: int, more: list[str]) -> dict[str, Any]:
    work = flags(batch_size=batch_size, steps=steps, warmup_steps=1, json=True)
    return run_json(["mpirun", *both_hosts(), rondo, "bench", "step", *RESNET18, *work, *more])


def sweep(rondo: Path, **options: object) -> dict[str, Any]:
    """Of one and two ranks, which are on both hosts if there are two."""
    hosts = flags(launcher_args=shlex.join(both_hosts())) if both_hosts() else []
    points = flags(ranks="1,2", warmup_steps=1, json=True, **options)
    return run_json([rondo, "scale", *RESNET18, *points, *hosts])


def limit_rate(bytes_per_second: float) -> None:
    tbf = f"root tbf rate {8 * bytes_per_second:.0f}bit burst 256kb latency 50ms".split()
    for tc, device in ((["tc"], "to-beta"), (["tc", "-n", "beta"], "to-alpha")):
        subprocess.run([*tc, "qdisc", "replace", "dev", device, *tbf], check=True)


def slow_down(rondo: Path, batch_size: int) -> None:
    """Until an all-reduce of the gradients takes about half as long as backward."""
    if not both_hosts():
        raise SystemExit("run this through benchmarks/on-two-hosts")
    profile = bench_step(rondo, batch_size, 2, ["--profile"])
    backward = sum(layer["backward_seconds"] for layer in profile["layers"])
    rate = sum(bucket["bytes"] for bucket in profile["buckets"]) / (backward / 2)
    limit_rate(rate)
    print(f"backward takes {1e3 * backward:.0f} ms; the link now carries {8e-6 * rate:.0f} Mbit/s")
