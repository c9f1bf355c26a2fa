#!/usr/bin/env python3
"""Writes models that cover each operator's options, with inputs and LiteRT's results.

scripts/model_cases.py FOLDER [SEED]

For each there are NAME.tflite, NAME.inputN.npy, NAME.outputN.npy, and every layer in NAME.npz.
The models `refused`, `refused_options` and `ends_badly` cannot run.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import expect
import numpy as np
from encoder_layer import transformer
from option_cases import options, refused_options, shapes, signatures
from random_network import Network, Value
from state_cases import recurrent, variables
from type_cases import attention, factors, indices, int8, int16, uint8


def sources(n: Network, *shape: int) -> list[Value]:
    """A tensor in DDR, and one in SRAM."""
    x = n.input(*shape)
    return [x, n.unary("QUANTIZE", x)]


def convolutions(n: Network) -> None:
    for x in sources(n, 1, 13, 11, 6) + sources(n, 2, 9, 10, 36):
        for _ in range(12):
            taps, stride = ((n.pick(1, 2, 3, 5), n.pick(1, 2, 3, 4)) for _ in range(2))
            dilation, depthwise = (n.pick(1, 1, 2), n.pick(1, 1, 3)), n.pick(True, False)
            groups = n.pick(1, 1, 2, 3)
            channels = x.shape[3] * n.pick(1, 2, 3, 17) if depthwise else groups * n.pick(1, 5, 47)
            same, activation = n.pick(True, False), n.pick(0, 1, 2, 3)
            n.conv(x, channels, taps, stride, dilation, same, activation, groups, depthwise)


def products(n: Network) -> None:
    for x in sources(n, 1, 70) + sources(n, 3, 5, 33) + sources(n, 2, 9001):
        for activation in range(4):
            n.dense(x, n.pick(1, 10, 150), n.pick(True, False), activation != 1, activation)


def ties(n: Network) -> None:
    """Sums halfway between two results, on both sides of zero, and others a hair's breadth off."""
    values = np.resize(np.arange(-128, 128).astype("int8"), (n.runs, 256, 1))
    x = n.given(n.value((256, 1), 1.0, 0), values)
    weights = n.constant(np.array([[1], [3], [-5], [127]], "int8"), 1.0)
    for scale in [2.0, 6.0, 10.0, 14.0, 98.0, 254.0, 0.4]:
        n.apply("FULLY_CONNECTED", [x, weights, -1], n.value((256, 4), scale, 3), "FullyConnected")
    # With these sums, 31 bits of mantissa put a step in the wrong place in some channels.
    scales = n.random.uniform(4e-8, 8e-8, 64).astype("float32")
    bias = ((n.random.integers(-100, 100, 64) + 0.5) / scales.astype("float64")).astype("int32")
    for weight in [1, 127]:
        wide = n.constant(np.full((64, 1), weight, "int8"), scales)
        inputs: list[Value | int] = [x, wide, n.constant(bias, scales)]
        n.apply("FULLY_CONNECTED", inputs, n.value((256, 64), 1.0, 0), "FullyConnected")


def pools(n: Network) -> None:
    for x in sources(n, 1, 12, 9, 5) + sources(n, 2, 7, 8, 70):
        for name in ["MAX", "AVERAGE"]:
            n.pool(name, x, (x.shape[1], x.shape[2]), (1, 1), same=False)
            n.pool(name, x, (15, 2), (2, 3))
            for activation in range(4):
                taps, stride = ((n.pick(1, 2, 3, 4), n.pick(1, 2, 3)) for _ in range(2))
                n.pool(name, x, taps, stride, n.pick(True, False), activation)


def arithmetic(n: Network) -> None:
    shapes = [(2, 5, 6, 7), (7,), (), (1, 5, 1, 7), (2, 1, 6, 1), (3, 1, 1, 1, 1)]
    for name in ["ADD", "MUL"]:
        for x in sources(n, 2, 5, 6, 7):
            n.binary(name, x, x)
            for shape in shapes:
                n.binary(name, x, n.fixed(*shape), n.pick(0, 1, 2, 3))
                n.binary(name, sources(n, *shape or (1,))[1], x, n.pick(0, 1, 2, 3))
        n.binary(name, n.input(4, 1, 9), n.input(5, 1))
        for _ in range(4):
            n.binary(name, n.input(20000), n.input(20000))


