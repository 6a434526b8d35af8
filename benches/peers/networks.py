"""Networks of common families in PyTorch, for workloads with seeded weights."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int, taps: int = 3, stride: int = 1) -> nn.Conv2d:
    """Weights at the scale that keeps activations level from layer to layer."""
    layer = nn.Conv2d(inputs, outputs, taps, stride, taps // 2)
    nn.init.kaiming_normal_(layer.weight)
    return layer


def conv_silu(inputs: int, outputs: int, taps: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, taps, stride), nn.SiLU())


def stack(count: int, layer: Callable[[int], nn.Module]) -> nn.ModuleList:
    return nn.ModuleList(layer(position) for position in range(count))


class CrossStage(nn.Module):
    """Half of the channels pass through residual blocks, and all stages are joined."""

    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        half = outputs // 2
        self.first = conv_silu(inputs, outputs, 1)
        self.blocks = stack(
            blocks, lambda _: nn.Sequential(conv_silu(half, half), conv_silu(half, half))
        )
        self.last = conv_silu((2 + blocks) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """A one-stage detector with a feature pyramid, of the size of the smallest YOLO."""

    def __init__(self) -> None:
        super().__init__()
        widths, depths = [16, 32, 64, 128, 256], [1, 2, 2, 1]
        self.stem = conv_silu(3, 16, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_silu(narrow, wide, stride=2), CrossStage(wide, wide, depth))
            for narrow, wide, depth in zip(widths, widths[1:], depths)
        )
        self.squeeze, self.spread = conv_silu(256, 128, 1), conv_silu(512, 256, 1)
        self.merges = nn.ModuleList([CrossStage(384, 128, 1), CrossStage(192, 64, 1)])
        self.heads = nn.ModuleList(
            nn.Sequential(conv_silu(width, 80), conv_silu(80, 80), conv(80, 84, 1))
            for width in (256, 128, 64)
        )

    def forward(self, image: Tensor) -> Tensor:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        pooled = [self.squeeze(features.pop())]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        levels = [self.spread(torch.cat(pooled, 1))]
        for merge in self.merges:
            larger = functional.interpolate(levels[-1], scale_factor=2.0)
            levels.append(merge(torch.cat([larger, features.pop()], 1)))
        return torch.cat([head(x).flatten(2) for head, x in zip(self.heads, levels)], 2).sigmoid()


class Segmenter(nn.Module):
    """A U-Net with four levels."""

    def __init__(self) -> None:
        super().__init__()

        def pair(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                conv(inputs, outputs), nn.ReLU(), conv(outputs, outputs), nn.ReLU()
            )

        self.downs = stack(4, lambda level: pair(16 << level if level else 3, 32 << level))
        self.ups = stack(3, lambda level: nn.ConvTranspose2d(256 >> level, 128 >> level, 2, 2))
        self.merges = stack(3, lambda level: pair(256 >> level, 128 >> level))
        self.classes = conv(32, 21, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.downs:
            skips.append(down(functional.max_pool2d(skips[-1], 2) if skips else image))
        x = skips.pop()
        for up, merge in zip(self.ups, self.merges):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.classes(x).softmax(1)


class Upscaler(nn.Module):
    """Densely connected residual blocks and a pixel shuffle, as in super-resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.first = conv(3, 64)
        self.blocks = stack(3, lambda _: stack(5, lambda at: conv(64 + 32 * at, 32 << at // 4)))
        self.last = nn.Sequential(conv(64, 256), nn.PixelShuffle(2), nn.PReLU(64), conv(64, 3))

    def forward(self, image: Tensor) -> Tensor:
        x = self.first(image)
        for block in self.blocks:
            *growing, closing = block.children()
            parts = [x]
            for layer in growing:
                parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
            x = x + 0.2 * closing(torch.cat(parts, 1))
        return self.last(x)


class DiffusionBlock(nn.Module):
    """A level of a latent diffusion model: a residual block, and attention to itself and a prompt."""

    def __init__(self, width: int = 320) -> None:
        super().__init__()
        self.halves = stack(
            2, lambda _: nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), conv(width, width))
        )
        self.time = nn.Linear(1280, width)
        self.enter = nn.Sequential(nn.GroupNorm(32, width), conv(width, width, 1))
        self.norms = stack(3, lambda _: nn.LayerNorm(width))
        self.own = nn.MultiheadAttention(width, 8, batch_first=True)
        self.cross = nn.MultiheadAttention(width, 8, kdim=768, vdim=768, batch_first=True)
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = conv(width, width, 1)

    def forward(self, latent: Tensor, time: Tensor, prompt: Tensor) -> Tensor:
        shift = self.time(functional.silu(time))[:, :, None, None]
        latent = latent + self.halves[1](self.halves[0](latent) + shift)
        x = self.enter(latent).flatten(2).transpose(1, 2)
        normed = self.norms[0](x)
        x = x + self.own(normed, normed, normed, need_weights=False)[0]
        x = x + self.cross(self.norms[1](x), prompt, prompt, need_weights=False)[0]
        values, gates = self.widen(self.norms[2](x)).chunk(2, -1)
        x = x + self.narrow(values * functional.gelu(gates))
        return latent + self.leave(x.transpose(1, 2).reshape(latent.shape))


class SpeechEnhancer(nn.Module):
    """Strided convolutions with gates on a waveform, around two recurrent layers."""

    def __init__(self) -> None:
        super().__init__()
        widths = [1, 48, 96, 192, 384]
        self.downs = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(narrow, wide, 8, 4, 2), nn.ReLU(), nn.Conv1d(wide, 2 * wide, 1), nn.GLU(1)
            )
            for narrow, wide in itertools.pairwise(widths)
        )
        self.memory = nn.LSTM(384, 384, 2)
        self.ups = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(wide, 2 * wide, 1), nn.GLU(1), nn.ConvTranspose1d(wide, narrow, 8, 4, 2)
            )
            for narrow, wide in itertools.pairwise(widths)
        )

    def forward(self, wave: Tensor) -> Tensor:
        skips = [wave]
        for down in self.downs:
            skips.append(down(skips[-1]))
        x = self.memory(skips[-1].permute(2, 0, 1))[0].permute(1, 2, 0)
        for up in self.ups[::-1]:
            x = up(x.relu() + skips.pop())
        return x
