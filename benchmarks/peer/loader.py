"""The images/s of PyTorch's DataLoader over ImageFolder, with ImageNet's training transforms."""

import argparse
import json
import time
from pathlib import Path

import torch
from torchvision import datasets, transforms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one folder of photos for each class")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--uint8", action="store_true", help="leave normalising to the GPU")
    options = parser.parse_args()

    torch.set_num_threads(1)
    steps = [transforms.RandomResizedCrop(options.size), transforms.RandomHorizontalFlip()]
    if options.uint8:
        steps.append(transforms.PILToTensor())
    else:
        steps += [transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.225] * 3)]
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(options.folder, transforms.Compose(steps)),
        batch_size=options.batch_size,
        shuffle=True,
        num_workers=options.workers,
    )
    # The clock starts once every worker has delivered, so starting them is not counted.
    batches = iter(loader)
    for _ in range(options.workers):
        next(batches)
    images, start, end = 0, time.perf_counter(), 0.0
    for _, labels in batches:
        images += len(labels)
        end = time.perf_counter()
    print(json.dumps({"images_per_second": images / (end - start)}))


if __name__ == "__main__":
    main()
