"""Whole operators, as Rust source, with the CRC-32 of what NumPy makes of their seeded operands.

The operands are those of `firstlight_compiler::cases`.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from instruction_cases import Array, away_from_zero, scale


def sequence(seed: int, count: int) -> Array:
    """The top bytes of the linear congruential sequence of `firstlight_gemm::operands`."""
    powers = np.cumprod(np.full(count, 1_664_525, np.uint32), dtype=np.uint32)
    sums = np.cumsum(powers, dtype=np.uint32) - powers + np.uint32(1)
    states = powers * np.uint32(seed) + sums * np.uint32(1_013_904_223)
    return (states >> 24).astype(np.int8).astype(np.int64)


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)

    def places(self) -> Array:
        """For each window, the place of each tap. Padding is outside 0 to size - 1."""
        last = self.size + self.padding[1] - (self.taps - 1) * self.dilation
        starts = np.arange(-self.padding[0], last, self.stride)
        return starts[:, None] + np.arange(self.taps) * self.dilation

    def __str__(self) -> str:
        fields = (self.size, self.taps, self.stride, self.dilation, list(self.padding))
        return f"axis{fields}"


def gather(image: Array, y: Axis, x: Axis) -> tuple[Array, Array]:
    """Each tap of each window, by y, x, tap down, tap across and channel, and which are real."""
    rows, columns = y.places()[:, None, :, None], x.places()[None, :, None, :]
    real = (rows >= 0) & (rows < y.size) & (columns >= 0) & (columns < x.size)
    taps = image.reshape(y.size, x.size, -1)[rows % y.size, columns % x.size]
    return taps, real[..., None].astype(np.int64)


def case(operator: str, seed: int, result: Array, exponent: int = 0, wide: bool = False) -> str:
    crc = zlib.crc32(result.astype("<i4" if wide else np.int8).tobytes())
    return f"Case {{ operator: {operator}, seed: {seed}, exponent: {exponent}, crc: {crc:#010x} }}"


def convolution(
    seed: int, y: Axis, x: Axis, channels: int, n: int, depthwise: bool, mode: int
) -> str:
    """`mode` is 0 for sums, 1 for INT8, 2 with a ReLU, and 3 with single rounding."""
    outputs, depth = (channels * n, 1) if depthwise else (n, channels)
    counts = np.cumsum([y.size * x.size * channels, y.taps * x.taps * depth * outputs, 3 * outputs])
    image, weights, parameters, _ = np.split(sequence(seed, counts[-1]), counts)
    pad, zero = seed % 41 - 20, seed % 23 - 11
    taps, real = gather(image, y, x)
    taps = np.where(real, taps, pad)
    if depthwise:
        sums = (taps.repeat(n, -1) * weights.reshape(y.taps, x.taps, outputs)).sum((2, 3))
    else:
        # Doubles are exact here, and quick.
        rows = taps.reshape(-1, len(weights) // outputs).astype(float)
        sums = (rows @ weights.reshape(-1, outputs)).astype(np.int64)
    exponent = -7 - int(np.log2(y.taps * x.taps * depth) / 2)
    bias, multiplier, odd = parameters.reshape(-1, 3).T
    low = zero if mode == 2 else -128
    scaled = scale(
        sums + bias * 101, (3 << 29) + multiplier * 4_000_037, exponent + odd % 2, mode == 3
    )
    single = str(mode == 3).lower()
    output = f"Int8 {{ zero: {zero}, min: {low}, max: 127, single: {single} }}" if mode else "Sums"
    kind = "Depthwise" if depthwise else "Dense"
    fields = f"y: {y}, x: {x}, channels: {channels}, pad: {pad}, kind: Kind::{kind}({n})"
    operator = f"Operator::Convolution(Convolution {{ {fields}, output: Output::{output} }})"
    result = np.clip(scaled + zero, low, 127) if mode else sums
    return case(operator, seed, result, exponent, wide=not mode)


def product(seed: int, m: int, n: int, k: int, mode: int) -> str:
    return convolution(seed, Axis(1), Axis(m), k, n, False, mode)


def pool(seed: int, y: Axis, x: Axis, channels: int, average: bool) -> str:
    taps, real = gather(sequence(seed, y.size * x.size * channels), y, x)
    means = away_from_zero((taps * real).sum((2, 3)), real.sum((2, 3)))
    result = np.clip(means if average else np.where(real, taps, -128).max((2, 3)), -120, 126)
    fields = f"y: {y}, x: {x}, channels: {channels}, average: {str(average).lower()}"
    return case(f"Operator::Pool(Pool {{ {fields}, limits: [-120, 126] }})", seed, result)


def add(seed: int, count: int) -> str:
    a, b = sequence(seed, 2 * count).reshape(2, -1)
    scales = [(seed % 31 - 15, 2**30, 0), (7, 1_500_000_000 + seed, -1), (-3, 1_300_000_000, -19)]
    terms = [
        scale((x - zero) * 2**20, m, e) for x, (zero, m, e) in zip((a, b), scales, strict=False)
    ]
    result = np.clip(scale(terms[0] + terms[1], *scales[2][1:]) + scales[2][0], -128, 127)
    listed = ", ".join(
        f"Scale {{ zero: {z}, multiplier: {m}, exponent: {e} }}" for z, m, e in scales
    )
    fields = f"count: {count}, scales: [{listed}], limits: [-128, 127]"
    return case(f"Operator::Add(Add {{ {fields} }})", seed, result)


def lookup(seed: int, count: int) -> str:
    values, table = np.split(sequence(seed, count + 256), [count])
    return case(f"Operator::Lookup({count})", seed, table[values % 256])


def layout(seed: int, places: int, channels: int, to_blocks: bool) -> str:
    blocks = -(-channels // 16)
    if to_blocks:
        plain = sequence(seed, places * channels).reshape(places, channels)
        padded = np.pad(plain, ((0, 0), (0, 16 * blocks - channels)), constant_values=-9)
        result = padded.reshape(places, blocks, 16).transpose(1, 0, 2)
    else:
        blocked = sequence(seed, blocks * places * 16).reshape(blocks, places, 16)
        result = blocked.transpose(1, 0, 2).reshape(places, -1)[:, :channels]
    fields = f"places: {places}, channels: {channels}, to_blocks: {str(to_blocks).lower()}"
    return case(f"Operator::Layout(Layout {{ {fields}, pad: -9 }})", seed, result)


PRELUDE = """//! Written by scripts/vectors.py. The results are NumPy's.

