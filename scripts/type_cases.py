"""Models for `model_cases.py` that take the operators through each type."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from expect import Array
from random_network import Network, Pair, Shape, Value, windows


def moved(
    n: Network, name: str, x: Value, rest: list[object], table: str = "", **fields: object
) -> Value:
    """An operator that moves elements. Its output's shape is left for LiteRT to work out."""
    inputs: list[Value | int] = [x, *(n.integers(np.array(it)) for it in rest)]
    return n.apply(name, inputs, n.like(x, (1,)), table, **fields)


def parts(n: Network, x: Value, count: int) -> None:
    """Gives the latest operator more outputs."""
    n.graph.operators[-1].outputs += [n.like(x, (1,)).number for _ in range(count - 1)]


def moves(n: Network, x: Value) -> None:
    """On a tensor of 2 by 6 by 4 by 8."""
    moved(n, "TRANSPOSE", x, [n.random.permutation(4)])
    moved(n, "TRANSPOSE", x, [[0, 3, 1, 2]])
    for _ in range(4):
        masks = {name: int(n.random.integers(16)) for name in ["beginMask", "endMask"]}
        steps = [n.pick(1, 1, 2, -1, -2) for _ in range(4)]
        begin, end = ([0 if (it > 0) == first else -1 for it in steps] for first in (True, False))
        moved(n, "STRIDED_SLICE", x, [begin, end, steps], "StridedSlice", **masks)
    for mask in ["shrinkAxisMask", "newAxisMask", "ellipsisMask"]:
        bounds: list[object] = [[1, 2, 1], [2, 5, 3], [1, 1, 1]]
        moved(n, "STRIDED_SLICE", x, bounds, "StridedSlice", **{mask: 2})
    corner, sizes = n.integers([0, 1, 2, 3]), n.integers([-1, 4, 1, -1])
    n.apply("SLICE", [x, corner, sizes], n.like(x, (2, 4, 1, 5)))
    moved(n, "TILE", x, [[1, 2, 1, 3]])
    moved(n, "BROADCAST_TO", n.reshape(x, 48, 1, 8), [[2, 48, 3, 8]])
    moved(n, "REVERSE_V2", x, [[1]])
    moved(n, "SPLIT_V", x, [[1, -1, 2], 1], "SplitV", numSplits=3)
    parts(n, x, 3)
    n.apply("SPLIT", [n.integers(-1), x], n.like(x, (1,)), "Split", numSplits=2)
    parts(n, x, 2)
    moved(n, "UNPACK", x, [], "Unpack", num=4, axis=2)
    parts(n, x, 4)
    n.apply("PACK", [x, x], n.like(x, (1,)), "Pack", valuesCount=2, axis=n.pick(0, 2, 4))
    n.pad(x, (0, 0), (1, 2), (0, 1), (3, 0))
    n.concatenate(n.pick(1, 3), x, x)
    moved(n, "SPACE_TO_BATCH_ND", x, [[2, 3], [[1, 1], [0, 2]]])
    moved(n, "BATCH_TO_SPACE_ND", n.reshape(x, 12, 2, 2, 8), [[3, 2], [[1, 0], [0, 1]]])
    moved(n, "GATHER", x, [[[3, 0], [5, 5]]], "Gather", axis=1)
    moved(n, "GATHER", x, [[[3], [1]]], "Gather", axis=2, batchDims=1)
    moved(n, "GATHER_ND", x, [[[1, 5], [0, 2]]])
    for mode in (0, 1):
        moved(n, "MIRROR_PAD", x, [[[0, 0], [2, 3], [1, 0], [0, 0]]], "MirrorPad", mode=mode)
    for name in ["BILINEAR", "NEAREST_NEIGHBOR"]:
        table = f"Resize{name.title().replace('_', '')}"
        for size in [(12, 8), (17, 3), (1, 11)]:
            for option in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]:
                moved(n, f"RESIZE_{name}", x, [size], table, **option)
    for name in ["MAX", "MIN"]:
        moved(n, f"REDUCE_{name}", x, [[1, -1]], "Reducer", keepDims=n.pick(True, False))
    if x.dtype == "int16":
        return
    moved(n, "SPACE_TO_DEPTH", x, [], "SpaceToDepth", blockSize=2)
    moved(n, "DEPTH_TO_SPACE", x, [], "DepthToSpace", blockSize=2)
    for name, dtype in [("Max", "int64"), ("Min", "int32")]:
        inputs: list[Value | int] = [x, n.integers(n.pick(1, -1))]
        output, kind = n.exact((1,), 0, 0, dtype), getattr(schema.TensorType, dtype.upper())
        n.apply(f"ARG_{name.upper()}", inputs, output, f"Arg{name}", outputType=kind)