def means(n: Network) -> None:
    for x in sources(n, 1, 7, 7, 150) + sources(n, 3, 40, 30, 4):
        for axes in [[1, 2], [2, 1], [1], [-1], [0, 2], [0, 1, 2, 3], [0], [1, 3]]:
            n.mean(x, axes, n.pick(True, False), n.pick(True, False))


def movements(n: Network) -> None:
    for x in sources(n, 1, 6, 7, 5) + sources(n, 2, 3, 4, 5):
        n.pad(x, (0, 0), (1, 2), (3, 0), (0, 0), dtype="int64")
        n.pad(x, (1, 1), (0, 1), (1, 0), (2, 3), value=-77)
        n.pad(n.reshape(x, -1, 5), (2, 0), (0, 9))
        n.pad(n.reshape(x, 1, *x.shape), (1, 0), (0, 1), (1, 1), (0, 0), (1, 0))
        for axis in range(-1, 4):
            n.conv(n.concatenate(axis, x, n.fixed(*x.shape), x), 3)
        wider = n.apply("EXPAND_DIMS", [x, n.integers(-1)], n.like(x, (*x.shape, 1)))
        n.apply("SQUEEZE", [wider], n.like(x, x.shape), "Squeeze", squeezeDims=[4])


def functions(n: Network) -> None:
    for scale in [0.004, 0.03, 0.11, 0.9, 20.0]:
        every = np.resize(np.arange(-128, 128).astype("int8"), (n.runs, 256))
        x = n.given(n.value((256,), scale * n.random.uniform(1, 2)), every)
        for name in ["LOGISTIC", "TANH", "QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1"]:
            n.unary(name, x)
        for shape in [(300, 10), (2, 3, 1), (4, 500)]:
            n.softmax(n.input(*shape, scale=scale), n.pick(1.0, 0.5, 2.7))
    # So steep that the multiplier has its largest exponent, and what is not the highest is nothing.
    near = n.random.choice([5, 6], (n.runs, 8, 400), p=[0.99, 0.01]).astype("int8")
    n.softmax(n.given(n.value((8, 400), 16.1), near))


def ends(n: Network) -> None:
    halves = np.resize(np.arange(-300, 300) / 8, (n.runs, 1, 600))
    for data, scale in [(halves, 0.25), (n.random.normal(0, 4, halves.shape), 0.0)]:
        real = n.given(n.value((1, 600), dtype="float32"), data.astype("float32"))
        for first, second in [("int8", "uint8"), ("uint8", "int8"), ("uint8", "uint8")]:
            x = n.apply("QUANTIZE", [real], n.value(real.shape, scale, dtype=first))
            x = n.apply("QUANTIZE", [x], n.value(x.shape, dtype=second))
            n.apply("DEQUANTIZE", [x], n.value(x.shape, dtype="float32"))
    x = n.given(n.value((1, 99), 0.02, 0, "uint8"), n.noise((n.runs, 1, 99)).view("uint8"))
    x = n.apply("QUANTIZE", [x], n.value(x.shape, 0.02, 0))
    n.apply("QUANTIZE", [x], n.value(x.shape, 0.02, 0, "uint8"))


