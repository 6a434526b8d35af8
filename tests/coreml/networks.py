"""Networks from PyTorch, with seeded weights, converted as a user would convert them."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import coremltools as ct
import coremltools.optimize.coreml as compress
import numpy as np
import torch
from cases import F16_TOLERANCE, F32_TOLERANCE, Call, Case, Group
from torch import Tensor, nn
from torch.nn import functional

GROUP = Group()
F32, F16 = ct.precision.FLOAT32, ct.precision.FLOAT16
TOLERANCES = {F32: F32_TOLERANCE, F16: F16_TOLERANCE}
torch.set_grad_enabled(False)


def convert(model: nn.Module, example: Sequence[Tensor], inputs: list, **options: Any) -> Any:
    defaults = {"compute_precision": F32, "minimum_deployment_target": ct.target.iOS18}
    traced = torch.jit.trace(model.eval(), tuple(example), check_trace=False)
    return ct.convert(traced, inputs=inputs, skip_model_load=True, **defaults | options)


def call(model: nn.Module, x: Tensor, *flags: str) -> Call:
    results = model(x)
    results = results if isinstance(results, tuple) else [results]
    return Call({"x": x.numpy()}, [y.numpy() for y in results], flags)


def network(
    make: Any,
    shapes: Sequence[tuple[int, ...]],
    declared: Any = None,
    operators: Sequence[str] = (),
    precision: Any = F32,
    target: Any = ct.target.iOS18,
) -> Any:
    """A case for a model of one input, which is called once for each of the shapes."""

    def build(package: Path) -> Case:
        torch.manual_seed(0)
        model = make().eval()
        takes_tokens = isinstance(model, Encoder)
        inputs = [
            torch.randint(VOCABULARY, shape, dtype=torch.int32)
            if takes_tokens
            else torch.randn(shape)
            for shape in shapes
        ]
        x = ct.TensorType("x", declared or shapes[0], dtype=inputs[0].numpy().dtype.type)
        options = {"compute_precision": precision, "minimum_deployment_target": target}
        convert(model, inputs[:1], [x], **options).save(package)
        calls = [call(model, x) for x in inputs]
        return Case(calls, TOLERANCES[precision], operators, is_saved=declared is not None)

    return build


# Convolutional networks


def with_statistics(model: nn.Module) -> nn.Module:
    """Batch norms that do something."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.bias.normal_(std=0.2)
    model.train()(torch.randn(4, 3, 64, 64))
    return model