def transposed(n: Network, x: Value, taps: Pair, stride: Pair, same: bool) -> None:
    sides = [
        (x.shape[i + 1] - 1) * stride[i] + (1 if same else taps[i]) + n.random.integers(stride[i])
        for i in (0, 1)
    ]
    shape = (x.shape[0], *map(int, sides), 5)
    assert [windows(shape[i + 1], taps[i], stride[i], 1, same) for i in (0, 1)] == [*x.shape[1:3]]
    _, weights, bias = n.filter(x, (5, *taps, x.shape[3]), 0)
    fields = {"padding": int(not same), "strideH": stride[0], "strideW": stride[1]}
    inputs: list[Value | int] = [n.integers(shape), weights, x, bias]
    n.apply("TRANSPOSE_CONV", inputs, n.value(shape), "TransposeConv", **fields)


def weighted(n: Network, x: Value) -> None:
    for depthwise in (False, True, False, True):
        taps, stride = ((n.pick(1, 2, 3), n.pick(1, 3)) for _ in range(2))
        n.conv(x, 16, taps, stride, activation=n.pick(0, 1, 3), depthwise=depthwise)
        n.dense(x, 9, n.pick(True, False), activation=n.pick(0, 1))
        transposed(n, x, (n.pick(1, 2, 3, 4), 3), (n.pick(1, 2, 3), 2), depthwise)


def unweighted(n: Network, x: Value) -> None:
    for name in ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"]:
        for other in [n.input(*x.shape), n.fixed(8), n.input(2, 1, 4, 1), n.fixed()]:
            n.binary(name, *n.pick((x, other), (other, x)))
    for name in ["AVERAGE", "MAX"]:
        n.pool(name, x, (2, 3), (2, 1), activation=n.pick(0, 1))
    for axes in [[1, 2], [-1]]:
        n.mean(x, axes)
    n.softmax(x, n.pick(1.0, 0.6))
    for scale in [0.01, 0.07]:
        every = np.resize(n.noise((4096,)), (n.runs, 4096))
        y = n.given(n.value((4096,), scale * n.random.uniform(1, 2)), every)
        for name in ["LOGISTIC", "TANH", "RELU", "RELU6", "QUANTIZE"]:
            n.unary(name, y)
        n.unary("LEAKY_RELU", y, "LeakyRelu", alpha=n.pick(0.2, 1.7))
        for approximate in (False, True):
            n.unary("GELU", y, "Gelu", approximate=approximate)
        if x.dtype != "int16":
            n.unary("HARD_SWISH", y)
            n.binary("MUL", y, n.unary("LOGISTIC", y))
        if x.dtype != "uint8":
            for name in ["ABS", "EXP", "LOG"]:
                n.unary(name, y)
            positive = n.apply("RELU", [y], n.value(y.shape, scale, -128))
            for name in ["RSQRT", "SQRT"]:
                n.unary(name, positive)
            n.unary("NEG", y)
    if x.dtype == "int16":
        n.apply("PRELU", [x, n.constant(n.noise((8,), "int8"), 0.01, 3)], n.value(x.shape))
    else:
        n.binary("PRELU", x, n.fixed(1, 1, 8))
        for scale in [0.004, 0.03, 0.125, 0.4]:
            scores = n.input(200, n.pick(2, 10, 77), scale=scale)
            n.apply("LOG_SOFTMAX", [scores], n.value(scores.shape, 1 / 16, 127), "LogSoftmax")
        computed = n.pick(n.input(5, 8), n.unary("QUANTIZE", n.input(5, 8)))
        bias = n.constant(n.random.integers(-999, 999, 5, "int32"), x.scale * computed.scale)
        n.apply("FULLY_CONNECTED", [x, computed, bias], n.value((48, 5), 1.1), "FullyConnected")
        n.apply("L2_NORMALIZATION", [x], n.value(x.shape, 1 / 128, 0), "L2Norm")


