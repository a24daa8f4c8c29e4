"""Records a run of each loss for tests/cli/test_recorded.c, on case.py's images and network, or
for the dense tasks on a U-Net.

Losses are PyTorch's own, in float64, over each step's whole batch. Metrics are scikit-learn's.
A case must keep every ReLU's input more than about 1e-6 from 0, or float32 may take the other side.
"""

import copy
import json
import statistics
from collections.abc import Callable
from typing import Any

import sklearn
import torch
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from torch.nn import functional

from benchmarks.common.launch import ROOT
from benchmarks.peer.models import build_model
from benchmarks.peer.reference import Tensors
from benchmarks.record.case import (
    MODEL,
    RECIPE,
    brief,
    centre_and_spread,
    initialise,
    make_images,
    make_model,
    noise,
    update_rows,
)

Criterion = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Scorer = Callable[[torch.Tensor], dict[str, float]]
TARGETS, GAPS = 3000, 3001  # streams
IGNORED = -1
IMAGES = make_images()
SAMPLES = len(IMAGES)
DENSE_SHAPES = {1: (21, 2), 2: (7, 6, 3), 3: (5, 6, 5, 2)}  # by spatial dimensions


def forward(model: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """By micro-batches, leaving the weighted mean of their running statistics in the model."""
    outputs = []
    moved = {name: torch.zeros_like(x) for name, x in model.named_buffers() if "running" in name}
    for part in inputs.split(RECIPE.micro_batch):
        own = {name: x.clone() for name, x in model.named_buffers()}
        outputs.append(torch.func.functional_call(model, own, part))
        for name in moved:
            moved[name] += own[name] * len(part) / len(inputs)
    model.load_state_dict(moved, strict=False)
    return torch.cat(outputs)


def train(
    network: tuple[torch.nn.Module, Tensors],
    images: torch.Tensor,
    stored: torch.Tensor,
    criterion: Criterion,
    score: Scorer,
) -> dict[str, Any]:
    """The criterion and the scorer get outputs with their channels last."""
    first, start = network
    model = copy.deepcopy(first).double().train()
    optimizer = torch.optim.SGD(
        model.parameters(), RECIPE.lr, RECIPE.momentum, weight_decay=RECIPE.weight_decay
    )
    inputs, losses = (images.movedim(-1, 1).double() / 255 - RECIPE.mean) / RECIPE.std, []
    for step, batch in enumerate(torch.arange(SAMPLES).split(RECIPE.batch_size), 1):
        optimizer.zero_grad()
        loss = criterion(forward(model, inputs[batch]).movedim(1, -1), stored[batch])
        torch.autograd.backward(loss)
        optimizer.param_groups[0]["lr"] = RECIPE.rate(step)
        optimizer.step()
        losses.append(brief(loss.item()))
    with torch.no_grad():
        scores = score(model.eval()(inputs).movedim(1, -1))
    rows = [json.loads(row) for row in update_rows(start, model.state_dict())]
    return {
        "losses": losses,
        "scores": {name: brief(value) for name, value in scores.items()},
        "ends": [rows[0], *rows[-2:]],
    }


def record(
    flags: str, stored: torch.Tensor, outputs: int, criterion: Criterion, score: Scorer
) -> dict[str, Any]:
    return {
        "flags": flags,
        "targets": [None if x != x else x for x in stored.flatten().tolist()],
        **train(make_model(outputs), IMAGES, stored, criterion, score),
    }


def make_unet(dimensions: int, outputs: int) -> tuple[torch.nn.Module, Tensors]:
    return initialise(build_model("unet", DENSE_SHAPES[dimensions][-1], outputs, dimensions, MODEL))


def record_dense(
    about: dict[str, Any], stored: torch.Tensor, criterion: Criterion, score: Scorer
) -> dict[str, Any]:
    """The test makes the targets again, by what `about` says."""
    images = make_images(DENSE_SHAPES[about["dimensions"]])
    network = make_unet(about["dimensions"], about["outputs"])
    return {**about, "images": images.shape, **train(network, images, stored, criterion, score)}


def dense_noise(dimensions: int, *columns: int) -> torch.Tensor:
    shape = torch.Size((SAMPLES, *DENSE_SHAPES[dimensions][:-1], *columns))
    return noise(TARGETS, shape.numel()).view(shape)


def with_gaps(values: torch.Tensor) -> torch.Tensor:
    """About a quarter become NaN, and so do all of the second micro-batch."""
    values = values.masked_fill(noise(GAPS, values.numel()).view_as(values) < -0.5, torch.nan)
    values[RECIPE.micro_batch : 2 * RECIPE.micro_batch] = torch.nan
    return values


def by_column(metric: Callable[..., float], truth: torch.Tensor, guess: torch.Tensor) -> float:
    pairs = zip(truth.T, guess.T, strict=True)
    return statistics.fmean(metric(t[~t.isnan()], g[~t.isnan()]) for t, g in pairs)


def regressor(
    truth: torch.Tensor, loss: Criterion, scale: tuple[float, float] | None
) -> tuple[Criterion, Scorer]:
    """For targets [values, columns]."""
    mean = truth.nanmean(0)
    centre, spread = scale or (mean, (truth - mean).square().nanmean(0).sqrt())

    def criterion(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        known = ~targets.isnan()
        return loss(outputs[known], ((targets - centre) / spread)[known])

    def score(outputs: torch.Tensor) -> dict[str, float]:
        outputs = outputs.flatten(0, -2)
        guess, known = outputs * spread + centre, ~truth.isnan()
        return {
            "loss": criterion(outputs, truth).item(),
            "mae": metrics.mean_absolute_error(truth[known], guess[known]),
            "rmse": metrics.root_mean_squared_error(truth[known], guess[known]),
            "r2": by_column(metrics.r2_score, truth, guess),
        }

    return criterion, score


def regression(flags: str, loss: Criterion, scale: tuple[float, float] | None) -> dict[str, Any]:
    truth = with_gaps(noise(TARGETS, SAMPLES * 2).view(-1, 2) * torch.tensor([8, 1]) + 20)
    return record(flags, truth, 2, *regressor(truth, loss, scale))


def field(name: str, loss: Criterion, dimensions: int, *, gaps: bool) -> dict[str, Any]:
    truth = dense_noise(dimensions, 2) * torch.tensor([8, 1]) + 20
    truth = with_gaps(truth) if gaps else truth
    flags = f"--task field --loss {name}"
    about = {"flags": flags, "dimensions": dimensions, "outputs": 2, "gaps": gaps}
    return record_dense(about, truth, *regressor(truth.flatten(0, -2), loss, None))


def multi_label(smoothing: float) -> dict[str, Any]:
    truth = with_gaps((noise(TARGETS, SAMPLES * 3).view(-1, 3) > 0.25).double())
    balanced = (truth == 0).sum(0).double() / (truth == 1).sum(0)

    def criterion(
        logits: torch.Tensor,
        targets: torch.Tensor,
        weights: torch.Tensor = balanced,
        share: float = smoothing,
    ) -> torch.Tensor:
        known, targets = ~targets.isnan(), targets * (1 - share) + share / 2
        return functional.binary_cross_entropy_with_logits(
            logits[known], targets[known], pos_weight=weights.expand_as(targets)[known]
        )

    def score(logits: torch.Tensor) -> dict[str, float]:
        return {
            "loss": criterion(logits, truth, torch.ones(3), 0).item(),
            "map": by_column(metrics.average_precision_score, truth, logits.sigmoid()),
            "auc": by_column(metrics.roc_auc_score, truth, logits.sigmoid()),
            "f1": by_column(metrics.f1_score, truth, logits > 0),
        }

    flags = f"--class-weights balanced --label-smoothing {smoothing}"
    return record(flags, truth, 3, criterion, score)


def classification(classes: int, given: list[float] | None) -> dict[str, Any]:
    drawn = (noise(TARGETS, SAMPLES).square() * (classes - 0.01)).floor()
    labels = with_gaps(drawn).nan_to_num(IGNORED).long()
    known = labels != IGNORED
    weights = given or compute_class_weight(
        "balanced", classes=torch.arange(classes).numpy(), y=labels[known].numpy()
    )

    def criterion(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        weight = torch.tensor(weights).double()
        return functional.cross_entropy(logits, targets, weight, ignore_index=IGNORED)

    def score(logits: torch.Tensor) -> dict[str, float]:
        truth, guess = labels[known], logits[known]
        scores = {
            "loss": functional.cross_entropy(guess, truth).item(),
            "top1": metrics.accuracy_score(truth, guess.argmax(1)),
            "f1": metrics.f1_score(truth, guess.argmax(1), average="macro"),
        }
        if classes == 2:
            scores["auc"] = metrics.roc_auc_score(truth, guess.softmax(1)[:, 1])
        return scores

    text = ",".join(map(str, given)) if given else "balanced"
    flags = f"--ignore-label {IGNORED} --class-weights {text}"
    return record(flags, labels, classes, criterion, score)


def soft_dice(logits: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """MONAI's DiceLoss(softmax=True, to_onehot_y=True, weight=weight), over the known pixels."""
    known = (labels != IGNORED).flatten(1).unsqueeze(-1)
    guess = logits.softmax(-1).flatten(1, -2) * known
    truth = functional.one_hot(labels.clamp(min=0).flatten(1), logits.shape[-1]) * known
    dice = (2 * (guess * truth).sum(1) + 1e-5) / (guess.sum(1) + truth.sum(1) + 1e-5)
    return ((1 - dice) * weight).mean()


def segmentation(
    name: str, dimensions: int, weights: str, smoothing: float, *, gaps: bool
) -> dict[str, Any]:
    classes = 3
    drawn = (dense_noise(dimensions).square() * (classes - 0.01)).floor()
    labels = (with_gaps(drawn) if gaps else drawn).nan_to_num(IGNORED).long()
    truth = labels[labels != IGNORED]
    given = torch.tensor(
        compute_class_weight("balanced", classes=torch.arange(classes).numpy(), y=truth.numpy())
        if weights == "balanced"
        else json.loads(f"[{weights or '1,1,1'}]")
    ).double()

    def criterion(
        logits: torch.Tensor,
        targets: torch.Tensor,
        weight: torch.Tensor = given,
        share: float = smoothing,
    ) -> torch.Tensor:
        entropy = functional.cross_entropy(
            logits.movedim(-1, 1), targets, weight, ignore_index=IGNORED, label_smoothing=share
        )
        parts = {"cross-entropy": entropy, "dice": soft_dice(logits, targets, weight)}
        return torch.stack([parts[part] for part in name.split("+")]).sum()

    def score(logits: torch.Tensor) -> dict[str, float]:
        guess = logits.argmax(-1)[labels != IGNORED]
        return {
            "loss": criterion(logits, labels, torch.ones_like(given), 0).item(),
            "miou": metrics.jaccard_score(truth, guess, average="macro"),
            "dice": metrics.f1_score(truth, guess, average="macro"),
            "pixel_accuracy": metrics.accuracy_score(truth, guess),
        }

    flags = f"--task segment --loss {name} --label-smoothing {smoothing}"
    flags += f" --class-weights {weights}" * bool(weights) + f" --ignore-label {IGNORED}" * gaps
    about = {"flags": flags, "dimensions": dimensions, "outputs": classes, "gaps": gaps}
    return record_dense(about, labels, criterion, score)


def unet_rows(dimensions: int) -> list[list[Any]]:
    """Each tensor's name, shape, centre and spread. A case replaces those of the head."""
    start = make_unet(dimensions, 1)[1]
    return [[name, x.shape, *centre_and_spread(name, x.shape)] for name, x in start.items()]


def main() -> None:
    cases = [
        regression("", functional.mse_loss, None),
        regression("--loss mae", functional.l1_loss, None),
        regression("--loss huber --target-mean 19 --target-std 4", functional.huber_loss, (19, 4)),
        multi_label(0),
        classification(2, None),
        classification(3, [0.5, 1, 3]),
        multi_label(0.25),
        segmentation("cross-entropy+dice", 1, "0.5,1,3", 0.125, gaps=True),
        field("mae", functional.l1_loss, 1, gaps=True),
        segmentation("cross-entropy", 2, "balanced", 0, gaps=True),
        segmentation("dice", 2, "0.5,1,3", 0, gaps=True),
        segmentation("cross-entropy+dice", 3, "", 0, gaps=False),
        field("mse", functional.mse_loss, 2, gaps=False),
        field("huber", functional.huber_loss, 3, gaps=True),
    ]
    source = (
        f"benchmarks/record/tasks.py, with PyTorch {torch.__version__} "
        f"and scikit-learn {sklearn.__version__}"
    )
    lines = ",\n".join(f"  {json.dumps(case)}" for case in cases)
    unets = ",\n".join(f"  {json.dumps(unet_rows(dimensions))}" for dimensions in DENSE_SHAPES)
    text = f'{{"source": "{source}", "cases": [\n{lines}\n], "unets": [\n{unets}\n]}}\n'
    (ROOT / "tests/cli/recorded_tasks.json").write_text(text)


if __name__ == "__main__":
    main()