def normed(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = normed(inputs, outputs, 3, stride), normed(outputs, outputs, 3)
        self.branch = nn.Sequential(first, nn.ReLU(), second)
        self.shortcut = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


def resnet18() -> nn.Module:
    stem = [normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    blocks = [Residual(*pair) for pair in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    return with_statistics(nn.Sequential(*stem, *blocks, *head))


def separable() -> nn.Module:
    depthwise = [normed(3, 24, 3, 2), nn.Hardswish(), normed(24, 24, 5, 2, groups=24), nn.ReLU6()]
    pointwise = [normed(24, 16, 1), nn.SiLU(), nn.GroupNorm(4, 16), nn.Hardsigmoid()]
    return with_statistics(
        nn.Sequential(*depthwise, *pointwise, nn.MaxPool2d(3, 2, ceil_mode=True))
    )


class Segmenter(nn.Module):
    """Down and up again, in each of the ways that PyTorch has."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.InstanceNorm2d(8, affine=True),
            nn.PReLU(8),
            nn.AvgPool2d(2),
            nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=2),
            nn.LocalResponseNorm(4, alpha=0.5),
        )
        self.ups = nn.ModuleList([
            nn.ConvTranspose2d(8, 2, 3, stride=2, padding=1, output_padding=1),
            nn.Upsample(scale_factor=2),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
            nn.PixelShuffle(2),
        ])  # fmt: skip

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        small = self.down(x)
        grid = x[:, :2].permute(0, 2, 3, 1)
        warped = functional.grid_sample(small, grid, padding_mode="reflection", align_corners=False)
        return (*[up(small) for up in self.ups], warped)


GROUP.add(network(resnet18, [(1, 3, 224, 224)]), "resnet18")
GROUP.add(network(resnet18, [(1, 3, 224, 224)], precision=F16), "resnet18_f16")
GROUP.add(network(separable, [(2, 3, 64, 64)], target=ct.target.iOS15), "separable_ios15")
SIDES = (ct.RangeDim(1, 4), 3, ct.RangeDim(8, 64), ct.RangeDim(8, 64))
GROUP.add(network(Segmenter, [(1, 3, 16, 16), (3, 3, 10, 24)], SIDES), "segmenter_ranges")


def exported(make: Any, shape: tuple[int, ...], has_dynamic_batch: bool = False) -> Any:
    """A case that goes through `torch.export`, which gives other operators than a trace does."""

    def build(package: Path) -> Case:
        torch.manual_seed(0)
        model = make().eval()
        takes_tokens = isinstance(model, Encoder)
        x = torch.randint(VOCABULARY, shape).int() if takes_tokens else torch.randn(shape)
        axes = [{0: torch.export.Dim("batch", max=8)}] if has_dynamic_batch else None
        program = torch.export.export(model, (x,), dynamic_shapes=axes).run_decompositions({})
        options = {"compute_precision": F32, "minimum_deployment_target": ct.target.iOS18}
        converted = ct.convert(program, skip_model_load=True, **options)
        converted.save(package)
        name = converted.get_spec().description.input[0].name
        batches = [x, x[:1]] if has_dynamic_batch else [x]
        return Case([Call({name: each.numpy()}, call(model, each).expected) for each in batches])

    return build


GROUP.add(exported(resnet18, (3, 3, 64, 64), has_dynamic_batch=True), "exported_resnet18")
GROUP.add(exported(separable, (3, 3, 64, 64)), "exported_separable")
GROUP.add(exported(Segmenter, (1, 3, 16, 16)), "exported_segmenter")
GROUP.add(exported(lambda: Encoder(), (2, 12)), "exported_encoder")


@GROUP.add
def image_classifier(package: Path) -> Case:
    """Pixels in, and a label's position and the probabilities out."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 5, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Softmax(1)
    ).eval()
    pixels, bias = torch.randint(256, (1, 3, 8, 8)).float(), [-0.5, -1.0, 0.0]
    image = ct.ImageType("x", pixels.shape, scale=1 / 128, bias=bias)
    labels = ct.ClassifierConfig(list("abcde"))
    convert(model, [pixels], [image], classifier_config=labels).save(package)
    probabilities = model(pixels / 128 + torch.tensor(bias)[:, None, None])[0].numpy()
    return Case([Call({"x": pixels.numpy()}, [probabilities.argmax(), probabilities])])


# Transformers

VOCABULARY, WIDTH, HEADS, POSITIONS = 100, 64, 4, 32


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256), nn.GELU(), nn.Linear(256, WIDTH)
        )

    def heads(self, x: Tensor) -> list[Tensor]:
        parts = self.mix(self.norm(x)).chunk(3, -1)
        return [
            part.reshape(x.shape[0], x.shape[1], HEADS, WIDTH // HEADS).transpose(1, 2)
            for part in parts
        ]

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.layers = nn.ModuleList([Layer(), Layer()])
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        for layer in self.layers:
            x = layer.finish(x, functional.scaled_dot_product_attention(*layer.heads(x)))
        return self.head(x)


class Decoder(Encoder):
    """It keeps its keys and values in states. The mask's width says how many there are."""

    def __init__(self) -> None:
        super().__init__()
        for name in ["keys", "values"]:
            self.register_buffer(name, torch.zeros(2, 1, HEADS, POSITIONS, WIDTH // HEADS))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        end = mask.shape[-1]
        start = end - tokens.shape[1]
        x = self.words(tokens) + self.places(torch.arange(start, end))
        for at, layer in enumerate(self.layers):
            queries, keys, values = layer.heads(x)
            self.keys[at, :, :, start:end] = keys
            self.values[at, :, :, start:end] = values
            seen = self.keys[at, :, :, :end], self.values[at, :, :, :end]
            x = layer.finish(x, functional.scaled_dot_product_attention(queries, *seen, mask))
        return self.head(x)


def torch_transformer() -> nn.Module:
    torch.backends.mha.set_fastpath_enabled(False)
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 128, batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


TOKENS, RANGES = [(2, 9), (1, 1), (3, POSITIONS)], (ct.RangeDim(1, 4), ct.RangeDim(1, POSITIONS))
ATTENTION = ["scaled_dot_product_attention"]
GROUP.add(network(torch_transformer, [(2, 9, WIDTH)]), "transformer")
GROUP.add(network(Encoder, TOKENS, RANGES, ATTENTION), "encoder_ranges")
GROUP.add(network(Encoder, TOKENS, RANGES, ATTENTION, F16), "encoder_ranges_f16")
GROUP.add(network(Encoder, TOKENS, RANGES, ["matmul"], F16, ct.target.iOS16), "encoder_ios16_f16")
GROUP.add(network(Encoder, TOKENS, ct.EnumeratedShapes(TOKENS)), "encoder_enumerated")


@GROUP.add
def decoder_states(package: Path) -> Case:
    """A prompt, and then a token at a time, each call starting from the states of the last."""
    torch.manual_seed(0)
    model, tokens = Decoder().eval(), torch.randint(VOCABULARY, (1, 7), dtype=torch.int32)
    mask = torch.full((1, 1, 7, 7), -torch.inf).triu(1)
    new, seen = ct.RangeDim(1, POSITIONS), ct.RangeDim(1, POSITIONS)
    inputs = [
        ct.TensorType("tokens", (1, new), np.int32),
        ct.TensorType("mask", (1, 1, new, seen), np.float16),
    ]
    cache = ct.TensorType(shape=model.keys.shape, dtype=np.float16)
    states = [ct.StateType(cache, name) for name in ["keys", "values"]]
    convert(model, [tokens, mask], inputs, states=states, compute_precision=F16).save(package)
    calls = []
    for cache in model.buffers():
        cache.zero_()
    for start, end in [(0, 5), (5, 6), (6, 7)]:
        step = {"tokens": tokens[:, start:end], "mask": mask[..., start:end, :end].half()}
        before = {name: cache.half() for name, cache in model.named_buffers()}
        results = [model(step["tokens"], step["mask"].float()), *model.buffers()]
        arrays = {name: x.numpy() for name, x in (step | before).items()}
        calls.append(Call(arrays, [y.numpy().copy() for y in results]))
    return Case(calls, F16_TOLERANCE, ["write_state", "slice_update"], is_saved=True)


# Recurrent networks


class Recurrent(nn.Module):
    def __init__(self, kind: Any, **options: Any) -> None:
        super().__init__()
        self.layers = kind(10, 16, batch_first=True, **options)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        steps, last = self.layers(x)
        return (steps, *last) if isinstance(last, tuple) else (steps, last)


STEPS, TIMES = [(2, 7, 10), (2, 1, 10), (2, 40, 10)], (2, ct.RangeDim(1, 64), 10)
for kind, operator in [(nn.LSTM, "lstm"), (nn.GRU, "while_loop")]:
    deep, name = partial(Recurrent, kind, num_layers=2, bidirectional=True), kind.__name__.lower()
    GROUP.add(network(deep, STEPS, TIMES, [operator]), name)
    GROUP.add(network(partial(Recurrent, kind), STEPS, TIMES, [operator], F16), f"{name}_f16")
GROUP.add(network(partial(Recurrent, nn.RNN), STEPS[:1], None, ["rnn"]), "rnn")


# Packages that coremltools has edited


def perceptron() -> nn.Module:
    torch.manual_seed(0)
    layers = [nn.Conv2d(8, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(256, 320)]
    return nn.Sequential(*layers, nn.Tanh(), nn.Linear(320, 32)).eval()


@GROUP.add
def several_functions(package: Path) -> Case:
    """Two functions with inputs of one name and different shapes, which share their weights."""
    whole, functions, calls = perceptron(), ct.utils.MultiFunctionDescriptor(), []
    for name, model, shape in [("whole", whole, (2, 8, 4, 4)), ("tail", whole[3:], (5, 256))]:
        x, part = torch.randn(shape), package.with_name(f"{name}.mlpackage")
        convert(model, [x], [ct.TensorType("x", shape, np.float32)]).save(part)
        functions.add_function(str(part), "main", name)
        calls.append(call(model, x, "--function", name))
    functions.default_function_name = "whole"
    ct.utils.save_multifunction(functions, str(package))
    return Case(calls, is_saved=True)


def compressed(
    operator: str, *steps: Any, precision: Any = F32, target: Any = ct.target.iOS18
) -> Any:
    """PyTorch is given the weights that coremltools itself expands the compressed ones to."""

    def build(package: Path) -> Case:
        model, x = perceptron(), torch.randn(2, 8, 4, 4)
        options = {"compute_precision": precision, "minimum_deployment_target": target}
        converted = convert(model, [x], [ct.TensorType("x", x.shape, np.float32)], **options)
        for count, (function, config) in enumerate(steps):
            jointly = {"joint_compression": True} if count else {}
            converted = function(converted, compress.OptimizationConfig(config), **jointly)
        converted.save(package)
        expanded = compress.get_weights_metadata(compress.decompress_weights(converted))
        by_shape = {weight.val.shape: weight.val for weight in expanded.values()}
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.copy_(torch.tensor(by_shape[tuple(weight.shape)]))
        return Case([call(model, x)], TOLERANCES[precision], [f"constexpr_{operator}"], True)

    return build


def palette(bits: int, **options: Any) -> Any:
    return compress.palettize_weights, compress.OpPalettizerConfig("uniform", bits, **options)


def linear(dtype: str, **options: Any) -> Any:
    config = compress.OpLinearQuantizerConfig(mode="linear", dtype=dtype, **options)
    return compress.linear_quantize_weights, config


PRUNED = compress.prune_weights, compress.OpMagnitudePrunerConfig(target_sparsity=0.6)
IOS16, GROUPED = ct.target.iOS16, {"granularity": "per_grouped_channel", "group_size": 8}
BLOCKS = {"granularity": "per_block", "block_size": 8}
for name, build in {
    "palette_6_bits_ios16": compressed("lut_to_dense", palette(6), target=IOS16),
    "palette_4_bits_f16": compressed("lut_to_dense", palette(4), precision=F16),
    "palette_3_bits_grouped": compressed("lut_to_dense", palette(3, **GROUPED)),
    "palette_of_int8": compressed(
        "blockwise_shift_scale", palette(4), linear("int8", granularity="per_tensor")
    ),
    "int8_ios16": compressed("affine_dequantize", linear("int8"), target=IOS16),
    "int8_f16": compressed("blockwise_shift_scale", linear("int8"), precision=F16),
    "int4_blocks": compressed("blockwise_shift_scale", linear("int4", **BLOCKS)),
    "pruned_ios16": compressed("sparse_to_dense", PRUNED, target=IOS16),
    "pruned_palette": compressed("lut_to_sparse", PRUNED, palette(4)),
    "pruned_uint8": compressed("sparse_blockwise_shift_scale", PRUNED, linear("uint8")),
}.items():
    GROUP.add(build, name)
