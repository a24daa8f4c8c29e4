"""Compares rondo with PyTorch on ImageNet weights from torchvision or timm.

    python -m benchmarks.compare.pretrained --weights W.safetensors --model resnet18 photos/*.JPEG

Logits are compared on the same tensors, which are torchvision's crops. Top classes are compared
with each side decoding, resizing and cropping the files by itself.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision import transforms

from benchmarks.common.launch import add_rondo_option, flags, run_json
from benchmarks.common.rondo_logits import predict_logits
from benchmarks.peer.models import LARGE, build_model

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_rondo_option(parser)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--model", choices=LARGE, required=True)
    parser.add_argument("--tolerance", type=float, default=1e-3)
    parser.add_argument("--agreement", type=float, default=0.96, help="of top classes, at least")
    parser.add_argument("photos", type=Path, nargs="+")
    args = parser.parse_args()

    state = load_file(args.weights)
    model = build_model(args.model, 3, len(state["fc.bias"])).eval()
    model.load_state_dict(state)
    crop = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    images = np.stack([crop(Image.open(photo).convert("RGB")) for photo in args.photos])
    tensors = transforms.Normalize(MEAN, STD)(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    with torch.inference_mode():
        expected = torch.cat([model(batch) for batch in tensors.split(16)]).numpy()

    mean, std = (",".join(map(str, values)) for values in (MEAN, STD))
    model_flags = flags(weights=args.weights, model=args.model, mean=mean, std=std)
    error = np.abs(predict_logits(args.rondo, model_flags, images) - expected).max()
    print(f"same tensors: logits up to {np.abs(expected).max():.3g} differ by {error:.2g}")

    result = run_json([args.rondo, "predict", *model_flags, "--size=224", "--json", *args.photos])
    classes = [prediction["top"][0]["class"] for prediction in result["predictions"]]
    same = int((expected.argmax(1) == classes).sum())
    print(f"from the files: the top class is PyTorch's on {same} of {len(classes)}")
    if not (error <= args.tolerance and same >= args.agreement * len(classes)):
        raise SystemExit("rondo and PyTorch disagree")


if __name__ == "__main__":
    main()
