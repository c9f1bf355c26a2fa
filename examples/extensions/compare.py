#!/usr/bin/env python3
"""Runs each example's program, and the same work with built-in instructions alone.

It checks both results against NumPy, and prints both jobs' modelled cycles. Run ./build first.
With --check, it also fails unless those are the figures in docs/extensions.md.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import reference
from reference import Array, Random

HERE = Path(__file__).parent.resolve()
BANK = 0x20000


class Job(NamedTuple):
    assembly: str
    inputs: list[Array]
    expected: Array

    def cycles(self, command: Path) -> int:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "job.npu").write_text(self.assembly)
            line = [str(command), "exec", "job.npu", "--json", "report.json"]
            line += [
                "--config",
                str(HERE / "firstlight.toml"),
                "--image",
                str(HERE / "out/flow-image"),
            ]
            for index, tensor in enumerate(self.inputs):
                np.save(folder / f"{index}.npy", np.ascontiguousarray(tensor))
                line += ["--input", f"{index}.npy"]
            line += ["--output", f"out.npy:{self.expected.dtype.name}:{self.expected.size}"]
            ran = subprocess.run(line, check=False, cwd=folder, capture_output=True, text=True)
            if ran.returncode != 0:
                sys.exit(ran.stdout + ran.stderr)
            np.testing.assert_array_equal(np.load(folder / "out.npy"), self.expected.ravel())
            report = json.loads((folder / "report.json").read_text())
        return int(report["tests"][-1]["metrics"]["npu_cycles"])


def program(example: str) -> str:
    return (HERE / example / "program.npu").read_text()


def depthwise() -> tuple[Job, Job]:
    """Without it, each 16 channels are a product with their weights on diagonals."""
    image, weights, channels, output = reference.depthwise(Random(1), 34, 34, 64, -3)
    diagonals = weights.reshape(9, 4, 16, 1).swapaxes(0, 1) * np.eye(16, dtype="i1")
    lines = [
        f"load region=0 sram=0 bytes={image.size}",
        f"load region=1 sram={BANK} bytes=9216 signal=1",
    ]
    lines.append(f"load region=2 sram={5 * BANK} bytes=768 signal=2")
    windows = "m=32 lines=32 a_stride=64 a_line=2176 taps_x=3 taps_y=3 tap_x=64 tap_y=2176"
    for group in range(4):
        places = f"a={16 * group} b={BANK + 2304 * group} c={2 * BANK + 64 * group}"
        lines.append(
            f"matmul {places} {windows} n=16 k=16 b_stride=16 c_stride=256 wait=1 signal={3 + group}"
        )
    lines.append(
        f"requant from={2 * BANK} to={4 * BANK} channels={5 * BANK} rows=1024 columns=64"
        " from_stride=256 to_stride=64 single=1 zero=-3 wait=2 wait2=6 signal=7"
    )
    lines.append(f"store region=3 sram={4 * BANK} bytes={output.size} wait=7")
    return (
        Job(program("depthwise"), [image, weights, channels], output),
        Job("\n".join(lines), [image, diagonals, channels], output),
    )


def sparse() -> tuple[Job, Job]:
    """Without it, the program itself holds the pattern, with one product for each block."""
    index, blocks, dense, output = reference.sparse(Random(2), 512, 128, 512, [4] * 32)
    lines = [
        f"load region=0 sram=0 bytes={blocks.size}",
        f"load region=1 sram={BANK} bytes={dense.size} signal=1",
    ]
    for block, column in enumerate(index[33:]):
        places = f"a={256 * block} b={BANK + 2048 * column} c={2 * BANK + 8192 * (block // 4)}"
        lines.append(
            f"matmul {places} m=16 n=128 k=16 a_stride=16 b_stride=128 c_stride=512"
            f" accumulate={int(block % 4 != 0)} wait=1 signal={2 + block}"
        )
    lines.append(f"store region=2 sram={2 * BANK} bytes={output.nbytes} wait={1 + len(blocks)}")
    return (
        Job(program("sparse"), [index, blocks, dense], output),
        Job("\n".join(lines), [blocks, dense], output),
    )


def flow() -> tuple[Job, Job]:
    """Without it, each displacement is a difference, a look-up and a sum, and the costs go to DDR."""
    current, previous, costs, vectors = reference.flow(Random(3), 64, 64, 3)
    values = np.arange(256).astype("i1")
    tables = np.concatenate([-values, np.abs(values), np.ones(64, "i1")])
    negate, magnitude, ones, count = BANK, BANK + 256, 5 * BANK, 63 * 70 + 64
    lines = [
        "load region=0 sram=0 bytes=64 x=64 ddr_x=64 sram_x=70",
        "load region=1 sram=8192 bytes=4900",
    ]
    lines += [
        f"load region=2 sram={negate} bytes=512",
        f"load region=2 offset=512 sram={ones} bytes=64 signal=1",
    ]
    lines.append(f"lookup from=0 to=0 table={negate} count={count} wait=1")
    whole = "a_multiplier=0x40000000 a_exponent=0 b_multiplier=0x40000000 b_exponent=0"
    whole += " multiplier=0x40000000 exponent=-18"
    blocks = "m=8 lines=8 a_stride=8 a_line=560 k=8 taps_y=8 tap_y=70 n=1 b_stride=1 c_stride=196"
    for shift in range(49):
        # Two buffers take turns, so that a sum overlaps the next difference.
        to, free = (2 + shift % 2) * BANK, 98 + shift if shift >= 2 else 0
        lines += [
            f"add a=0 b={8192 + shift // 7 * 70 + shift % 7} to={to} count={count} {whole} wait={free}",
            f"lookup from={to} to={to} table={magnitude} count={count} signal={2 + shift}",
            f"matmul a={to} b={ones} c={4 * BANK + 4 * shift} {blocks} wait={2 + shift} signal={100 + shift}",
        ]
    lines.append(f"store region=3 sram={4 * BANK} bytes={costs.nbytes} wait=148")
    return (
        Job(program("flow"), [current, previous], vectors),
        Job("\n".join(lines), [current, previous, tables], costs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the firstlight command")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    for example in (depthwise, sparse, flow):
        extended, plain = (job.cycles(arguments.command.resolve()) for job in example())
        figures = f"| {extended:,} | {plain:,} |"
        print(f"{example.__name__}: {extended:,} cycles with the extension, {plain:,} without")
        if arguments.check and figures not in (HERE / "../../docs/extensions.md").read_text():
            sys.exit(f"docs/extensions.md does not have {figures}")


if __name__ == "__main__":
    main()
