"""Networks of torchvision, timm and our own, and their ONNX files from PyTorch's two exporters."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
import torchvision
from torch import nn

CLASSES = 5


class UNet(nn.Module):
    """Two levels, with transposed convolutions on the way up."""

    def __init__(self, classes: int, width: int = 32) -> None:
        super().__init__()
        self.down = nn.ModuleList([self.block(3, width), self.block(width, 2 * width)])
        self.bottom = self.block(2 * width, 4 * width)
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * k * width, k * width, 2, 2) for k in (2, 1))
        self.merge = nn.ModuleList(self.block(2 * k * width, k * width) for k in (2, 1))
        self.head = nn.Conv2d(width, classes, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Sequential:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
            nn.GroupNorm(8, outputs),
            nn.SiLU(),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def signal_network(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(3, 64, 7, stride=2, padding=3, bias=False),
        nn.BatchNorm1d(64, eps=1e-3, momentum=0.03),
        nn.ReLU(),
        nn.MaxPool1d(3, 2, ceil_mode=True),
        nn.Conv1d(64, 128, 5, padding=4, dilation=2, bias=False),
        nn.BatchNorm1d(128),
        nn.GELU(),
        nn.Conv1d(128, 128, 3, padding=1, padding_mode="replicate"),
        nn.PReLU(),
        nn.AvgPool1d(13),
        nn.Flatten(),
        nn.Linear(512, classes),
    )


class MainOutput(nn.Module):
    """Gives a tensor where torchvision's segmentation networks give a dict, under their names."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self._modules.update(inner._modules)
        self.inner = [inner]  # in a list, so that its tensors are not named twice

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.inner[0](x)["out"]


OWN: dict[str, Callable[[int], nn.Module]] = {"unet": UNet, "signal": signal_network}


@dataclass(frozen=True)
class Network:
    name: str  # ours, torchvision's, or timm's after "timm."
    extents: tuple[int, ...]  # of the input, which has 3 channels

    @property
    def dense(self) -> bool:
        return self.name.startswith(("unet", "deeplabv3", "fcn", "lraspp"))

    def construct(self, classes: int) -> nn.Module:
        if self.name in OWN:
            return OWN[self.name](classes)
        if self.name.startswith("timm."):
            return timm.create_model(self.name.removeprefix("timm."), num_classes=classes)
        build = torchvision.models.get_model_builder(self.name)
        if self.dense:
            return MainOutput(build(num_classes=classes, weights_backbone=None))
        if self.name in ("googlenet", "inception_v3"):
            return build(
                num_classes=classes, aux_logits=False, init_weights=False, transform_input=True
            )
        return build(num_classes=classes)

    def build(self, classes: int = CLASSES, *, random_layers: bool = False) -> nn.Module:
        """Always with the same weights. No tensor is left at a value that would hide a fault."""
        torch.manual_seed(0)
        model = self.construct(classes)
        for module in model.modules():
            if not random_layers and isinstance(
                module, nn.Dropout | torchvision.ops.StochasticDepth
            ):
                module.p = 0.0
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point() and tensor.min() == tensor.max():
                centre = 1.0 if name.endswith("running_var") or tensor.max() == 1 else 0.2
                tensor.uniform_(0.75 * centre, 1.25 * centre)
        return model


# How each file is written. KEEPING keeps batch norm, and is what the manual gives.
KEEPING = {"do_constant_folding": False, "optimize": False}
PRESERVING = {"training": torch.onnx.TrainingMode.PRESERVE, **KEEPING}
EXPORTS: dict[str, dict[str, object]] = {
    "torchscript": {"dynamo": False, **KEEPING},
    "dynamo": {"dynamo": True, **KEEPING},
    "torchscript-dropout": {"dynamo": False, **PRESERVING},
    "dynamo-dropout": {"dynamo": True, **PRESERVING},
    "torchscript-13": {
        "dynamo": False,
        "opset_version": 13,
        "input_names": ["x"],
        "dynamic_axes": {"x": {0: "N"}},
        **KEEPING,
    },
    "dynamo-21": {"dynamo": True, "opset_version": 21, **KEEPING},
    "torchscript-default": {"dynamo": False},
    "dynamo-default": {"dynamo": True},
}


def export(network: Network, how: str, folder: Path, classes: int = CLASSES) -> Path:
    """The file in `folder`, which is written only if it is not there yet."""
    path = folder / f"{network.name}-{'x'.join(map(str, network.extents))}-{classes}-{how}.onnx"
    if not path.exists():
        drops = how.endswith("dropout")
        model = network.build(classes, random_layers=drops).train(drops)
        for module in model.modules():
            if hasattr(module, "running_mean"):
                module.eval()
        example = torch.randn(2, 3, *network.extents)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(model, (example,), path, verbose=False, **EXPORTS[how])
    return path
