"""Single NPU instructions with what they have to give, for the emulator's tests.

Each line is: assembly | the bytes at SRAM address 0 | the bytes expected at address OUT.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.int64]

OUT = 0x10000


def away_from_zero(numerator: Array, denominator: Array | int) -> Array:
    """The quotient to the nearest, with ties away from zero."""
    rounded: Array = np.sign(numerator) * (
        (2 * np.abs(numerator) + denominator) // (2 * denominator)
    )
    return rounded


def scale(x: Array, multiplier: Array | int, exponent: Array | int, single: bool = False) -> Array:
    """LiteRT's two ways to multiply by multiplier * 2^(exponent - 31)."""
    e = np.asarray(exponent)
    if single:
        once: Array = (x * multiplier + 2 ** (30 - e)) // 2 ** (31 - e)
        return once
    high = (x * 2 ** np.maximum(e, 0) * multiplier + 2**30) // 2**31
    return away_from_zero(high, 2 ** np.maximum(-e, 0))


def line(mnemonic: str, operands: dict[str, int], given: bytes, expected: bytes) -> str:
    assembly = " ".join([mnemonic, *(f"{name}={value}" for name, value in operands.items())])
    return f"{assembly} | {given.hex()} | {expected.hex()}"


def int8(values: Array) -> bytes:
    return values.astype(np.int8).tobytes()


def int32(values: Array) -> bytes:
    return values.astype("<i4").tobytes()


def requant(sums: Array, channels: Array, single: int, zero: int, low: int) -> str:
    rows, columns = sums.shape
    bias, multiplier, exponent = channels.T
    result = np.clip(scale(sums + bias, multiplier, exponent, bool(single)) + zero, low, 127)
    operands = {"from": 0, "to": OUT, "channels": 4 * sums.size, "rows": rows, "columns": columns}
    operands |= {"from_stride": 4 * columns, "to_stride": columns}
    operands |= {"single": single, "zero": zero, "min": low}
    return line("requant", operands, int32(sums) + int32(channels), int8(result))


def add(random: np.random.RandomState) -> str:
    a, b = random.randint(-128, 128, (2, 70))
    operands = {"a": 0, "b": 70, "to": OUT, "count": 70}
    total = np.zeros(70, np.int64)
    for name, values in (("a", a), ("b", b)):
        zero, multiplier, exponent = random.randint([-128, 2**30, -2], [128, 2**31, 1])
        operands |= {f"{name}_zero": zero, f"{name}_multiplier": multiplier}
        operands |= {f"{name}_exponent": exponent}
        total += scale((values - zero) * 2**20, multiplier, exponent)
    zero, multiplier, exponent = random.randint([-20, 2**30, -20], [20, 2**31, -18])
    operands |= {"zero": zero, "multiplier": multiplier, "exponent": exponent}
    result = np.clip(scale(total, multiplier, exponent) + zero, -128, 127)
    return line("add", operands, int8(a) + int8(b), int8(result))


def windows(image: Array, height: int, width: int, stride: int, dilation: int = 1) -> Array:
    """Of an HWC image, indexed by y, x, tap down, tap across, channel."""
    extent = (dilation * (height - 1) + 1, dilation * (width - 1) + 1, image.shape[2])
    return sliding_window_view(image, extent)[::stride, ::stride, 0, ::dilation, ::dilation]


def pool(image: Array, height: int, width: int, stride: int, average: int) -> str:
    taps = windows(image, height, width, stride)
    result = away_from_zero(taps.sum((2, 3)), height * width) if average else taps.max((2, 3))
    y, x, c = result.shape
    row = image.shape[1] * c
    operands = {"from": 0, "to": OUT, "channels": c, "x": x, "y": y, "to_x": c, "to_y": x * c}
    operands |= {"from_x": stride * c, "from_y": stride * row, "average": average}
    operands |= {"taps_x": width, "taps_y": height, "tap_x": c, "tap_y": row}
    return line("pool", operands, int8(image), int8(result))


def convolution(image: Array, weights: Array, stride: int, dilation: int) -> str:
    height, width, c, n = weights.shape
    result = np.einsum("yxhwc,hwcn->yxn", windows(image, height, width, stride, dilation), weights)
    row = image.shape[1] * c
    operands = {"a": 0, "b": image.size, "c": OUT, "m": result.shape[1], "n": n, "k": c}
    operands |= {"a_stride": stride * c, "b_stride": n, "c_stride": 4 * n}
    operands |= {"lines": len(result), "a_line": stride * row, "taps_x": width, "taps_y": height}
    operands |= {"tap_x": dilation * c, "tap_y": dilation * row}
    return line("matmul", operands, int8(image) + int8(weights), int32(result))


def text() -> str:
    """The whole file."""
    # RandomState is the generator whose sequence NumPy keeps from one version to the next.
    random = np.random.RandomState(1)
    # Rounding twice gives 12 here, and once 11.
    telling = np.array([[7984]]), np.array([[0, 1583594044, -9]])
    ties = np.arange(-12, 12).reshape(12, 2), np.array([[0, 2**30, 0], [0, 2**30, -1]])
    extremes = np.array([[2**31 - 1], [-(2**31)]]), np.array([[0, 2**31 - 1, 0]])
    lines = []
    for single in (0, 1):
        lines += [requant(*telling, single, 0, -128), requant(*ties, single, 0, -128)]
        lines += [requant(*extremes, single, zero, -128) for zero in (-128, 127)]
        for spread, exponents in ((40_000, (-10, -6)), (40, (-1, 3))):
            channels = random.randint(
                [-spread, 2**30, exponents[0]], [spread, 2**31, exponents[1]], (7, 3)
            )
            lines.append(
                requant(random.randint(-spread, spread, (5, 7)), channels, single, -5, -100)
            )
    lines += [add(random) for _ in range(4)]
    image = random.randint(-128, 128, (7, 8, 3))
    for shape in ((2, 2, 2), (3, 2, 1), (7, 8, 1)):
        lines += [pool(image, *shape, average) for average in (0, 1)]
    for stride, dilation in ((1, 1), (2, 1), (1, 2)):
        lines.append(convolution(image, random.randint(-128, 128, (3, 2, 3, 2)), stride, dilation))
    table, values = random.randint(-128, 128, 256), np.arange(-128, 128, 5)
    operands = {"table": 0, "from": 256, "to": OUT, "count": len(values)}
    lines.append(line("lookup", operands, int8(table) + int8(values), int8(table[values % 256])))
    return "\n".join(lines) + "\n"