def of_type(n: Network, dtype: str) -> Value:
    n.dtype = dtype
    x = n.input(2, 6, 4, 8)
    # The model's own input, and a tensor that may be in SRAM.
    for source in [x, n.unary("QUANTIZE", x)]:
        moves(n, source)
        weighted(n, source)
    unweighted(n, x)
    return x


def int8(n: Network) -> None:
    x = of_type(n, "int8")
    n.binary("SQUARED_DIFFERENCE", x, n.input(4, 1))
    n.unary("ELU", x)
    n.unary("RELU_0_TO_1", x)
    n.apply("SUM", [x, n.integers([-1])], n.value((2, 6, 4), 0.2), "Reducer")
    n.apply("SOFTMAX", [x], n.exact(x.shape, 2**-16, -32768, "int16"), "Softmax", beta=1.0)
    weights = n.constant(n.noise((5, 8)), 0.002, -37)
    n.apply("FULLY_CONNECTED", [x, weights, -1], n.value((48, 5)), "FullyConnected")
    # Audio, whose windows and padding are wider than one instruction's.
    for shape, taps in [((1, 1, 900, 1), (1, 601)), ((1, 700, 1, 3), (300, 1))]:
        n.conv(n.input(*shape), 6, taps, (1, 1) if taps[0] == 1 else (7, 1))
    n.conv(n.input(1, 2, 600, 3), 3, (2, 290), dilation=(1, 2), depthwise=True)
    # Larger than a buffer.
    moved(n, "TRANSPOSE", n.input(1, 3, 150, 170), [[0, 2, 3, 1]])
    moved(n, "TRANSPOSE", n.unary("TANH", n.input(300, 260)), [[1, 0]])


def uint8(n: Network) -> None:
    x = of_type(n, "uint8")
    n.apply("CONCATENATION", [x, n.input(*x.shape)], n.value((1,)), "Concatenation", axis=2)
    n.apply("DEQUANTIZE", [n.conv(x, 3)], n.value((1,), dtype="float32"))


