"""rondo's built-in networks in PyTorch, for signals, images and volumes.

The ResNets have the structure and tensor names of torchvision's, and for images are torchvision's
own. The U-Net has those of segmentation_models_pytorch's Unet.
"""

from dataclasses import dataclass

import torch
import torchvision
from torch import nn

# The blocks in each stage, and whether they are bottlenecks.
LARGE = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}
SMALL = {f"resnet{6 * n + 2}": ((n, n, n), False) for n in (1, 2, 3, 5, 7, 9, 18)}
RESNETS = SMALL | LARGE


@dataclass(frozen=True)
class Layers:
    """Makes the layers of one number of spatial dimensions."""

    dimensions: int

    def conv(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, *, bias: bool = False
    ) -> nn.Module:
        kind = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[self.dimensions - 1]
        conv = kind(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
        nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
        return conv

    def norm(self, channels: int) -> nn.Module:
        return (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)[self.dimensions - 1](channels)

    def pool(self) -> nn.Module:
        return (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d)[self.dimensions - 1](3, 2, 1)


class Block(nn.Module):
    def __init__(
        self, make: Layers, inputs: int, width: int, stride: int, *, bottleneck: bool
    ) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        self.conv1 = make.conv(inputs, width, *((1, 1) if bottleneck else (3, stride)))
        self.bn1 = make.norm(width)
        self.conv2 = make.conv(width, width, 3, stride if bottleneck else 1)
        self.bn2 = make.norm(width)
        self.conv3 = make.conv(width, self.outputs, 1) if bottleneck else None
        self.bn3 = make.norm(self.outputs) if bottleneck else None
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != self.outputs:
            shortcut = make.conv(inputs, self.outputs, 1, stride)
            self.downsample = nn.Sequential(shortcut, make.norm(self.outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.conv3 is not None and self.bn3 is not None:
            y = self.bn3(self.conv3(y.relu_()))
        y += self.downsample(x)
        return y.relu_()


class ResNet(nn.Module):
    """With no classes, an encoder. A small one has three stages, 16 to 64 wide, and no max-pool."""

    def __init__(self, make: Layers, name: str, channels: int, classes: int | None) -> None:
        super().__init__()
        stages, bottleneck = RESNETS[name]
        small = name in SMALL
        width = inputs = 16 if small else 64
        self.conv1 = make.conv(channels, width, *((3, 1) if small else (7, 2)))
        self.bn1 = make.norm(width)
        self.maxpool = None if small else make.pool()
        self.widths = [] if small else [width]  # of the features
        self.stages = []
        for stage, count in enumerate(stages):
            blocks = []
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                blocks.append(Block(make, inputs, width << stage, stride, bottleneck=bottleneck))
                inputs = blocks[-1].outputs
            self.stages.append(f"layer{stage + 1}")
            self.add_module(self.stages[-1], nn.Sequential(*blocks))
            self.widths.append(inputs)
        self.fc = nn.Identity() if classes is None else nn.Linear(inputs, classes)

    def features(self, x: torch.Tensor) -> list[torch.Tensor]:
        """The last value at each resolution, from the finest."""
        features = []
        x = self.bn1(self.conv1(x)).relu_()
        if self.maxpool is not None:
            features.append(x)
            x = self.maxpool(x)
        for stage in self.stages:
            x = self.get_submodule(stage)(x)
            features.append(x)
        return features

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        last = self.features(x)[-1]
        return self.fc(last.mean(dim=tuple(range(2, last.dim()))))


class DecoderBlock(nn.Module):
    def __init__(self, make: Layers, inputs: int, width: int) -> None:
        super().__init__()
        convs = make.conv(inputs, width, 3), make.conv(width, width, 3)
        for conv in convs:
            nn.init.kaiming_uniform_(conv.get_parameter("weight"), nonlinearity="relu")
        self.conv1, self.conv2 = (
            nn.Sequential(conv, make.norm(width), nn.ReLU(inplace=True)) for conv in convs
        )

    def forward(self, x: torch.Tensor, size: torch.Size, skip: torch.Tensor | None) -> torch.Tensor:
        x = nn.functional.interpolate(x, size=size, mode="nearest")
        return self.conv2(self.conv1(x if skip is None else torch.cat([x, skip], dim=1)))


class UNet(nn.Module):
    def __init__(self, make: Layers, encoder: str, channels: int, outputs: int) -> None:
        super().__init__()
        self.encoder = ResNet(make, encoder, channels, None)
        inputs, *skips = [*reversed(self.encoder.widths), *([] if encoder in SMALL else [0])]
        self.decoder = nn.Module()
        self.decoder.blocks = blocks = nn.ModuleList()
        for index, skip in enumerate(skips):
            width = 16 << (len(skips) - 1 - index)
            blocks.append(DecoderBlock(make, inputs + skip, width))
            inputs = width
        head = make.conv(inputs, outputs, 3, bias=True)
        nn.init.xavier_uniform_(head.get_parameter("weight"))
        nn.init.zeros_(head.get_parameter("bias"))
        self.segmentation_head = nn.Sequential(head)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.encoder.features(x)
        y = features.pop()
        for block in self.get_submodule("decoder.blocks").children():
            skip = features.pop() if features else None
            y = block(y, (x if skip is None else skip).shape[2:], skip)
        return self.segmentation_head(y)


def build_model(
    name: str, channels: int, classes: int, dimensions: int = 2, encoder: str = "resnet18"
) -> nn.Module:
    """The network of `rondo train --model NAME`, with the same tensor names."""
    if (resnet := encoder if name == "unet" else name) not in RESNETS:
        raise ValueError(f"unknown model {resnet}; choose from {', '.join(RESNETS)}")
    make = Layers(dimensions)
    if name == "unet":
        return UNet(make, encoder, channels, classes)
    if name in SMALL or dimensions != 2:
        return ResNet(make, name, channels, classes)
    model = torchvision.models.get_model(name, num_classes=classes)
    model.conv1 = make.conv(channels, 64, 7, 2)
    return model
