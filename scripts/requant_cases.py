"""The sums, parameters and results of firmware/programs/requant.npu."""

import textwrap

import numpy as np
from instruction_cases import Array, scale

ROWS, COLUMNS, ZERO = 8, 16, 5


def constant(name: str, kind: str, values: Array) -> str:
    rows = textwrap.wrap(", ".join(map(str, values.flat)), 96)
    return "\n".join(
        [f"pub(crate) const {name}: &[{kind}] = &[", *("    " + row for row in rows), "];"]
    )


def text() -> str:
    random = np.random.RandomState(1)
    sums = random.randint(-400, 400, (ROWS, COLUMNS))
    channels = random.randint([-50, 2**30, -3], [50, 2**31, 0], (COLUMNS, 3))
    # A sum that rounds to 12 or to 11, a column of ties, and sums at both extremes.
    sums[0, 0], channels[0] = 7984, (0, 1583594044, -9)
    sums[:, 1], channels[1] = np.arange(-14, 16, 4), (0, 2**30, -1)
    sums[:2, 2], channels[2] = (2**31 - 1, -(2**31)), (0, 2**31 - 1, 0)

    bias, multiplier, exponent = channels.T
    twice, once = (scale(sums + bias, multiplier, exponent, single) for single in (False, True))
    assert (twice[0, 0], once[0, 0]) == (12, 11)
    results = {"TWICE": twice + ZERO, "ONCE": once + ZERO, "LOWERED": twice[:2, 2] - ZERO}
    parts = [constant("SUMS", "i32", sums)]
    parts.append(constant("CHANNELS", "i32", channels))
    parts += [constant(name, "i8", np.clip(value, -128, 127)) for name, value in results.items()]
    return (
        "\n\n".join(["//! Written by scripts/vectors.py. The results are NumPy's.", *parts]) + "\n"
    )
