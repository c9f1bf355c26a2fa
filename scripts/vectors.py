#!/usr/bin/env python3
"""Writes the expected results of the matmul and op stages and of the emulator's tests, computed by NumPy.

With --check it writes nothing, and fails if a committed file is not what it would write.
"""

import argparse
import sys
import textwrap
import zlib
from pathlib import Path

import instruction_cases
import numpy as np
import operator_cases
import requant_cases
from numpy.typing import NDArray

Matrix = NDArray[np.int64]

ROOT = Path(__file__).parent.parent
INT32 = np.iinfo(np.int32)


def operands(seed: int, m: int, n: int, k: int) -> tuple[Matrix, Matrix]:
    """A and B from the sequence that `firstlight_gemm::operands` also makes."""
    values = operator_cases.sequence(seed, m * k + k * n)
    return values[: m * k].reshape(m, k), values[m * k :].reshape(k, n)


def mild(seed: int, m: int, n: int, k: int) -> tuple[Matrix, Matrix]:
    """Operands without -128, which is left to the test that is about it."""
    a, b = operands(seed, m, n, k)
    return np.maximum(a, -127), np.maximum(b, -127)


def saturate(exact: Matrix) -> tuple[Matrix, int]:
    """The sums in 32 bits, and how many did not fit."""
    clipped = np.clip(exact, INT32.min, INT32.max)
    return clipped, int(np.count_nonzero(clipped != exact))


def case(name: str, a: Matrix, b: Matrix, c: Matrix, saturations: int = 0) -> str:
    """A `Case`. `a` is as it is stored."""
    lines = [f"pub(crate) const {name}: Case = Case {{"]
    lines.append(f"    shape: Shape {{ m: {len(c)}, n: {b.shape[1]}, k: {len(b)} }},")
    for field, matrix in (("a", a), ("b", b), ("c", c)):
        numbers = ", ".join(map(str, matrix.flat))
        lines += [
            f"    {field}: &[",
            *(" " * 8 + row for row in textwrap.wrap(numbers, 92)),
            "    ],",
        ]
    return "\n".join([*lines, f"    saturations: {saturations},", "};"])


def large_case(name: str, seed: int, m: int, n: int, k: int) -> str:
    """A `LargeCase`."""
    a, b = operands(seed, m, n, k)
    crc = zlib.crc32((a @ b).astype("<i4").tobytes())
    shape = f"Shape {{ m: {m}, n: {n}, k: {k} }}"
    return f"pub(crate) const {name}: LargeCase =\n    LargeCase {{ shape: {shape}, seed: {seed}, crc: {crc:#010x} }};"


def cases() -> list[str]:
    """Every case. The shapes and immediates are those of firmware/programs."""
    a = np.array([[1, -2, 3], [-4, 5, -6], [7, -8, 9]])
    b = np.array([[9, 8, -7], [6, -5, 4], [-3, 2, 1]])
    found = [case("SMALL", a, b, a @ b), case("IMMEDIATE", a, b, 0x12345678 + a @ b)]

    a, b = mild(1, 16, 16, 16)
    assert np.all(a @ b != 0), "a dead cell of the array has to show"
    found.append(case("TILE", a, b, a @ b))

    a, b = mild(2, 5, 7, 9)
    found.append(case("TRANSPOSE", a.T, b, a @ b))

    a = np.array([[-128] * 64, [127] * 64, [-128, 127] * 32, [127, -128] * 32])
    found.append(case("EXTREMES", a, a.T, a @ a.T))

    a, b = mild(3, 4, 4, 16)
    start = 2_147_483_000
    (high, first), (low, second) = saturate(start + a @ b), saturate(-start + a @ b)
    running = np.cumsum(a[:, :, None] * b, axis=1)
    comes_back = (start + running.max(axis=1) > INT32.max) & (high < INT32.max)
    assert first and second and comes_back.any(), "saturating each step has to give another result"
    high, third = saturate(high + a @ b)
    found.append(case("SATURATE", a, b, np.vstack([high, low]), first + second + third))

    a, b = operands(4, 7, 19, 13)
    found.append(case("RAGGED", a, b, a @ b))
    found.append(large_case("LARGE_CUBE", 7, 384, 384, 384))
    return [*found, large_case("CUBE", 5, 128, 128, 128), large_case("AWKWARD", 6, 75, 53, 101)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    header = "//! Written by scripts/vectors.py. The results are NumPy's."
    text = "\n\n".join([header, "use super::{Case, LargeCase, Shape};", *cases()]) + "\n"
    check = parser.parse_args().check
    for path, fresh in (
        (ROOT / "firmware/src/stages/matmul/vectors.rs", text),
        (ROOT / "firmware/src/stages/matmul/requant/vectors.rs", requant_cases.text()),
        (ROOT / "emulator/tests/soc/cases.txt", instruction_cases.text()),
        (ROOT / "emulator/tests/soc/compiled/cases.rs", operator_cases.for_host()),
        (ROOT / "compiler/src/cases/op_stage.rs", operator_cases.for_firmware()),
    ):
        if not check:
            path.write_text(fresh)
        elif path.read_text() != fresh:
            sys.exit(f"{path} is out of date: run scripts/vectors.py")


if __name__ == "__main__":
    main()
