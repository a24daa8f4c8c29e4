"""Exports weights, and compares ONNX Runtime's logits with those of `rondo predict`.

    python -m benchmarks.compare.onnx --weights runs/a/model.safetensors
    python -m benchmarks.compare.onnx --weights torch.safetensors --model resnet50 \\
        --mean 0.5 --std 0.25

Flags that this script does not know go to rondo.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.common.launch import add_rondo_option, run_json
from benchmarks.common.rondo_logits import predict_logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_rondo_option(parser)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 3, 16])
    parser.add_argument("--tolerance", type=float, default=1e-3)
    args, passed_on = parser.parse_known_args()
    model_flags = ["--weights", args.weights, *passed_on]

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        shape = run_json([args.rondo, "export", *model_flags, "--out", path, "--json"])
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    size = (max(args.batch_sizes), shape["height"], shape["width"], shape["channels"])
    images = np.random.default_rng(0).integers(0, 256, size, dtype=np.uint8)
    expected = predict_logits(args.rondo, model_flags, images)
    scaled = images.transpose(0, 3, 1, 2).astype(np.float32) / 255

    agree = True
    for batch in args.batch_sizes:
        (logits,) = session.run(["logits"], {"images": scaled[:batch]})
        error = np.abs(logits - expected[:batch]).max()
        print(f"batch {batch}: logits up to {np.abs(logits).max():.3g} differ by {error:.2g}")
        agree &= bool(error <= args.tolerance)
    if not agree:
        raise SystemExit(f"the logits differ by more than {args.tolerance}")


if __name__ == "__main__":
    main()
