#!/usr/bin/env python3
"""Writes each example's self-test vectors, with NumPy's results.

With --check it writes nothing, and fails if a committed file is not what it would write.
"""

import argparse
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import reference
from reference import Array, Random

HERE = Path(__file__).parent
ORIGIN = "Written by self_tests.py. The results are NumPy's."


class Vector(NamedTuple):
    name: str
    result: str
    parameters: list[int]
    buffers: list[Array]

    def bad(self, name: str, result: str, buffer: int, contents: Array) -> "Vector":
        """The same with other contents in one buffer."""
        buffers = [*self.buffers[:buffer], contents, *self.buffers[buffer + 1 :]]
        return Vector(name, result, self.parameters, buffers)


def depthwise(random: Random) -> list[Vector]:
    shapes = {"one place": [3, 3, 2, 0], "odd sides, a zero point": [5, 7, 5, -20]}
    first, second = (
        Vector(name, "OK", it, reference.depthwise(random, *it)) for name, it in shapes.items()
    )
    growing = first.buffers[2].copy()
    growing[1, 2] = 1
    return [
        first,
        second,
        first._replace(name="too narrow", result="EINVAL", parameters=[3, 2, 2, 0]),
        first.bad("a positive exponent", "EINVAL", 2, growing),
        first.bad("no room", "EOVERFLOW", 3, first.buffers[3].flat[:1]),
    ]


def sparse(random: Random) -> list[Vector]:
    small = Vector("one block", "OK", [16, 1, 32], reference.sparse(random, 16, 1, 32, [1]))
    stray = small.buffers[0].copy()
    stray[-1] = 2
    return [
        small,
        Vector("an empty row", "OK", [48, 3, 48], reference.sparse(random, 48, 3, 48, [2, 0, 1])),
        small.bad("a column outside A", "EINVAL", 0, stray),
        small._replace(name="sums past 32 bits", result="EOVERFLOW", parameters=[16, 1, 2**17]),
    ]


def flow(random: Random) -> list[Vector]:
    small = Vector("a tie", "OK", [8, 8, 1], reference.flow(random, 8, 8, 1))
    return [
        small,
        Vector("six blocks", "OK", [16, 24, 2], reference.flow(random, 16, 24, 2)),
        small._replace(name="half a block", result="EINVAL", parameters=[8, 4, 1]),
        small.bad("no room for the costs", "EOVERFLOW", 2, small.buffers[2].flat[:8]),
    ]


def numbers(buffer: Array) -> str:
    rows = textwrap.wrap(", ".join(map(str, buffer.tobytes())), 88)
    return "".join(f"\n            {row}" for row in rows)


def in_c(vectors: list[Vector]) -> str:
    lines = [f"/* {ORIGIN} */", "", "static const FlVector vectors[] = {"]
    for name, result, parameters, buffers in vectors:
        lines.append(f'    {{ "{name}", FL_{result}, {{ {str(parameters)[1:-1]} }}, .buffers = {{')
        lines += [
            f"        {{ (const uint8_t[]){{{numbers(it)} }}, {it.nbytes} }}," for it in buffers
        ]
        lines.append("    } },")
    return "\n".join([*lines, "};", ""])


def in_rust(vectors: list[Vector]) -> str:
    results = {
        "OK": "Ok(())",
        "EINVAL": "Err(Refusal::Invalid)",
        "EOVERFLOW": "Err(Refusal::Overflow)",
    }
    lines = [f"//! {ORIGIN}", "", "use firstlight_extension::{Refusal, Vector};", ""]
    lines.append("pub const VECTORS: &[Vector] = &[")
    for name, result, parameters, buffers in vectors:
        lines.append(f'    Vector::new(c"{name}", {results[result]}, &{parameters}, &[')
        lines += [f"        &[{numbers(it)}]," for it in buffers]
        lines.append("    ]),")
    return "\n".join([*lines, "];", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for path, fresh in (
        (HERE / "depthwise/vectors.h", in_c(depthwise(Random(1)))),
        (HERE / "sparse/src/vectors.rs", in_rust(sparse(Random(2)))),
        (HERE / "flow/vectors.h", in_c(flow(Random(3)))),
    ):
        if not check:
            path.write_text(fresh)
        elif path.read_text() != fresh:
            sys.exit(f"{path} is out of date: run {__file__}")


if __name__ == "__main__":
    main()
