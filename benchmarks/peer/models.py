"""rondo's built-in networks in PyTorch, made of torchvision's own parts."""

import torch
import torchvision
from torch import nn
from torchvision.models.resnet import BasicBlock, conv1x1, conv3x3

LARGE = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
SMALL = ("resnet8", "resnet14", "resnet20", "resnet32", "resnet44", "resnet56", "resnet110")


def stage(inputs: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    downsample = None
    if stride != 1 or inputs != width:
        downsample = nn.Sequential(conv1x1(inputs, width, stride), nn.BatchNorm2d(width))
    first = BasicBlock(inputs, width, stride, downsample)
    return nn.Sequential(first, *(BasicBlock(width, width) for _ in range(blocks - 1)))


class SmallResNet(nn.Module):
    """The ResNet for small images: three stages, 16, 32 and 64 wide, and no max-pool."""

    def __init__(self, depth: int, channels: int, classes: int) -> None:
        super().__init__()
        blocks = (depth - 2) // 6
        self.conv1 = conv3x3(channels, 16)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1 = stage(16, 16, blocks, stride=1)
        self.layer2 = stage(16, 32, blocks, stride=2)
        self.layer3 = stage(32, 64, blocks, stride=2)
        self.fc = nn.Linear(64, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.bn1(self.conv1(x)).relu_()
        x = self.layer3(self.layer2(self.layer1(x)))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def build_model(name: str, channels: int, classes: int) -> nn.Module:
    """The network of `rondo train --model NAME`, with the same tensor names."""
    if name in SMALL:
        model = SmallResNet(int(name.removeprefix("resnet")), channels, classes)
    elif name in LARGE:
        model = torchvision.models.get_model(name, num_classes=classes)
        model.conv1 = nn.Conv2d(channels, 64, kernel_size=7, stride=2, padding=3, bias=False)
    else:
        raise ValueError(f"unknown model {name}; choose from {', '.join(SMALL + LARGE)}")
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return model
