"""Measures what --reproducible adds to a step, with micro-batches of 32. Runs take turns."""

import argparse
import statistics

from benchmarks.common.launch import add_rondo_option, flags, mpirun, run_json

MICRO_BATCH = 32
CASES = {"resnet20": ("32x32x3", 10, 40), "resnet50": ("224x224x3", 1000, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CASES)
    parser.add_argument("--ranks", type=int, default=2, help="each takes one micro-batch a step")
    parser.add_argument("--rounds", type=int, default=5, help="pairs of runs")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    add_rondo_option(parser)
    options = parser.parse_args()
    shape, classes, steps = CASES[options.model]
    command = [*mpirun(options.ranks), options.rondo, "bench", "step", "--json"]
    command += flags(model=options.model, shape=shape, classes=classes, device=options.device)
    command += flags(batch_size=options.ranks * MICRO_BATCH, micro_batch=MICRO_BATCH)
    command += flags(steps=steps, warmup_steps=1 if options.device == "cpu" else 5)
    costs = []
    for index in range(options.rounds):
        order = (False, True) if index % 2 == 0 else (True, False)
        runs = {on: run_json(command + ["--reproducible"] * on) for on in order}
        plain, exact = runs[False]["seconds_per_step"], runs[True]["seconds_per_step"]
        costs.append(100 * (exact / plain - 1))
        print(f"{1000 * plain:.1f} ms a step, {1000 * exact:.1f} with --reproducible", flush=True)
    print(f"median cost {statistics.median(costs):.1f}%, from {min(costs):.1f} to {max(costs):.1f}")


if __name__ == "__main__":
    main()