def network(n: Network) -> None:
    """Tensors in SRAM with borders, several readers and long lives, and PADs that fuse or cannot."""
    ring = [(0, 0), (1, 1), (1, 1), (0, 0)]
    x = n.conv(n.pad(n.input(1, 37, 35, 3), *ring), 24, stride=(2, 2), same=False, zero=-128)
    first = x = n.pool("MAX", n.pad(x, *ring), (3, 3), (1, 1), same=False)
    for _ in range(3):
        y = n.conv(n.conv(x, 48, (1, 1), activation=3), 48, (5, 3), depthwise=True)
        gate = n.unary("LOGISTIC", n.conv(n.mean(y, [1, 2], keep=True), 48, (1, 1)))
        y = n.conv(n.binary("MUL", y, gate), 24, (1, 1))
        wide = n.conv(n.pad(x, *ring), 12, dilation=(2, 2), same=True)
        wide = n.pool("AVERAGE", wide, (3, 3), (1, 1), same=False)
        blurred = n.pool("AVERAGE", n.pad(n.conv(x, 12), *ring), (3, 3), (1, 1), same=False)
        y = n.binary("ADD", n.unary("TANH", y), n.concatenate(3, wide, blurred))
        x = n.binary("ADD", x, y, 1)
    n.conv(n.reshape(n.conv(x, 24), 1, 18, 19, 24), 4)
    n.conv(n.pad(x, (0, 0), (4, 0), (0, 0), (0, 0)), 2)
    n.pool("MAX", n.pad(x, *ring), (2, 2), (2, 2), same=False)
    n.softmax(n.dense(n.reshape(n.binary("ADD", x, first), 1, -1), 10))


def branches(n: Network) -> None:
    """Concatenations whose parts are written in place: in SRAM, inside a border, and in DDR."""
    x = n.input(1, 21, 18, 5)
    for after in [(1, 1), (3, 3), None]:
        parts = [n.conv(x, 4 * taps, (taps, taps), zero=x.zero, scale=x.scale) for taps in (1, 3)]
        joined = n.concatenate(-1, parts[0], n.pool("MAX", x, (3, 3), (1, 1)), parts[1])
        if after:
            x = n.conv(joined, 150, after)
    # As in DenseNet, each part is read by others too, and is part of the next.
    for x in [n.conv(n.input(1, 9, 7, 3), 8), n.conv(n.input(1, 120, 120, 3), 64)]:
        for _ in range(3):
            y = n.binary("ADD", n.binary("MUL", x, n.fixed(x.shape[3])), n.fixed(x.shape[3]), 1)
            x = n.concatenate(3, x, n.conv(y, 8, (1, 1), zero=x.zero, scale=x.scale))
        n.mean(n.conv(n.concatenate(3, x, n.input(*x.shape[:3], 2)), 2), [1, 2])


def large(n: Network) -> None:
    """Tensors that do not fit SRAM, alone or together, and weights that do not fit a bank."""
    x = n.conv(n.input(1, 150, 301, 2), 32)
    y = n.binary("ADD", x, n.conv(x, 32, depthwise=True))
    y = n.pool("MAX", n.unary("TANH", y), (3, 3), (2, 2))
    y = n.concatenate(3, y, n.conv(y, 32, (1, 1)), n.conv(y, 32, (1, 1)))
    n.mean(y, [1, 2])
    deep = n.conv(n.conv(y, 1100, (1, 1), (12, 12)), 40)
    n.dense(deep, 20)
    n.mean(n.conv(n.input(1, 40, 40, 3), 3, (31, 31), depthwise=True), [1])
    n.mean(n.conv(n.input(1, 20, 20, 700), 200, (3, 3), (3, 3), (4, 4)), [1])


def openings(n: Network) -> None:
    """Deep products of inputs in DDR: alone, prefetched and with a sum after it, and as siblings."""
    y = n.conv(n.input(1, 19, 20, 448), 384, (1, 1))
    n.binary("ADD", y, n.conv(n.input(1, 19, 20, 330), 384, (1, 1)))
    x = n.input(1, 300, 320)
    n.binary("MUL", n.dense(x, 260, keep=True), n.dense(x, 260, keep=True))


def deep(n: Network) -> None:
    """Nearly as many operators as a model may have."""
    x = n.input(1, 4, 4, 4)
    for _ in range(999):
        x = n.binary("ADD", x, n.conv(x, 4))