def int16(n: Network) -> None:
    x = of_type(n, "int16")
    n.apply("QUANTIZE", [n.apply("QUANTIZE", [x], n.value(x.shape, dtype="int8"))], n.like(x, (1,)))
    n.apply("QUANTIZE", [n.apply("QUANTIZE", [x], n.exact((1,), 1e-7, 0, "int32"))], n.value((1,)))
    real = n.apply("DEQUANTIZE", [x], n.value(x.shape, dtype="float32"))
    n.apply("QUANTIZE", [real], n.value(x.shape))
    n.apply("BATCH_MATMUL", [x, n.input(8, 5)], n.value((1,), 0.6), "BatchMatMul")
    narrow = n.constant(n.noise((8, 5), "int8"), 0.003)
    n.apply("BATCH_MATMUL", [x, narrow], n.value((1,), 0.1), "BatchMatMul")
    n.pad(x, (0, 0), (1, 2), (0, 1), (3, 0), value=-32767)
    for name, table, shape in [
        ("CONV_2D", "Conv2D", (8, 1, 1, 8)),
        ("FULLY_CONNECTED", "", (8, 8)),
    ]:
        weights = n.constant(n.noise(shape, "int8"), 0.003)
        bias = n.constant(n.random.integers(-9999, 9999, 8, "int32"), x.scale * 0.003)
        strides = {"strideH": 1, "strideW": 1} if table else {}
        n.apply(name, [x, weights, bias], n.value((1,)), table or "FullyConnected", **strides)
    # Every entry of softmax's tables.
    pairs = np.stack([np.full(8192, 32767), np.arange(-32768, 32768, 8)], -1).astype("int16")
    n.softmax(n.given(n.exact(pairs.shape, 10 / 65535, 0, "int16"), np.stack([pairs] * n.runs)))
    coarse, fine = (n.input(99, scale=2.0**power) for power in (-4, -6))
    for name in ["Add", "Sub"]:
        n.apply(name.upper(), [coarse, fine], n.like(coarse, (99,)), name)
    for scale in [2.0**-4, 2.0**-3]:
        for name in ["LOGISTIC", "TANH"]:
            n.unary(name, n.input(999, scale=scale))


def plain(n: Network, data: Array) -> Value:
    return n.given(n.exact(data.shape[1:], 0, 0, data.dtype.name), data)


def indices(n: Network) -> None:
    """Integers and floats that are not quantised, and lengths that the input decides."""
    for dtype in ["int32", "int64", "float32"]:
        a = plain(n, n.random.uniform(-900, 900, (n.runs, 3, 7)).astype(dtype))
        b = plain(n, (n.random.uniform(1, 30, (n.runs, 7)) * n.pick(-1, 1)).astype(dtype))
        more = {"int32": ["DIV", "FLOOR_DIV", "FLOOR_MOD"], "float32": ["DIV"]}.get(dtype, [])
        for name in ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", *more]:
            n.apply(name, [a, b], n.like(a, a.shape))
        n.apply("NEG", [a], n.like(a, a.shape))
        for other in ["int16", "int32", "float32"]:
            n.apply("CAST", [a], n.exact(a.shape, 0, 0, other))
    huge = n.apply("DIV", [a, n.constant(np.zeros(1, "float32"))], n.like(a, a.shape))
    for name in ["ADD", "MUL"]:
        n.apply(name, [huge, huge], n.like(a, a.shape))
    n.apply("SUB", [huge, n.constant(np.array(3e38, "float32"))], n.like(a, a.shape))
    for name in ["SQRT", "RSQRT", "FLOOR"]:
        n.apply(name, [n.apply("ABS", [a], n.like(a, a.shape))], n.like(a, a.shape))
    n.apply("CAST", [plain(n, n.noise((n.runs, 9), "uint8"))], n.like(a, (9,)))
    tokens, table = plain(n, n.random.integers(0, 50, (n.runs, 1, 12), "int32")), n.fixed(50, 16)
    n.softmax(n.apply("GATHER", [table, tokens], n.like(table, (1, 12, 16)), "Gather"))
    n.apply("EMBEDDING_LOOKUP", [n.reshape(tokens, 12), table], n.like(table, (12, 16)))

    image = n.given(n.value((1, 1, 1, 3)), n.noise((n.runs, 1, 9, 7, 3)))
    n.graph.tensors[image.number].shapeSignature = [-1, -1, -1, 3]
    lengths = n.exact((4,), 0, 0, "int32")
    n.apply("SHAPE", [image], lengths, "Shape", outType=schema.TensorType.INT32)
    sides = moved(n, "STRIDED_SLICE", lengths, [[1], [3], [1]], "StridedSlice")
    twice = n.apply("MUL", [sides, n.integers(2)], n.like(sides, (2,)), "Mul")
    features = n.conv(image, 4)
    n.apply("RESIZE_BILINEAR", [features, twice], n.like(features, (1,)), "ResizeBilinear")
    count = n.apply("REDUCE_PROD", [sides, n.integers([0])], n.like(sides, ()), "Reducer")
    places = n.apply("RANGE", [n.integers(2), count, n.integers(5)], n.like(sides, (1,)))
    ones = n.apply("FILL", [n.integers([1]), n.integers(1)], n.like(sides, (1,)))
    places = n.apply("SUB", [places, ones], n.like(sides, (1,)), "Sub")
    flat = moved(n, "RESHAPE", image, [[-1]])
    n.apply("GATHER", [flat, places], n.like(flat, (1,)), "Gather")


