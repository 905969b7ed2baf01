"""The outliner's network: MobileNetV3-Large (Howard et al., 2019) under a light decoder."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

# Each block's kernel, hidden channels, output channels and stride, and the channels of its gate, if it has one.
_STAGES = (
    ((3, 64, 24, 2, 0), (3, 72, 24, 1, 0)),
    ((5, 72, 40, 2, 24), (5, 120, 40, 1, 32), (5, 120, 40, 1, 32)),
    ((3, 240, 80, 2, 0), (3, 200, 80, 1, 0), (3, 184, 80, 1, 0), (3, 184, 80, 1, 0)),
    ((3, 480, 112, 1, 120), (3, 672, 112, 1, 168)),
    ((5, 672, 160, 2, 168), (5, 960, 160, 1, 240)),
)
_RELU_STAGES = 2


def _layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Gate(nn.Sequential):
    """Squeeze and excitation."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1), nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(functional.adaptive_avg_pool2d(x, 1))


class _Block(nn.Sequential):
    def __init__(self, inputs: int, design: tuple[int, ...], activation: nn.Module) -> None:
        kernel, hidden, outputs, stride, gate = design
        super().__init__(
            *((_layer(inputs, hidden), activation) if hidden != inputs else ()),
            _layer(hidden, hidden, kernel, stride, hidden),
            activation,
            *((_Gate(hidden, gate),) if gate else ()),
            _layer(hidden, outputs),
        )
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.is_residual else super().forward(x)


class _Up(nn.Module):
    """Doubles the size of `coarse`, and sharpens it with the encoder's `fine` features."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.fine = nn.Conv2d(coarse, outputs, 1, bias=False), _layer(fine, outputs)
        self.mix = _layer(outputs, outputs, 3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix((_doubled(self.coarse(coarse)) + self.fine(fine)).relu_()).relu_()


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


class OutlineNetwork(nn.Module):
    """From grey values and prompts to two maps of log-odds: that a pixel is in the mass, and that it is malignant.

    `grey` is (batch, 1, rows, columns), with sides that are multiples of 32. `prompts` holds the box and the click,
    and like the result it has a quarter of the rows and columns.
    """

    def __init__(self) -> None:
        super().__init__()
        stages, inputs = [], 16
        for number, designs in enumerate(_STAGES):
            blocks = []
            for design in designs:
                blocks.append(_Block(inputs, design, nn.ReLU(True) if number < _RELU_STAGES else nn.Hardswish()))
                inputs = design[2]
            stages.append(nn.Sequential(*blocks))
        self.stem = nn.Sequential(
            _layer(1, 16, 3, 2), nn.Hardswish(), _Block(16, (3, 16, 16, 1, 0), nn.ReLU(True)), stages[0]
        )
        self.stages = nn.ModuleList([stages[1], nn.Sequential(*stages[2], *stages[3]), stages[4]])
        self.prompted = nn.Conv2d(3, 24, 1, bias=False)
        nn.init.normal_(self.prompted.weight, std=0.3)
        self.ups = nn.ModuleList([_Up(160, 112, 64), _Up(64, 40, 40), _Up(40, 27, 24)])
        self.mass, self.malignant = nn.Conv2d(24, 1, 3, padding=1), nn.Conv2d(160, 1, 1)

    def forward(self, grey: Tensor, prompts: Tensor) -> Tensor:
        centred = grey - grey.mean((2, 3), keepdim=True)
        grey = centred / (centred * centred).mean((2, 3), keepdim=True).add(1e-6).sqrt()
        early = self.stem(grey.contiguous(memory_format=torch.channels_last))
        hints = torch.cat([3 * prompts, functional.avg_pool2d(grey, 4)], 1)
        hints = hints.contiguous(memory_format=torch.channels_last)
        skips, x = [torch.cat([early, hints], 1)], early + self.prompted(hints)
        for stage in self.stages:
            skips.append(x := stage(x))
        malignant = functional.interpolate(self.malignant(skips.pop()), scale_factor=8.0, mode="bilinear")
        for up in self.ups:
            x = up(x, skips.pop())
        return torch.cat([self.mass(x), malignant], 1)

    def start_from(self, imagenet: Mapping[str, Tensor]) -> None:
        """Fill the encoder from timm's `mobilenetv3_large_100`, whose layers come in the same order."""
        order = ("conv_stem", "conv_pw", "bn1", "conv_dw", "bn2", "se", "conv_pwl", "bn3")
        first = ("conv_dw", "bn1", "conv_pw", "bn2")
        blocks = [f"blocks.{n + 1}.{k}" for n, designs in enumerate(_STAGES) for k in range(len(designs))]
        names = ["conv_stem", "bn1", *(f"blocks.0.0.{each}" for each in first)]
        for block in blocks:
            for each in order[1:]:
                names += [f"{block}.se.conv_reduce", f"{block}.se.conv_expand"] if each == "se" else [f"{block}.{each}"]
        layers = [each for each in (*self.stem.modules(), *self.stages.modules()) if hasattr(each, "weight")]
        for layer, name in zip(layers, [name for name in names if f"{name}.weight" in imagenet], strict=True):
            own = {key: imagenet[f"{name}.{key}"] for key in layer.state_dict()}
            if name == "conv_stem":  # from three colours to grey
                own["weight"] = own["weight"].sum(1, keepdim=True)
            layer.load_state_dict(own)
