#!/usr/bin/env python3
"""Measures `firstlight bench` beside LiteRT's XNNPACK path, on the QKV GEMM and one thread.

Needs `pip install ai-edge-litert==2.4.1`. The two take turns, and each one's best run counts.
"""

import argparse
import importlib
import re
import subprocess
import sys
import time
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

M, N, K = 512, 2304, 768
INPUT_SCALE, OUTPUT_SCALE = 0.02, 0.8
TARGET = 0.60
RUNS = 50


def need(name: str) -> ModuleType:
    """Imports late, so that the linters need no LiteRT."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        sys.exit(f"{error}. Run: pip install ai-edge-litert==2.4.1")


def model(weights: NDArray[np.int8], bias: NDArray[np.int32], scales: NDArray[np.float64]) -> bytes:
    """A .tflite file of one FULLY_CONNECTED, with a bias and a scale for each channel."""
    schema = need("ai_edge_litert.schema_py_generated")

    def table(kind: str, /, **fields: object) -> object:
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    def tensor(shape: list[int], kind: int, buffer: int, scale: list[float]) -> object:
        quantization = table("QuantizationParameters", scale=scale, zeroPoint=[0] * len(scale))
        return table("Tensor", shape=shape, type=kind, buffer=buffer, quantization=quantization)

    int8, int32 = schema.TensorType.INT8, schema.TensorType.INT32
    tensors = [
        tensor([M, K], int8, 0, [INPUT_SCALE]),
        tensor([N, K], int8, 1, scales.tolist()),
        tensor([N], int32, 2, (INPUT_SCALE * scales).tolist()),
        tensor([M, N], int8, 0, [OUTPUT_SCALE]),
    ]
    operator = table(
        "Operator",
        inputs=[0, 1, 2],
        outputs=[3],
        builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
        builtinOptions=table("FullyConnectedOptions"),
    )
    code = schema.BuiltinOperator.FULLY_CONNECTED
    constants = [table("Buffer", data=data.ravel().view(np.uint8)) for data in (weights, bias)]
    root: Any = table(
        "Model",
        version=3,
        operatorCodes=[table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[
            table("SubGraph", tensors=tensors, inputs=[0], outputs=[3], operators=[operator])
        ],
        buffers=[table("Buffer"), *constants],
    )
    builder = need("flatbuffers").Builder()
    builder.Finish(root.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class Xnnpack:
    """The model in an interpreter, after checks that XNNPACK runs it and gets it right."""

    def __init__(self) -> None:
        random = np.random.default_rng(1)
        inputs = random.integers(-128, 128, (M, K), dtype=np.int8)
        weights = random.integers(-127, 128, (N, K), dtype=np.int8)
        bias = random.integers(-10_000, 10_000, N, dtype=np.int32)
        scales = random.uniform(0.005, 0.015, N)
        self.interpreter = need("ai_edge_litert.interpreter").Interpreter(
            model_content=model(weights, bias, scales), num_threads=1
        )
        self.interpreter.allocate_tensors()
        if not any(op["op_name"] == "DELEGATE" for op in self.interpreter._get_ops_details()):
            sys.exit("LiteRT did not give the operator to XNNPACK")
        self.interpreter.set_tensor(0, inputs)
        self.interpreter.invoke()
        # In integers, since a BLAS would leave threads spinning beside the measurement.
        sums = inputs.astype(np.int32) @ weights.astype(np.int32).T + bias
        expected = np.clip(sums * INPUT_SCALE * scales / OUTPUT_SCALE, -128, 127)
        if np.abs(self.interpreter.get_tensor(3) - expected).max() > 1:
            sys.exit("XNNPACK's result is not NumPy's")

    def seconds(self) -> float:
        start = time.perf_counter()
        self.interpreter.invoke()
        return time.perf_counter() - start


def emulator_seconds(firstlight: str) -> float:
    try:
        command = [firstlight, "bench", "emulator", "--runs", str(RUNS)]
        report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot run the benchmark: {error}")
    found = re.search(r"^time +([0-9.]+) ms", report, re.MULTILINE)
    if not found or f"{M * N * K} MACs" not in report:
        sys.exit(f"this is not a report on the QKV GEMM:\n{report}")
    return float(found[1]) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firstlight", help="the command, such as target/release/firstlight")
    parser.add_argument("--rounds", type=int, default=10, help=f"turns of {RUNS} runs each")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds has to be at least 1")

    xnnpack = Xnnpack()
    ours = theirs = float("inf")
    for _ in range(arguments.rounds):
        ours = min(ours, emulator_seconds(arguments.firstlight))
        theirs = min(theirs, *(xnnpack.seconds() for _ in range(RUNS)))
    for name, seconds in ("firstlight", ours), ("XNNPACK", theirs):
        print(f"{name:<11} {seconds * 1e3:.3f} ms, {M * N * K / seconds / 1e9:.1f} GMAC/s")
    print(f"ratio       {theirs / ours:.1%} of XNNPACK's throughput; the target is {TARGET:.0%}")


if __name__ == "__main__":
    main()