def product(n: Network, a: Value, b: Value, shape: Shape, turned: Pair = (0, 0)) -> Value:
    depth = a.shape[-1 - turned[0]]
    output = n.value(shape, a.scale * b.scale * 150 * depth**0.5)
    return n.apply("BATCH_MATMUL", [a, b], output, "BatchMatMul", adjX=turned[0], adjY=turned[1])


def attention(n: Network) -> None:
    """Products of two computed tensors, alone and with a softmax between them."""
    for zero in (-128, 0, 31):
        for x, y in [(0, 0), (0, 1), (1, 0), (1, 1)]:
            a = n.input(2, 1, *((19, 9) if x else (9, 19)), zero=zero)
            b = n.input(3, *((5, 19) if y else (19, 5)), zero=n.pick(-128, 0, 9))
            product(n, n.pick(a, n.unary("QUANTIZE", a)), b, (2, 3, 9, 5), (x, y))
    for y in (0, 1):
        product(n, n.input(2, 7, 12), n.fixed(12, 12), (2, 7, 12), (0, y))
    product(n, n.input(150, 1100), n.input(1100, 140), (150, 140))
    for heads, tokens, depth in [(1, 5, 4), (3, 40, 8), (2, 150, 32)]:
        q, k, v = (n.input(1, heads, tokens, depth) for _ in range(3))
        scores = product(n, q, n.unary("QUANTIZE", k), (1, heads, tokens, tokens), (0, 1))
        mask = n.input(1, 1, n.pick(1, tokens), tokens)
        weights = n.softmax(n.binary("ADD", n.binary("MUL", scores, n.fixed()), mask))
        n.apply("BATCH_MATMUL", [weights, v], n.value(q.shape), "BatchMatMul")


def factors(n: Network) -> None:
    """Results so near a tie that it matters whether a factor is worked out in float32 or float64."""
    for _ in range(16):
        scale, other = (float(np.float32(n.random.uniform(0.01, 0.1))) for _ in range(2))
        x = n.given(n.exact((1, 2), scale, 0, "int8"), np.full((n.runs, 1, 2), [101, 1], "int8"))
        one, step = n.constant(np.eye(2, dtype="int8"), other), scale * 101 / 120.5
        for name in ["RELU", "ABS", "LEAKY_RELU"]:
            n.apply(name, [x], n.exact(x.shape, step, 0, "int8"))
        n.apply("PRELU", [x, n.fixed(1)], n.exact(x.shape, step, 0, "int8"))
        for name in ["MUL", "BATCH_MATMUL"]:
            table = {"MUL": "Mul"}.get(name, "BatchMatMul")
            n.apply(name, [x, one], n.exact((1,), step * other, 0, "int8"), table)
        n.apply("RSQRT", [x], n.exact(x.shape, scale**-0.5 / (100.5 - 2**-14), 0, "int8"))
        values = np.full((n.runs, 1, 1, 1, 1), 101, "uint8")
        pixel = n.given(n.exact((1, 1, 1, 1), scale, 0, "uint8"), values)
        weight = n.constant(np.ones(pixel.shape, "uint8"), other)
        inputs: list[Value | int] = [pixel, weight, n.constant(np.zeros(1, "int32"), scale * other)]
        output = n.exact(pixel.shape, step * other, 0, "uint8")
        n.apply("CONV_2D", inputs, output, "Conv2D", strideH=1, strideW=1)
