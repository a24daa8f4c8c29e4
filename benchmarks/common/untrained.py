"""Weights for timing inference, which does not depend on what they have learnt."""

from pathlib import Path

import h5py
import numpy as np

from benchmarks.common.launch import flags, run_json

SIDES_AND_CLASSES = {"resnet20": (32, 10), "resnet18": (224, 1000), "resnet50": (224, 1000)}


def write_weights(rondo: Path, model: str, folder: Path) -> Path:
    """Takes one step on random colour images of the model's usual size."""
    side, classes = SIDES_AND_CLASSES[model]
    data, run = folder / f"{model}.h5", folder / model
    with h5py.File(data, "w") as file:
        file["images"] = np.random.default_rng(0).integers(0, 256, (2, side, side, 3), np.uint8)
        file["labels"] = [0, 1]
        file["classes"] = [f"class {index}" for index in range(classes)]
    options = flags(model=model, data=data, out=run, batch_size=2, steps=1, lr=0, json=True)
    run_json([rondo, "train", *options])
    return run / "model.safetensors"
