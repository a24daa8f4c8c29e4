"""Starting rondo and its peers from the comparison scripts."""

import argparse
import contextlib
import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


def add_rondo_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rondo", type=Path, default=ROOT / "build/rondo", help="the program")


def mpirun(ranks: int, threads: int = 1) -> list[str]:
    """Binds each rank to `threads` cores of its own, if there are enough."""
    command = ["mpirun", "-np", str(ranks)]
    if os.geteuid() == 0:
        command.append("--allow-run-as-root")
    if ranks * threads > len(os.sched_getaffinity(0)):
        return [*command, "--oversubscribe", "--bind-to", "none"]
    return [*command, "--map-by", f"slot:PE={threads}", "--bind-to", "core"]


@contextlib.contextmanager
def busy_loop(core: int) -> Iterator[None]:
    with subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]) as loop:
        try:
            yield
        finally:
            loop.kill()


def flags(**options: object) -> list[str]:
    """flags(batch_size=8) is ["--batch-size=8"], and flags(sync_bn=True) is ["--sync-bn"]."""
    return [
        f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
        for name, value in options.items()
    ]


def step_records(run: Path) -> list[dict[str, Any]]:
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == "step"]


def run_json(command: Sequence[object]) -> dict[str, Any]:
    """The JSON object on the last line of a command's output. A failure ends the script."""
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{shlex.join(words)} failed:\n{done.stdout}{done.stderr}")
    result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return result
