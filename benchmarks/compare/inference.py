"""Times batched inference on the CPU beside ONNX Runtime, on the same cores, taking turns.

ONNX Runtime runs the graph of `rondo export` with all its optimisations, and is handed float32
NCHW images. rondo's times also include converting its uint8 images. Each figure is the median over
the rounds of a turn's median, and the ratio is the median of the rounds' own.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.common.launch import add_rondo_option, flags, run_json
from benchmarks.common.untrained import SIDES_AND_CLASSES, write_weights

BATCHES = {"resnet20": (1, 8, 32), "resnet18": (1, 2, 4), "resnet50": (1, 2, 4)}
SECONDS = {"resnet20": 1.5, "resnet18": 2, "resnet50": 5}  # of a turn
FEWEST_RUNS = 3


def time_rondo(rondo: Path, weights: Path, largest: int, seconds: float) -> dict[int, float]:
    """Images a second by batch size, on all the cores that this process may use."""
    bench = flags(weights=weights, device="cpu", threads=len(os.sched_getaffinity(0)), json=True)
    bench += flags(batch_size=largest, seconds=seconds)
    points = run_json([rondo, "bench", "infer", *bench])["points"]
    if points[-1]["batch"] < largest:
        raise SystemExit(f"rondo had no time for batches of {largest}; raise --length")
    return {point["batch"]: point["images_per_second"] for point in points}


def time_peer(session: onnxruntime.InferenceSession, batch: int, seconds: float) -> float:
    shape = (batch, *session.get_inputs()[0].shape[1:])
    inputs = {"images": np.random.default_rng(0).random(shape, np.float32)}
    session.run(None, inputs)
    times: list[float] = []
    while sum(times) < seconds or len(times) < FEWEST_RUNS:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return batch / statistics.median(times)


def compare(options: argparse.Namespace, model: str, weights: Path, threads: int) -> None:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        weights.with_suffix(".onnx"), settings, providers=["CPUExecutionProvider"]
    )
    batches, seconds = BATCHES[model], options.length * SECONDS[model]
    ours, theirs = [], []
    for _ in range(options.rounds):
        ours.append(time_rondo(options.rondo, weights, max(batches), seconds))
        theirs.append({batch: time_peer(session, batch, seconds / 6) for batch in batches})
    for batch in batches:
        rondo, peer = (statistics.median(turn[batch] for turn in each) for each in (ours, theirs))
        ratio = statistics.median(a[batch] / b[batch] for a, b in zip(ours, theirs, strict=True))
        print(f"{model:9}{threads:8}{batch:6}{rondo:10.1f}{peer:14.1f}{ratio:7.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=SIDES_AND_CLASSES, default=["resnet20", "resnet18"]
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--length", type=float, default=1, help="scales the time of each turn")
    parser.add_argument("--rounds", type=int, default=3)
    add_rondo_option(parser)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    print(f"images a second, beside ONNX Runtime {onnxruntime.__version__}")
    print(f"{'model':9}{'threads':>8}{'batch':>6}{'rondo':>10}{'ONNX Runtime':>14}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            weights = write_weights(options.rondo, model, Path(folder))
            export = flags(weights=weights, out=weights.with_suffix(".onnx"), json=True)
            run_json([options.rondo, "export", *export])
            for threads in options.threads:
                os.sched_setaffinity(0, cores[:threads])
                compare(options, model, weights, threads)


if __name__ == "__main__":
    main()
