"""Scores on small real data sets: rondo beside PyTorch, with the same network and recipe.

Both sides' predictions are scored here, by scikit-learn. docs/reference/benchmarks.md says where
the files come from, and how FOLDER is laid out.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import torch
from PIL import Image
from sklearn import metrics

from benchmarks.common.launch import add_rondo_option, flags, run_json
from benchmarks.peer.science import ENCODER, Recipe, Samples, train_and_predict

FLIPS = ("flip", "vflip", "zflip")
STANDARD_ERRORS = 3  # of the difference of two means, within which it counts as noise


@dataclass(frozen=True)
class Place:
    rondo: Path
    files: Path
    scratch: Path

    def run(self, *words: object) -> None:
        run_json([self.rondo, *words, "--json"])


@dataclass(frozen=True)
class Prepared:
    """The same samples for both: rondo's flags to train and to predict, and PyTorch's arrays."""

    train_flags: list[str]
    test_flags: list[str]
    train: Samples
    test: Samples


def read(path: Path, name: str) -> torch.Tensor:
    with h5py.File(path) as file:
        return torch.from_numpy(file[name][()].astype(np.float32))


def write(path: Path, **arrays: torch.Tensor) -> Path:
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array.numpy()
    return path


def membrane(place: Place) -> Prepared:
    """Sections 0 to 23 train. rondo packs the PNG files, whose masks hold 0 and 255."""
    parts = []
    for name, sections in (("train", range(24)), ("test", range(24, 30))):
        arrays = []
        for kind in ("image", "label"):
            (folder := place.scratch / name / kind).mkdir(parents=True)
            files = [place.files / f"membrane/train/{kind}/{i}.png" for i in sections]
            for file in files:
                (folder / file.name).symlink_to(file.resolve())
            arrays.append(torch.from_numpy(np.stack([Image.open(file) for file in files])))
        root = place.scratch / name
        place.run("pack", root / "image", *flags(masks=root / "label", out=root / "shards"))
        parts.append(Samples(arrays[0][:, None].float(), (arrays[1] > 0).long()))
    train, test = (flags(data=place.scratch / name / "shards") for name in ("train", "test"))
    return Prepared(train, [*test, "--crop=512"], *parts)


def photos(place: Place, packing: list[object], size: str, *, shuffle: bool) -> Prepared:
    """Four fifths train. rondo packs and resizes the photos, so both see the same pixels."""
    place.run("pack", *packing, *flags(out=place.scratch / "photos"))
    place.run("pack", place.scratch / "photos", *flags(size=size, out=place.scratch / "arrays"))
    (shard,) = (place.scratch / "arrays").glob("*.h5")
    images, targets = read(shard, "images").byte(), read(shard, "targets")
    order = torch.arange(len(images))
    if shuffle:
        order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    paths, parts = [], []
    for name, rows in zip(("train", "test"), order.split(len(order) * 4 // 5), strict=True):
        paths.append(
            write(place.scratch / f"{name}.h5", images=images[rows], targets=targets[rows])
        )
        parts.append(Samples(images[rows].movedim(-1, 1).float(), targets[rows]))
    return Prepared(flags(data=paths[0]), flags(data=paths[1]), *parts)


def driving(place: Place) -> Prepared:
    folder = place.files / "driving"
    table = flags(labels=folder / "driving_log.csv", label_columns="SteeringAngle")
    return photos(place, [folder, *table], "24x48", shuffle=False)


def scenes(place: Place) -> Prepared:
    folder = place.files / "miml_dataset"
    table = flags(labels=folder / "miml_labels_2.csv")
    return photos(place, [folder / "images", *table], "32", shuffle=True)


def volumes(place: Place, halves: list[tuple[torch.Tensor, torch.Tensor]]) -> Prepared:
    """Each file holds one volume and its mask, with no axis of samples or channels."""
    words, parts = [], []
    for name, (image, mask) in zip(("train", "test"), halves, strict=True):
        path = write(place.scratch / f"{name}.h5", image=image, mask=mask.byte())
        words.append(flags(data=path, layout="dhw"))
        parts.append(Samples(image[None, None], mask[None].long()))
    whole = "x".join(map(str, halves[1][0].shape))
    return Prepared(words[0], [*words[1], f"--crop={whole}"], *parts)


def gala(place: Place) -> Prepared:
    """Class 0 is the boundary between cells."""
    halves = [
        (
            read(place.files / f"gala/{name}-image.h5", "stack"),
            read(place.files / f"gala/{name}-gt.lzf.h5", "stack") > 0,
        )
        for name in ("train", "test")
    ]
    return volumes(place, halves)


def cells(place: Place) -> Prepared:
    """Class 0 is a voxel beside another cell's. The last quarter of the width is the test."""
    image, ids = (read(place.files / "sample_patch.h5", name) for name in ("raw", "label"))
    inside = torch.ones_like(ids, dtype=torch.bool)
    for axis in range(3):
        same = ids.diff(dim=axis) == 0
        for start in (0, 1):
            inside.narrow(axis, start, same.shape[axis]).logical_and_(same)
    return volumes(place, list(zip(image.split(150, -1), inside.split(150, -1), strict=True)))


