"""Loading photos, with resized-crop and flip: rondo beside PyTorch's DataLoader.

Both run on the same cores, over the same files, from the page cache. They take turns, so that a
busy moment falls on all of them, and each one's median is reported.
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, flags, run_json


def repeat_photos(source: Path, folder: Path, count: int) -> None:
    photos = sorted(p for p in source.rglob("*") if p.suffix.lower() in {".jpg", ".jpeg"})
    if not photos:
        raise SystemExit(f"{source} holds no JPEG files")
    for index, photo in zip(range(count), itertools.cycle(photos), strict=False):
        link = folder / f"class{index % 10}" / f"{index}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo.resolve())


def compare(options: argparse.Namespace, scratch: Path) -> None:
    photos, shards = scratch / "photos", scratch / "shards"
    repeat_photos(options.photos, photos, options.samples)
    run_json([options.rondo, "pack", photos, "--out", shards, "--json"])
    work = flags(size=options.size, batch_size=32)
    rondo = [options.rondo, "bench", "loader", "--json", *work]
    rondo += flags(data=shards, augment="resized-crop,flip", threads=options.cores)
    peer = [sys.executable, "-m", "benchmarks.peer.loader", photos, *work]
    peer += flags(workers=options.cores)
    commands = {"rondo": rondo, "PyTorch": peer, "PyTorch, uint8 only": [*peer, "--uint8"]}
    rates: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            rates[name].append(run_json(command)["images_per_second"])

    ours = statistics.median(rates["rondo"])
    print(f"{'':20} {'images/s':>9} {'rondo is':>9}  each round")
    for name, values in rates.items():
        rate = statistics.median(values)
        print(f"{name:20} {rate:9.0f} {ours / rate:8.2f}x ", *(f"{v:.0f}" for v in values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG files, which are repeated")
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    add_rondo_option(parser)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    with tempfile.TemporaryDirectory() as scratch:
        compare(options, Path(scratch))


if __name__ == "__main__":
    main()
