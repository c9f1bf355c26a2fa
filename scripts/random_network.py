"""Layers with seeded random weights, and scales that keep their outputs spread over INT8."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from expect import Array
from numpy.typing import ArrayLike
from tflite_writer import Writer

Choice = TypeVar("Choice")
Pair = tuple[int, int]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    number: int
    shape: Shape
    scale: float
    zero: int
    dtype: str


def windows(size: int, taps: int, stride: int, dilation: int, same: bool) -> int:
    return math.ceil((size if same else size - (taps - 1) * dilation) / stride)


class Network(Writer):
    """An activation is its code: 1 for RELU, 2 for RELU_N1_TO_1 and 3 for RELU6.

    New tensors have the type `dtype`. Scales and zero points are given as they would be for int8.
    """

    def __init__(self, seed: int, runs: int) -> None:
        super().__init__()
        self.random, self.runs = np.random.default_rng(seed), runs
        self.inputs: list[Array] = []
        self.dtype = "int8"

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.random.integers(len(choices))]

    def noise(self, shape: Shape, dtype: str = "") -> Array:
        limits = np.iinfo(dtype or self.dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(limits.dtype)

    def exact(self, shape: Shape, scale: float, zero: int, dtype: str) -> Value:
        scale = float(np.float32(scale))
        is_plain = dtype == "float32" or not scale
        number = self.tensor(dtype, shape, None if is_plain else scale, zero)
        return Value(number, shape, scale, zero, dtype)

    def value(
        self, shape: Shape, scale: float = 0.0, zero: int | None = None, dtype: str = ""
    ) -> Value:
        scale, dtype = scale or self.random.uniform(0.03, 0.08), dtype or self.dtype
        zero = int(self.random.integers(-60, 60)) if zero is None else zero
        if dtype == "int16":
            return self.exact(shape, scale / 256, 0, dtype)
        return self.exact(shape, scale, zero + 128 * (dtype == "uint8"), dtype)

    def input(self, *shape: int, scale: float = 0.0, zero: int | None = None) -> Value:
        return self.given(self.value(shape, scale, zero), self.noise((self.runs, *shape)))

    def given(self, value: Value, data: Array) -> Value:
        self.graph.inputs.append(value.number)
        self.inputs.append(data)
        return value

    def fixed(self, *shape: int) -> Value:
        scale, zero = (0.04 / 256, 0) if self.dtype == "int16" else (0.04, 7)
        return Value(self.constant(self.noise(shape), scale, zero), shape, scale, zero, self.dtype)

    def integers(self, values: ArrayLike, dtype: str = "int32") -> int:
        return self.constant(np.array(values, dtype))

    def apply(
        self,
        name: str,
        inputs: list[Value | int],
        output: Value,
        options: str = "",
        **fields: object,
    ) -> Value:
        numbers = [x.number if isinstance(x, Value) else x for x in inputs]
        self.operator(name, numbers, output.number, options, **fields)
        return output

    def like(self, x: Value, shape: Shape) -> Value:
        return self.exact(shape, x.scale, x.zero, x.dtype)

    def filter(self, x: Value, shape: Shape, axis: int, biased: bool = True) -> list[Value | int]:
        """The inputs of a layer whose weights have their output channels along `axis`."""
        count = shape[axis]
        is_unsigned, is_wide = x.dtype == "uint8", x.dtype == "int16"
        spread = self.random.uniform(0.5, 1.5, 1 if is_unsigned else self.pick(1, count, count))
        scales = spread / (100 * math.sqrt(math.prod(shape) / count))
        zero = self.pick(0, 101, 128, 140, 255) if is_unsigned else 0
        values = self.noise(shape, "uint8" if is_unsigned else "int8")
        weights = self.constant(values, scales, zero, axis)
        bias = self.random.integers(-3000, 3000, count).astype("int64" if is_wide else "int32")
        return [x, weights, self.constant(bias, x.scale * scales) if biased else -1]

    def conv(
        self,
        x: Value,
        channels: int,
        taps: Pair = (3, 3),
        stride: Pair = (1, 1),
        dilation: Pair = (1, 1),
        same: bool = True,
        activation: int = 0,
        groups: int = 1,
        depthwise: bool = False,
        zero: int | None = None,
        scale: float = 0.0,
    ) -> Value:
        sides = [windows(x.shape[i + 1], taps[i], stride[i], dilation[i], same) for i in (0, 1)]
        output = self.value((x.shape[0], *sides, channels), scale, zero)
        fields: dict[str, Any] = {
            "padding": int(not same),
            "fusedActivationFunction": activation,
            **dict(zip(["strideH", "strideW"], stride, strict=True)),
            **dict(zip(["dilationHFactor", "dilationWFactor"], dilation, strict=True)),
        }
        if not depthwise:
            inputs = self.filter(x, (channels, *taps, x.shape[3] // groups), 0)
            return self.apply("CONV_2D", inputs, output, "Conv2D", **fields)
        inputs = self.filter(x, (1, *taps, channels), 3)
        fields["depthMultiplier"] = channels // x.shape[3]
        return self.apply("DEPTHWISE_CONV_2D", inputs, output, "DepthwiseConv2D", **fields)

    def dense(
        self, x: Value, outputs: int, keep: bool = False, biased: bool = True, activation: int = 0
    ) -> Value:
        depth = x.shape[-1] if keep else math.prod(x.shape[1:])
        output = self.value((*x.shape[: -1 if keep else 1], outputs))
        inputs = self.filter(x, (outputs, depth), 0, biased)
        fields = {"keepNumDims": keep, "fusedActivationFunction": activation}
        return self.apply("FULLY_CONNECTED", inputs, output, "FullyConnected", **fields)

    def pool(
        self, name: str, x: Value, taps: Pair, stride: Pair, same: bool = True, activation: int = 0
    ) -> Value:
        sides = [windows(x.shape[i + 1], taps[i], stride[i], 1, same) for i in (0, 1)]
        names = ["filterHeight", "filterWidth", "strideH", "strideW"]
        fields = dict(zip(names, taps + stride, strict=True))
        fields |= {"padding": int(not same), "fusedActivationFunction": activation}
        output = self.like(x, (x.shape[0], *sides, x.shape[3]))
        return self.apply(f"{name}_POOL_2D", [x], output, "Pool2D", **fields)

    def binary(self, name: str, a: Value, b: Value, activation: int = 0) -> Value:
        scale = {"ADD": 0.08, "SUB": 0.08, "SQUARED_DIFFERENCE": 0.9}.get(name, 0.2)
        shape = np.broadcast_shapes(a.shape, b.shape)
        output = self.value(shape, self.random.uniform(0.7, 1.3) * scale)
        if name not in ("ADD", "SUB", "MUL"):
            return self.apply(name, [a, b], output)
        return self.apply(name, [a, b], output, name.title(), fusedActivationFunction=activation)

    def mean(self, x: Value, axes: list[int], keep: bool = False, rescale: bool = True) -> Value:
        shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keep).shape
        output = (
            self.exact(shape, x.scale / 1.7, x.zero // 2, x.dtype)
            if rescale
            else self.like(x, shape)
        )
        return self.apply("MEAN", [x, self.integers(axes)], output, "Reducer", keepDims=keep)

    def pad(self, x: Value, *sides: Pair, value: int | None = None, dtype: str = "int32") -> Value:
        output = self.like(x, tuple(n + sum(side) for n, side in zip(x.shape, sides, strict=True)))
        inputs: list[Value | int] = [x, self.integers(sides, dtype)]
        if value is None:
            return self.apply("PAD", inputs, output)
        filler = self.constant(np.array(value, x.dtype), x.scale, x.zero)
        return self.apply("PADV2", [*inputs, filler], output)

    def reshape(self, x: Value, *shape: int) -> Value:
        output = self.like(x, np.zeros(x.shape).reshape(shape).shape)
        if self.pick(True, False):
            return self.apply("RESHAPE", [x, self.integers(shape)], output)
        return self.apply("RESHAPE", [x], output, "Reshape", newShape=list(shape))

    def unary(self, name: str, x: Value, options: str = "", **fields: object) -> Value:
        fixed = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
        if x.dtype == "int16":
            fixed["LOGISTIC"] = fixed["TANH"]
        output = self.value(x.shape, *fixed.get(name, (0.0, None)))
        return self.apply(name, [x], output, options, **fields)

    def softmax(self, x: Value, beta: float = 1.0) -> Value:
        output = self.value(x.shape, 1 / (128 if x.dtype == "int16" else 256), -128)
        return self.apply("SOFTMAX", [x], output, "Softmax", beta=beta)

    def concatenate(self, axis: int, first: Value, *others: Value) -> Value:
        """Requantises the others as a converter does."""
        parts = [first]
        for x in others:
            agrees = (x.scale, x.zero) == (first.scale, first.zero)
            parts.append(x if agrees else self.apply("QUANTIZE", [x], self.like(first, x.shape)))
        shape = np.concatenate([np.zeros(x.shape) for x in parts], axis).shape
        output = self.like(first, shape)
        return self.apply("CONCATENATION", [*parts], output, "Concatenation", axis=axis)
