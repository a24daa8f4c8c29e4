"""Trains from pretrained weights and from scratch, and compares the final accuracies.

    python -m benchmarks.compare.fine_tuning --weights model.safetensors --model resnet18 \\
        --data TRAIN --val VAL

Each side runs at every learning rate, and is judged by its best. Flags that this script does not
know go to `rondo train`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, flags, run_json

IMAGENET = flags(mean="0.485,0.456,0.406", std="0.229,0.224,0.225")


def final_accuracy(rondo: Path, options: list[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        result = run_json([rondo, "train", *options, "--out", Path(scratch, "run"), "--json"])
    return float(result["eval"]["top1"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_rondo_option(parser)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--val", required=True)
    parser.add_argument("--rates", type=float, nargs="+", default=[0.01, 0.03])
    parser.add_argument("--seeds", type=int, default=3)
    args, passed_on = parser.parse_known_args()
    common = [*flags(val=args.val, epochs=5, batch_size=32, augment="flip"), *passed_on]

    best = {}
    for side, start in ("fine-tuned", [*flags(init=args.weights), *IMAGENET]), ("scratch", []):
        means = []
        for rate in args.rates:
            runs = [
                final_accuracy(args.rondo, [*start, *common, *flags(lr=rate, seed=seed)])
                for seed in range(args.seeds)
            ]
            means.append(statistics.mean(runs))
            each = ", ".join(f"{run:.1%}" for run in runs)
            print(f"{side}, lr {rate}: top-1 {means[-1]:.1%} ({each})", flush=True)
        best[side] = max(means)
    if not best["fine-tuned"] > best["scratch"]:
        raise SystemExit("fine-tuning did not beat training from scratch")


if __name__ == "__main__":
    main()
