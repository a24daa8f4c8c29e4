"""Records the training run that tests/cli/test_recorded.c repeats without PyTorch.

Inputs come from a formula that the test shares. For each tensor, the record holds the length of
its update in float64, and the update's component along a direction given by the same formula.
"""

import json
import math

import torch

from benchmarks.common.launch import ROOT
from benchmarks.peer.models import build_model
from benchmarks.peer.reference import Recipe, Tensors, evaluate, train

MODEL = "resnet8"
SHAPE = (12, 10, 3)
CLASSES = 7
RECIPE = Recipe(
    steps=3,
    batch_size=14,
    micro_batch=3,
    lr=0.05,
    momentum=0.9,
    weight_decay=0.01,
    warmup_steps=1,
    mean=0.5,
    std=0.25,
)
PIXELS, WEIGHTS, DIRECTIONS = 0, 1000, 2000  # streams; each tensor adds its index


def noise(stream: int, count: int) -> torch.Tensor:
    """Multiples of 1/128 in [-1, 1)."""
    state, values = stream, []
    for _ in range(count):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        values.append((state >> 56) / 128 - 1)
    return torch.tensor(values, dtype=torch.float64)


def centre_and_spread(name: str, shape: list[int]) -> tuple[float, float]:
    """Of a tensor's initial values. Powers of two keep them exact in float32."""
    if len(shape) > 1:
        return 0, 2 ** -round(math.log2(math.prod(shape[1:])) / 2)
    return (1, 0.5) if name.endswith(("weight", "running_var")) else (0, 0.25)


def brief(value: float) -> float:
    return float(f"{value:.8g}")


def make_images(shape: tuple[int, ...] = SHAPE) -> torch.Tensor:
    samples = RECIPE.steps * RECIPE.batch_size
    pixels = (noise(PIXELS, samples * math.prod(shape)) + 1) * 128
    return pixels.reshape(samples, *shape).to(torch.uint8)


def make_model(outputs: int) -> tuple[torch.nn.Module, Tensors]:
    """With its initial values."""
    return initialise(build_model(MODEL, SHAPE[2], outputs))


def initialise(model: torch.nn.Module) -> tuple[torch.nn.Module, Tensors]:
    start = {name: x for name, x in model.state_dict().items() if x.is_floating_point()}
    for index, (name, tensor) in enumerate(start.items()):
        centre, spread = centre_and_spread(name, tensor.shape)
        tensor.copy_(centre + spread * noise(WEIGHTS + index, tensor.numel()).view_as(tensor))
    return model, start


def update_rows(start: Tensors, end: Tensors) -> list[str]:
    rows = []
    for index, (name, tensor) in enumerate(start.items()):
        update = (end[name] - tensor).flatten()
        along = update @ noise(DIRECTIONS + index, tensor.numel())
        row = [name, tensor.shape, *centre_and_spread(name, tensor.shape)]
        rows.append(json.dumps([*row, brief(update.norm()), brief(along)]))
    return rows


def main() -> None:
    images = make_images()
    labels = torch.arange(len(images)) % CLASSES
    model, start = make_model(CLASSES)
    outcome = train(model, images, labels, RECIPE, torch.float64)
    rows = update_rows(start, outcome.weights)
    model.load_state_dict(outcome.weights)
    options = {name.replace("_", "-"): value for name, value in vars(RECIPE).items()}
    head = {
        "source": f"benchmarks/record/case.py, with PyTorch {torch.__version__}",
        "options": {"model": MODEL, "no-shuffle": True, "log-every": 1, **options},
        "images": images.shape,
        "classes": CLASSES,
        "losses": [brief(loss) for loss in outcome.losses],
        "scores": {key: brief(x) for key, x in evaluate(model, images, labels, RECIPE).items()},
        "columns": ["name", "shape", "centre", "spread", "length", "component"],
    }
    lines = [f'  "{key}": {json.dumps(value)},' for key, value in head.items()]
    lines += ['  "tensors": [', ",\n".join(f"    {row}" for row in rows), "  ]"]
    (ROOT / "tests/cli/recorded.json").write_text("\n".join(["{", *lines, "}\n"]))


if __name__ == "__main__":
    main()
