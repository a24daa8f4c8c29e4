"""Writes the ONNX files in tests/onnx, and what PyTorch makes of their network in float64."""

import json
from collections.abc import Iterator

import onnx
import torch
from torch import nn
from torch.nn import functional

from benchmarks.common.launch import ROOT
from benchmarks.peer.exported import EXPORTS
from benchmarks.record.case import brief

FOLDER = ROOT / "tests/onnx"
SAMPLES, HEIGHT, WIDTH, CHANNELS, CLASSES, STEPS = 4, 8, 6, 3, 4, 3


class Sampler(nn.Module):
    """A little of MobileNet, ConvNeXt, DenseNet, ShuffleNet and a U-Net."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.SiLU()
        )
        self.depthwise = nn.Sequential(
            nn.Conv2d(8, 8, 3, 1, 1, groups=8, bias=False),
            nn.BatchNorm2d(8, eps=1e-3, momentum=0.25),
            nn.Hardswish(),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.mixer = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 6), nn.GELU(), nn.Linear(6, 8))
        self.layer_scale = nn.Parameter(torch.linspace(0.5, 1, 8).reshape(8, 1, 1))
        self.norm = nn.GroupNorm(2, 16)
        self.up = nn.ConvTranspose2d(16, 4, 2, 2)
        self.fc = nn.Linear(4, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first = self.stem(x)
        x = self.depthwise(first)
        x = x * self.gate(x)
        x = x + self.layer_scale * self.mixer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        x = self.norm(torch.cat([first, x], 1))
        n, c, h, w = x.shape
        x = x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)
        x = functional.interpolate(self.up(x), size=(5, 7), mode="bilinear").tanh()
        x = functional.adaptive_avg_pool2d(x.contiguous(memory_format=torch.channels_last), 1)
        logits: torch.Tensor = self.fc(x.flatten(1))
        return logits


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def write_file(model: nn.Module, x: torch.Tensor, how: str) -> None:
    """Without the exporter's notes on each node, which quote this machine's paths."""
    path = FOLDER / f"{how}.onnx"
    torch.onnx.export(model, (x,), path, external_data=False, verbose=False, **EXPORTS[how])
    file = onnx.load(path)
    for node in all_nodes(file.graph):
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    file.graph.ClearField("value_info")
    (FOLDER / f"{how}.data").unlink(missing_ok=True)
    onnx.save(
        file,
        path,
        save_as_external_data=how == "dynamo",
        location=f"{how}.data",
        size_threshold=256,
    )


def main() -> None:
    torch.manual_seed(0)
    model = Sampler().eval()
    count = SAMPLES * HEIGHT * WIDTH * CHANNELS
    x = (
        ((torch.arange(count) * 37 % 251) / 64 - 2)
        .reshape(SAMPLES, HEIGHT, WIDTH, -1)
        .movedim(-1, 1)
    )
    for how in ("torchscript", "dynamo", "torchscript-13", "dynamo-default", "torchscript-default"):
        write_file(model, x[:2].contiguous(), how)
    model, x = model.double(), x.double()
    record: dict[str, object] = {
        "shapes": {name: list(tensor.shape) for name, tensor in model.state_dict().items()},
        "before": [brief(value) for value in model(x).flatten().tolist()],
    }
    optimizer = torch.optim.SGD(model.train().parameters(), 0.1, 0.9)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.autograd.backward(functional.cross_entropy(model(x), torch.arange(SAMPLES)))
        optimizer.step()
    record["after"] = [brief(value) for value in model.eval()(x).flatten().tolist()]
    (FOLDER / "recorded.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
