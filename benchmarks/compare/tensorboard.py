"""Checks a run's event files with TensorBoard's own readers, across a stop and a lost checkpoint.

Needs the tensorboard package. Takes a few seconds on small data:

    python -m benchmarks.compare.tensorboard --data shards/train --val-split 0.1

Arguments other than --rondo go to `rondo train`.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import (
    EventAccumulator as PluginAccumulator,
)
from tensorboard.util.tensor_util import make_ndarray

from benchmarks.common.launch import add_rondo_option, flags, run_json

Curves = dict[str, list[tuple[int, float]]]


def logged(run: Path) -> Curves:
    """What the events should hold, from metrics.jsonl."""
    curves: Curves = {}
    for record in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        group = "eval" if record["event"] == "eval" else "train"
        values = {f"{group}/{key}": value for key, value in record.items()}
        values |= {f"split/{key}": value for key, value in record.get("split", {}).items()}
        for tag, value in values.items():
            if isinstance(value, float):
                curves.setdefault(tag, []).append((record["step"], value))
    return curves


def read_without_purging(run: Path) -> Curves:
    """Every scalar in the files, so that a step that is there twice shows twice."""
    reader = EventAccumulator(str(run), {"scalars": 0}, purge_orphaned_data=False).Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def read_on(reader: PluginAccumulator) -> Curves:
    """What a TensorBoard that has been watching the folder shows now."""
    reader.Reload()
    return {
        tag: [
            (event.step, float(make_ndarray(event.tensor_proto))) for event in reader.Tensors(tag)
        ]
        for tag in reader.Tags()["tensors"]
    }


def check(name: str, found: Curves, expected: Curves) -> None:
    if found.keys() != expected.keys():
        raise SystemExit(f"{name}: the tags are {sorted(found)}, not {sorted(expected)}")
    for tag, points in expected.items():
        same = len(found[tag]) == len(points) and all(
            step == found_step and math.isclose(value, found_value, rel_tol=1e-6)
            for (step, value), (found_step, found_value) in zip(points, found[tag], strict=True)
        )
        if not same:
            raise SystemExit(f"{name}: {tag} is {found[tag]}, not {points}")
    count = sum(map(len, expected.values()))
    print(f"{name}: {count} values of {len(expected)} tags equal those of metrics.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    add_rondo_option(parser)
    arguments, given = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        options = flags(model="resnet8", batch_size=16, steps=40, log_every=1, checkpoint_every=10)
        train = [arguments.rondo, "train", *options, *given, "--out", run, "--resume", "--json"]
        run_json([*train, "--stop-after=25"])
        watcher = PluginAccumulator(str(run))
        check("watching, at the stop", read_on(watcher), logged(run))

        (run / "checkpoints/step-00000025.h5").unlink()  # as if killed: 21 to 25 are taken again
        run_json(train)
        check("watching, after the resume", read_on(watcher), logged(run))
        check("afresh, after the resume", read_without_purging(run), logged(run))


if __name__ == "__main__":
    main()
