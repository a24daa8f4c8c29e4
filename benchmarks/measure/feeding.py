"""How fast photos reach a network: from JPEG files, from the decoded cache, and packed decoded.

By default it times the host's work on one core, with and without the part that a GPU takes over.
With --gpu it trains resnet50 on 4 cores, and gives each source's share of the synthetic speed.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.common.launch import add_rondo_option, flags, run_json
from benchmarks.compare.loader import repeat_photos


def pack_sources(options: argparse.Namespace, scratch: Path) -> dict[str, list[str]]:
    repeat_photos(options.photos, scratch / "photos", options.samples)
    pack = [options.rondo, "pack", scratch / "photos", "--json"]
    run_json([*pack, *flags(out=scratch / "jpeg")])
    run_json([*pack, *flags(out=scratch / "decoded"), "--decoded"])
    return {
        "JPEG": flags(data=scratch / "jpeg"),
        "JPEG, --cache-decoded": flags(data=scratch / "jpeg", cache_decoded="3G"),
        "pack --decoded": flags(data=scratch / "decoded"),
    }


def median_rates(commands: dict[str, list[object]], rounds: int) -> dict[str, float]:
    rates: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            rates[name].append(run_json([*command, "--json"])["images_per_second"])
    return {name: statistics.median(values) for name, values in rates.items()}


def time_host(options: argparse.Namespace, sources: dict[str, list[str]]) -> None:
    loader = [options.rondo, "bench", "loader", *flags(size=224, batch_size=64)]
    loader += flags(augment="resized-crop,flip", threads=options.cores, samples=3 * options.samples)
    commands = {
        f"{name}, --input-device {device}": [*loader, *source, *flags(input_device=device)]
        for name, source in sources.items()
        for device in ("host", "gpu")
    }
    for name, rate in median_rates(commands, options.rounds).items():
        print(f"{name:45}{rate:9,.0f} images/s")


def time_training(options: argparse.Namespace, sources: dict[str, list[str]]) -> None:
    step = [options.rondo, "bench", "step", *flags(device="cuda", model="resnet50", batch_size=256)]
    step += flags(warmup_steps=110, steps=50, threads=options.cores)  # past the decoders' trial
    commands = {"synthetic": [*step, *flags(shape="224x224x3", classes=10)]}
    for name, source in sources.items():
        commands[name] = [*step, *source, *flags(size=224, augment="resized-crop,flip,mixup")]
    rates = median_rates(commands, options.rounds)
    for name, rate in rates.items():
        print(f"{name:25}{rate:9,.0f} images/s{rate / rates['synthetic']:7.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG files, which are repeated")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--cores", type=int, help="by default 1, or 4 with --gpu")
    parser.add_argument("--rounds", type=int, default=3)
    add_rondo_option(parser)
    options = parser.parse_args()
    options.cores = options.cores or (4 if options.gpu else 1)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    with tempfile.TemporaryDirectory() as scratch:
        (time_training if options.gpu else time_host)(options, pack_sources(options, Path(scratch)))


if __name__ == "__main__":
    main()
