"""What 'rondo launch' and --elastic add to a step when nothing fails. Needs Open MPI 5.

Short runs on two ranks take turns, in a rotating order, and each gives its median step. A step
varies by more than these features cost, so the smallest network shows that cost best, in
microseconds.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json, step_records
from benchmarks.common.spread import describe_shares, median_interval

WARMUP_STEPS = 5
CASES = {"resnet8": (8, 8, 600), "resnet20": (28, 128, 25)}  # side, batch, steps


def step_seconds(command: list[object], batch: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        run_json([*command, *flags(out=out)])
        records = step_records(Path(out))[WARMUP_STEPS:]
    return batch / statistics.median(float(each["images_per_second"]) for each in records)


def compare(options: argparse.Namespace, model: str, data: Path) -> None:
    side, batch, steps = CASES[model]
    with h5py.File(data, "w") as file:
        shape = (batch * steps, side, side, 1)
        file["images"] = np.random.default_rng(0).integers(0, 256, shape, "u1")
        file["labels"] = np.arange(batch * steps) % 10
    train = [options.rondo, "train", *flags(json=True, device="cpu", threads=1, model=model)]
    train += flags(data=data, batch_size=batch, steps=steps, log_every=1, lr=0.01)
    launcher = [*mpirun(2), "--mca", "pml", "ob1"]  # which fault tolerance needs
    commands: dict[str, list[object]] = {
        "plain": [*launcher, *train],
        "launch": [options.rondo, "launch", "--", *launcher, *train],
        "elastic": [*launcher, "--with-ft", "ulfm", *train, "--elastic"],
    }
    names = list(commands)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for index in range(options.rounds):
        for name in names[index % 3 :] + names[: index % 3]:
            seconds[name].append(step_seconds(commands[name], batch))
    print(f"{model}: a plain step takes {1e3 * statistics.median(seconds['plain']):.3f} ms")
    for name in names[1:]:
        pairs = list(zip(seconds[name], seconds["plain"], strict=True))
        added = [1e6 * (own - plain) for own, plain in pairs]
        low, high = median_interval(added)
        print(f"  {name} adds {statistics.median(added):.0f} us ({low:.0f} to {high:.0f}), or")
        print(f"    {describe_shares([own / plain - 1 for own, plain in pairs])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=30)
    add_rondo_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            compare(options, model, Path(folder) / "data.h5")


if __name__ == "__main__":
    main()