def ostia(place: Place) -> Prepared:
    """Each month forecasts the next, and the last 11 are the test. rondo reads the file itself."""
    path = place.files / "ostia_monthly.nc"
    months = read(path, "surface_temperature")[:, None]
    months[months > 1e19] = math.nan
    held_out = flags(data=path, split=place.scratch / "run/split.json", crop="18x432")
    train, test = Samples(months[:42], months[1:43]), Samples(months[42:-1], months[43:])
    return Prepared(flags(data=path, lead=1, val_split=0.2), held_out, train, test)


CASES: dict[str, tuple[Callable[[Place], Prepared], Recipe]] = {
    "membrane": (membrane, Recipe("segment", 200, 8, 0.01, (64, 64), FLIPS[:2])),
    "gala": (gala, Recipe("segment", 200, 4, 0.01, (16, 16, 16), FLIPS, (4.0, 1.0))),
    "cells": (cells, Recipe("segment", 200, 8, 0.003, (16, 16, 16), FLIPS, (4.0, 1.0))),
    "driving": (driving, Recipe("regress", 300, 32, 0.001)),
    "scenes": (scenes, Recipe("multi-label", 300, 32, 0.003, augment=FLIPS[:1])),
    "ostia": (ostia, Recipe("field", 400, 8, 0.003, (18, 96))),
}
METRICS = {"segment": "Dice of class 0", "multi-label": "mAP", "regress": "RMSE", "field": "RMSE"}


def score(task: str, predictions: torch.Tensor, targets: torch.Tensor) -> float:
    if task == "segment":
        return float(metrics.f1_score(targets.flatten() == 0, predictions.flatten() == 0))
    if task == "multi-label":
        return float(metrics.average_precision_score(targets, predictions))
    known = ~targets.isnan()
    return float(metrics.root_mean_squared_error(targets[known], predictions[known]))


def trivial_score(task: str, data: Prepared) -> float:
    """Of the constant answer that scores best: class 0, or the training mean."""
    constant = 0 if task == "segment" else float(data.train.targets.nanmean())
    return score(task, torch.full_like(data.test.targets, constant), data.test.targets)


def recipe_flags(recipe: Recipe) -> list[str]:
    words = flags(model="unet", encoder=ENCODER) if recipe.dense else flags(model=ENCODER)
    for name, value in vars(recipe).items():
        joint = "x" if name == "crop" else ","
        if value:
            words += flags(**{name: joint.join(map(str, value)) if type(value) is tuple else value})
    return [*words, "--optimizer=adamw"]


def run_rondo(place: Place, data: Prepared, recipe: Recipe, seed: int) -> torch.Tensor:
    run, out = place.scratch / "run", place.scratch / f"predictions-{seed}.h5"
    device = flags(device="cpu", threads=torch.get_num_threads())
    place.run(
        "train", *data.train_flags, *recipe_flags(recipe), *device, *flags(seed=seed, out=run)
    )
    place.run(
        "predict", *data.test_flags, *device, *flags(weights=run / "model.safetensors", out=out)
    )
    run.rename(f"{run}-{seed}")
    return read(out, "predictions").reshape(data.test.targets.shape)


def compare(name: str, place: Place, seeds: int) -> bool:
    prepare, recipe = CASES[name]
    data = prepare(place)
    ours, theirs = [], []
    for seed in range(seeds):
        ours.append(score(recipe.task, run_rondo(place, data, recipe, seed), data.test.targets))
        torch.manual_seed(seed)
        predictions = train_and_predict(data.train, data.test.inputs, recipe)
        theirs.append(score(recipe.task, predictions, data.test.targets))
    trivial = trivial_score(recipe.task, data)
    sign = -1 if METRICS[recipe.task] == "RMSE" else 1
    margin = STANDARD_ERRORS * math.hypot(*map(statistics.stdev, (ours, theirs))) / seeds**0.5
    level = sign * (statistics.mean(theirs) - statistics.mean(ours)) <= margin
    learns = all(sign * (value - trivial) > margin for value in ours)
    print(f"{name}, {METRICS[recipe.task]}: trivial {trivial:.3f}")
    for who, values in (("rondo", ours), ("PyTorch", theirs)):
        each = " ".join(f"{value:.3f}" for value in values)
        print(f"  {who:8}{statistics.mean(values):.3f} +- {statistics.stdev(values):.3f}  ({each})")
    print(f"  level with PyTorch: {level}; clearly better than trivial: {learns}", flush=True)
    return level and learns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("sets", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    add_rondo_option(parser)
    options = parser.parse_args()
    if unknown := set(options.sets) - set(CASES):
        parser.error(f"no case for {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if options.seeds <= 1:
        parser.error("--seeds must be at least 2, to measure the noise")
    failed = []
    for name in options.sets or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            if not compare(
                name, Place(options.rondo, options.folder, Path(scratch)), options.seeds
            ):
                failed.append(name)
    if failed:
        raise SystemExit(f"rondo falls short on {', '.join(failed)}")


if __name__ == "__main__":
    main()