def overflows(n: Network) -> None:
    """32 bits overflow in a sum, as it is scaled up, and as it is converted from float64."""
    x = n.input(1, 5, 5, 8, scale=1.0, zero=0)
    edges = np.resize([2**31 - 9, 9 - 2**31, 2**29, 7], 8).astype("int32")
    for scale in [2.0**25, 0.11]:
        for name, table, shape, result in [
            ("CONV_2D", "Conv2D", (8, 1, 1, 8), x.shape),
            ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 1, 1, 8), x.shape),
            ("FULLY_CONNECTED", "FullyConnected", (8, 8), (25, 8)),
        ]:
            inputs: list[Value | int] = [x, n.constant(n.noise(shape), 1.0), n.constant(edges, 1.0)]
            strides = {"strideH": 1, "strideW": 1} if len(shape) == 4 else {}
            n.apply(name, inputs, n.value(result, scale), table, **strides)
    for name in ["RELU", "QUANTIZE"]:
        n.apply(name, [x], n.value(x.shape, 1e-8))
    n.apply("MUL", [x, x], n.value(x.shape, 1e-6), "Mul")
    n.apply("MEAN", [x, n.integers([1])], n.value((1, 5, 8), 1e-8), "Reducer")


def echo(n: Network) -> None:
    """One output is an input, and another comes twice."""
    a, b = n.input(1, 6), n.input(1, 6)
    total = n.binary("ADD", a, b)
    n.graph.outputs += [b.number, total.number, total.number]


def crowded(n: Network) -> None:
    """Its inputs fit a bundle, and leave no room there for its output."""
    n.given(n.value((47 << 20,)), np.zeros((n.runs, 47 << 20), "int8"))
    n.conv(n.input(1, 256, 256, 1), 16, (1, 1))


def refused(n: Network) -> None:
    """Several reasons at once."""
    x = n.conv(n.input(1, 4, 4, 2), 2, activation=4)
    n.apply("COS", [n.apply("COS", [x], n.like(x, x.shape))], n.like(x, x.shape))
    n.apply("LOGISTIC", [n.apply("DEQUANTIZE", [x], n.value(x.shape, dtype="float32"))], x)
    n.apply("ADD", [x, x], x, "Add")
    n.apply("TANH", [n.input(2)], n.value((2,), dtype="int16"))
    huge = n.integers([(0, 0), (0, 9999), (0, 9999), (0, 0)])
    n.apply("PAD", [x, huge], n.like(x, x.shape))


def ends_badly(n: Network) -> None:
    """All but its last two layers can run."""
    x = n.conv(n.input(1, 4, 4, 2), 2)
    heads: list[Value | int] = [n.conv(x, 2), n.unary("TANH", x)]
    n.unary("TANH", n.apply("POW", heads, n.like(x, x.shape)))


CASES: list[Callable[[Network], None]] = [
    *[convolutions, products, ties, pools, arithmetic, means],
    *[movements, functions, ends, network, branches, large, openings, deep],
    *[options, shapes, signatures, overflows, echo, crowded],
    *[int8, uint8, int16, factors, indices, attention, transformer, recurrent, variables],
]
# How many inputs a case has, if that is not 2.
RUNS = {"large": 1, "openings": 1, "crowded": 1, "recurrent": 6, "variables": 4}


def main() -> None:
    folder, seed = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    for bad_case in [refused, refused_options, ends_badly]:
        bad = Network(seed, 1)
        bad_case(bad)
        (folder / bad_case.__name__).write_bytes(bad.finish())
    for case in CASES:
        built, name = Network(seed, RUNS.get(case.__name__, 2)), case.__name__
        case(built)
        model = built.finish()
        (folder / f"{name}.tflite").write_bytes(model)
        layers, outputs = expect.run(model, built.inputs)
        expect.save(folder / f"{name}.npz", layers)
        for kind, arrays in [("input", built.inputs), ("output", outputs)]:
            for number, array in enumerate(arrays):
                np.save(folder / f"{name}.{kind}{number}.npy", array)


if __name__ == "__main__":
    main()