use firstlight_compiler::*;
use firstlight_compiler::cases::Case;

const fn axis(size: u32, taps: u32, stride: u32, dilation: u32, padding: [u32; 2]) -> Axis {
    Axis { size, taps, stride, dilation, padding }
}
"""


def for_firmware() -> str:
    """The cases of the op stage."""
    same = Axis(64, 3, padding=(1, 1))
    halving = Axis(27, 3, 2, padding=(1, 1))
    cases = {
        "GEMM_QKV": product(1, 512, 2304, 768, 1),
        "CONV3X3": convolution(2, same, same, 64, 64, False, 2),
        "DEPTHWISE": convolution(3, halving, halving, 40, 2, True, 2),
        "MAX_POOL": pool(4, halving, halving, 64, False),
        "AVERAGE_POOL": pool(5, halving, halving, 64, True),
        "ADD": add(6, 4 << 20),
        "LOOKUP": lookup(7, 100_000),
        "TO_BLOCKS": layout(8, 256 * 256, 64, True),
        "FROM_BLOCKS": layout(9, 256 * 256, 64, False),
        "SMALL": product(10, 20, 24, 40, 2),
        "SMALL_SUMS": product(11, 20, 24, 40, 0),
    }
    return PRELUDE.replace("firstlight_compiler::", "crate::") + "".join(
        f"\npub const {name}: Case = {text};\n" for name, text in cases.items()
    )


def for_host() -> str:
    """Small shapes of every kind, and a few that are larger than SRAM."""
    random = np.random.RandomState(2)

    def upto(most: int) -> int:
        return int(random.randint(1, most + 1))

    def axis(dilated: bool) -> Axis:
        taps, dilation = upto(5), upto(3) if dilated else 1
        span = (taps - 1) * dilation + 1
        padding = (upto(span) - 1, upto(span) - 1)
        return Axis(max(span - sum(padding), 1) + upto(24) - 1, taps, upto(3), dilation, padding)

    cases = []
    for seed in range(40):
        cases += [product(seed, upto(300), upto(300), upto(90), seed % 4) for _ in range(2)]
        cases.append(
            convolution(seed, axis(True), axis(True), upto(24), upto(150), False, seed % 4)
        )
        cases.append(convolution(seed, axis(True), axis(True), upto(50), upto(10), True, seed % 4))
        cases += [
            pool(seed, axis(False), axis(False), upto(40), average) for average in (False, True)
        ]
        cases += [add(seed, upto(90_000)), lookup(seed, upto(90_000))]
        cases.append(layout(seed, upto(2000), upto(100), seed % 2 == 0))
    wide = Axis(700, 3, padding=(1, 1))
    cases += [
        product(41, 1500, 1450, 1470, 1),
        product(42, 1, 1, 100_000, 0),
        product(43, 70_000, 3, 2, 0),
        convolution(44, Axis(9, 7, padding=(3, 3)), Axis(9, 7, 2), 700, 130, False, 1),
        convolution(45, wide, wide, 5, 2, False, 2),
        pool(46, wide, Axis(300, 2, 2), 11, True),
        pool(47, Axis(56, 56), Axis(56, 56), 1100, True),
        layout(48, 1100, 2100, True),
        layout(49, 1100, 2100, False),
        # More instructions than one job holds.
        product(50, 520, 9000, 20, 1),
        # Windows so large that the weights are cut along both their inputs and their outputs.
        convolution(51, Axis(100, 100), Axis(104, 100), 2, 20, False, 1),
        convolution(52, Axis(20, 20), Axis(24, 20), 20, 9, True, 1),
    ]
    return (
        PRELUDE
        + "\npub const CASES: &[Case] = &[\n"
        + "".join(f"    {c},\n" for c in cases)
        + "];\n"
    )
