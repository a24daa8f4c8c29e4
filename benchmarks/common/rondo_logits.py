"""rondo's logits for images in memory."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from benchmarks.common.launch import flags, run_json


def predict_logits(rondo: Path, model_flags: Sequence[object], images: np.ndarray) -> np.ndarray:
    """Takes uint8 [N,H,W,C] and gives float32 [N,K], computed in fp32."""
    with tempfile.TemporaryDirectory() as scratch:
        data, logits = Path(scratch, "images.h5"), Path(scratch, "logits.h5")
        with h5py.File(data, "w") as file:
            file["images"] = images
        options = flags(data=data, layout="nhwc", logits=logits, precision="fp32", top=0)
        run_json([rondo, "predict", *model_flags, *options, "--json"])
        with h5py.File(logits) as file:
            values: np.ndarray = file["logits"][:]
    return values
