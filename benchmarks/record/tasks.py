"""Records a run of each loss for tests/cli/test_recorded.c, on case.py's images and network.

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
from benchmarks.record.case import RECIPE, brief, make_images, make_model, noise, update_rows

Criterion = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Scorer = Callable[[torch.Tensor], dict[str, float]]
TARGETS, GAPS = 3000, 3001  # streams
IGNORED = -1
IMAGES = make_images()
SAMPLES = len(IMAGES)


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


def record(
    flags: str, stored: torch.Tensor, outputs: int, criterion: Criterion, score: Scorer
) -> dict[str, Any]:
    first, start = make_model(outputs)
    model = copy.deepcopy(first).double().train()
    optimizer = torch.optim.SGD(
        model.parameters(), RECIPE.lr, RECIPE.momentum, weight_decay=RECIPE.weight_decay
    )
    inputs, losses = RECIPE.normalise(IMAGES, torch.float64), []
    for step, batch in enumerate(torch.arange(SAMPLES).split(RECIPE.batch_size), 1):
        optimizer.zero_grad()
        loss = criterion(forward(model, inputs[batch]), stored[batch])
        torch.autograd.backward(loss)
        optimizer.param_groups[0]["lr"] = RECIPE.rate(step)
        optimizer.step()
        losses.append(brief(loss.item()))
    with torch.no_grad():
        scores = score(model.eval()(inputs))
    rows = [json.loads(row) for row in update_rows(start, model.state_dict())]
    return {
        "flags": flags,
        "targets": [None if x != x else x for x in stored.flatten().tolist()],
        "losses": losses,
        "scores": {name: brief(value) for name, value in scores.items()},
        "ends": [rows[0], *rows[-2:]],
    }


def with_gaps(values: torch.Tensor) -> torch.Tensor:
    """About a quarter become NaN, and so do all of the second micro-batch."""
    values = values.masked_fill(noise(GAPS, values.numel()).view_as(values) < -0.5, torch.nan)
    values[RECIPE.micro_batch : 2 * RECIPE.micro_batch] = torch.nan
    return values


def by_column(metric: Callable[..., float], truth: torch.Tensor, guess: torch.Tensor) -> float:
    pairs = zip(truth.T, guess.T, strict=True)
    return statistics.fmean(metric(t[~t.isnan()], g[~t.isnan()]) for t, g in pairs)


def regression(flags: str, loss: Criterion, scale: tuple[float, float] | None) -> dict[str, Any]:
    truth = with_gaps(noise(TARGETS, SAMPLES * 2).view(-1, 2) * torch.tensor([8, 1]) + 20)
    mean = truth.nanmean(0)
    centre, spread = scale or (mean, (truth - mean).square().nanmean(0).sqrt())

    def criterion(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        known = ~targets.isnan()
        return loss(outputs[known], ((targets - centre) / spread)[known])

    def score(outputs: torch.Tensor) -> dict[str, float]:
        guess, known = outputs * spread + centre, ~truth.isnan()
        return {
            "loss": criterion(outputs, truth).item(),
            "mae": metrics.mean_absolute_error(truth[known], guess[known]),
            "rmse": metrics.root_mean_squared_error(truth[known], guess[known]),
            "r2": by_column(metrics.r2_score, truth, guess),
        }

    return record(flags, truth, 2, criterion, score)


def multi_label() -> dict[str, Any]:
    truth = with_gaps((noise(TARGETS, SAMPLES * 3).view(-1, 3) > 0.25).double())
    balanced = (truth == 0).sum(0).double() / (truth == 1).sum(0)

    def criterion(
        logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor = balanced
    ) -> torch.Tensor:
        known = ~targets.isnan()
        return functional.binary_cross_entropy_with_logits(
            logits[known], targets[known], pos_weight=weights.expand_as(targets)[known]
        )

    def score(logits: torch.Tensor) -> dict[str, float]:
        return {
            "loss": criterion(logits, truth, torch.ones(3)).item(),
            "map": by_column(metrics.average_precision_score, truth, logits.sigmoid()),
            "auc": by_column(metrics.roc_auc_score, truth, logits.sigmoid()),
            "f1": by_column(metrics.f1_score, truth, logits > 0),
        }

    return record("--class-weights balanced", truth, 3, criterion, score)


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


def main() -> None:
    cases = [
        regression("", functional.mse_loss, None),
        regression("--loss mae", functional.l1_loss, None),
        regression("--loss huber --target-mean 19 --target-std 4", functional.huber_loss, (19, 4)),
        multi_label(),
        classification(2, None),
        classification(3, [0.5, 1, 3]),
    ]
    source = (
        f"benchmarks/record/tasks.py, with PyTorch {torch.__version__} "
        f"and scikit-learn {sklearn.__version__}"
    )
    lines = ",\n".join(f"  {json.dumps(case)}" for case in cases)
    text = f'{{"source": "{source}", "cases": [\n{lines}\n]}}\n'
    (ROOT / "tests/cli/recorded_tasks.json").write_text(text)


if __name__ == "__main__":
    main()
