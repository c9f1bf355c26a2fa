#!/usr/bin/env python3
"""Writes one layer of a BERT encoder with seeded random weights, an input, and LiteRT's results.

scripts/encoder_layer.py small|base|large FOLDER

Its operators are those that TensorFlow's converter gives, and it is calibrated on that input.
`small` is the network of the test `model.transformer`. The others have 512 tokens.
"""

import argparse
import math
from pathlib import Path

import expect
import numpy as np
from expect import Array
from random_network import Network, Value

# Tokens, their width, heads, and the width of the feed-forward network.
SIZES = {"small": (8, 16, 2, 32), "base": (512, 768, 12, 3072), "large": (512, 1024, 16, 4096)}


class Encoder:
    """Builds on a network, and works each tensor out in floats to find its scale."""

    def __init__(self, n: Network) -> None:
        self.n = n
        self.reals: dict[Value, Array] = {}

    def fitted(self, real: Array) -> Value:
        low, high = min(float(real.min()), 0.0), max(float(real.max()), 0.0)
        scale = (high - low) / 255
        return self.known(self.n.value(real.shape, scale, -128 - round(low / scale)), real)

    def known(self, value: Value, real: Array) -> Value:
        self.reals[value] = real
        return value

    def quantised(self, x: Value) -> Array:
        steps: Array = np.clip(np.round(self.reals[x] / x.scale) + x.zero, -128, 127)
        return steps.astype("int8")

    def constant(self, real: Array) -> Value:
        fit = self.fitted(real)
        self.n.graph.tensors.pop()
        number = self.n.constant(self.quantised(fit), fit.scale, fit.zero)
        return self.known(Value(number, fit.shape, fit.scale, fit.zero, "int8"), real)

    def binary(self, name: str, a: Value, b: Value) -> Value:
        x, y = self.reals[a], self.reals[b]
        if name == "SQUARED_DIFFERENCE":
            return self.n.apply(name, [a, b], self.fitted((x - y) ** 2))
        real = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[name](x, y)
        return self.n.apply(name, [a, b], self.fitted(real), name.title())

    def dense(self, x: Value, outputs: int) -> Value:
        depth = x.shape[-1]
        weights = self.n.noise((outputs, depth))
        scales = self.n.random.uniform(0.5, 1.5, outputs) / (74 * math.sqrt(depth))
        bias = self.n.random.integers(-999, 999, outputs, "int32")
        real = (self.reals[x] @ weights.T.astype("float32") + bias * x.scale) * scales
        operands = [self.n.constant(weights, scales), self.n.constant(bias, x.scale * scales)]
        output = self.fitted(real.astype("float32"))
        return self.n.apply(
            "FULLY_CONNECTED", [x, *operands], output, "FullyConnected", keepNumDims=True
        )

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.known(self.n.reshape(x, *shape), self.reals[x].reshape(shape))

    def transpose(self, x: Value, *order: int) -> Value:
        real = self.reals[x].transpose(order)
        output = self.known(self.n.like(x, real.shape), real)
        return self.n.apply("TRANSPOSE", [x, self.n.integers(order)], output)

    def product(self, a: Value, b: Value) -> Value:
        output = self.fitted(self.reals[a] @ self.reals[b])
        return self.n.apply("BATCH_MATMUL", [a, b], output, "BatchMatMul")

    def mean(self, x: Value) -> Value:
        output = self.fitted(self.reals[x].mean(-1, keepdims=True))
        return self.n.apply("MEAN", [x, self.n.integers([-1])], output, "Reducer", keepDims=True)

    def normalise(self, x: Value) -> Value:
        mean = self.mean(x)
        variance = self.mean(self.binary("SQUARED_DIFFERENCE", x, mean))
        variance = self.binary("ADD", variance, self.constant(np.array(1e-6)))
        root = self.n.apply("RSQRT", [variance], self.fitted(self.reals[variance] ** -0.5))
        gain, bias = (self.constant(self.n.random.normal(it, 0.1, x.shape[-1])) for it in (1, 0))
        centred = self.binary("MUL", self.binary("SUB", x, mean), root)
        return self.binary("ADD", self.binary("MUL", centred, gain), bias)

    def layer(self, tokens: int, width: int, heads: int, inner: int) -> None:
        x = self.fitted(self.n.random.normal(0, 1, (1, tokens, width)).astype("float32"))
        self.n.given(x, np.stack([np.roll(self.quantised(x), it) for it in range(self.n.runs)]))
        q, k, v = (
            self.transpose(self.reshape(self.dense(x, width), 1, tokens, heads, -1), *order)
            for order in [(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)]
        )
        scores, beta = self.product(q, k), math.sqrt(heads / width)
        powers = np.exp(beta * self.reals[scores])
        weights = self.known(self.n.softmax(scores, beta), powers / powers.sum(-1, keepdims=True))
        mixed = self.reshape(self.transpose(self.product(weights, v), 0, 2, 1, 3), *x.shape)
        x = self.normalise(self.binary("ADD", x, self.dense(mixed, width)))
        y = self.dense(x, inner)
        gated = self.fitted(self.reals[y] / (1 + np.exp(-1.702 * self.reals[y])))
        y = self.n.apply("GELU", [y], gated, "Gelu")
        self.normalise(self.binary("ADD", x, self.dense(y, width)))


def transformer(n: Network) -> None:
    """A case for `model_cases.py`, with more than one block of queries in each head."""
    Encoder(n).layer(200, 48, 3, 80)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    n = Network(0, 1)
    Encoder(n).layer(*SIZES[arguments.size])
    arguments.folder.mkdir(parents=True, exist_ok=True)
    model, stem = n.finish(), arguments.folder / "encoder"
    stem.with_suffix(".tflite").write_bytes(model)
    np.save(stem.with_suffix(".input.npy"), n.inputs[0])
    expect.save(stem.with_suffix(".npz"), expect.run(model, n.inputs)[0])


if __name__ == "__main__":
    main()
