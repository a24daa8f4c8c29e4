"""What the loader does with arrays, from the page cache. Needs h5py and 5 GB of scratch space.

speed    shuffled uint8 shards on one core, by image size
scale    start-up time and peak memory at 130,000 samples in 100 shards, and at ten times both
chunks   gzip chunks beside a contiguous copy, and on one thread beside two
"""

import argparse
import os
import resource
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from benchmarks.common.launch import add_rondo_option, flags, run_json

CORES = sorted(os.sched_getaffinity(0))


def write_shards(folder: Path, shards: int, images: Any, **storage: object) -> Path:  # noqa: ANN401
    folder.mkdir()
    for shard in range(shards):
        with h5py.File(folder / f"{shard:04}.h5", "w") as file:
            file.create_dataset("images", data=images, **storage)
            file["labels"] = np.arange(len(images)) % 1000
    return folder


def noise(*shape: int, levels: int = 256) -> Any:  # noqa: ANN401
    return np.random.default_rng(0).integers(0, levels, shape, dtype=np.uint8)


def bench(rondo: Path, data: Path, threads: int = 1, **options: object) -> dict[str, float]:
    """The median of three runs, on as many cores as threads, with the peak memory that time saw."""
    os.sched_setaffinity(0, CORES[:threads])
    peak = data.parent / "peak"
    command = ["/usr/bin/time", "-f%M", "-o", peak, rondo, "bench", "loader", "--json"]
    command += flags(data=data, threads=threads, **options)
    runs = [run_json(command) | {"peak_mib": int(peak.read_text()) / 1024} for _ in range(3)]
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def speed(rondo: Path, scratch: Path) -> None:
    for side, channels in ((28, 1), (32, 3), (64, 3), (224, 3)):
        samples = 2**26 // (side * side * channels)
        data = write_shards(scratch / f"raw{side}", 8, noise(samples, side, side, channels))
        result = bench(rondo, data, samples=16 * samples)
        print(
            f"{side}x{side}x{channels}: {result['bytes_per_second'] / 1e9:.2f} GB/s,",
            f"{result['images_per_second']:,.0f} images/s",
        )


def scale(rondo: Path, scratch: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, most_files), most_files))
    for shards in (1, 100, 1000):
        data = write_shards(scratch / f"scale{shards}", shards, noise(1300, 32, 32, 3))
        result = bench(rondo, data, samples=100_000)
        print(
            f"{1300 * shards:,} samples in {shards:,} shards: open {result['open_seconds']:.3f} s,",
            f"peak {result['peak_mib']:.1f} MiB, {result['images_per_second']:,.0f} images/s",
        )


def chunks(rondo: Path, scratch: Path) -> None:
    rows = noise(7291, 256, levels=16).astype(np.float32)  # USPS's shape, and below, its chunks
    plain = write_shards(scratch / "plain", 1, rows)
    across = write_shards(scratch / "across", 1, rows, chunks=(456, 16), compression="gzip")
    for data, name in ((plain, "contiguous"), (across, "gzip chunks of 456x16")):
        result = bench(rondo, data, shape="16x16x1", samples=10 * len(rows))
        print(f"10 epochs, {name}: {result['images_per_second']:,.0f} images/s")
    images = noise(500, 64, 64, 3, levels=16)
    each = write_shards(scratch / "each", 4, images, chunks=(1, 64, 64, 3), compression="gzip")
    for threads in (1, 2):
        result = bench(rondo, each, threads, cache=0, samples=8000)
        print(f"gzip, no cache, {threads} threads: {result['images_per_second']:,.0f} images/s")


def main() -> None:
    parts: dict[str, Callable[[Path, Path], None]] = {f.__name__: f for f in (speed, scale, chunks)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=parts, help="one part in place of all")
    add_rondo_option(parser)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](options.rondo, Path(scratch))


if __name__ == "__main__":
    main()
