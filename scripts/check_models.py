#!/usr/bin/env python3
"""Runs each .tflite file in some folders on seeded data, and holds its outputs to LiteRT's.

pip install ai-edge-litert==2.4.1
scripts/check_models.py target/release/firstlight FOLDER...

It prints a line for each file, and counts whole models apart from files of one operator. It fails
if `infer` gives other bytes than LiteRT, or refuses a model that it should run.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

import expect
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from expect import Array
from tflite_writer import serialise

TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
EXACT, UNJUDGED, WRONG = "exact", "runs, but LiteRT cannot", "FAILS"


def left_out(model: schema.ModelT) -> str | None:
    """Why it is no full-integer model of builtin operators."""
    codes = [max(it.builtinCode, it.deprecatedBuiltinCode) for it in model.operatorCodes]
    if schema.BuiltinOperator.CUSTOM in codes:
        return "has a custom operator"
    tensors = model.subgraphs[0].tensors
    is_quantised = any(it.quantization and it.quantization.scale is not None for it in tensors)
    return None if is_quantised else "is not quantised"


def seeded_inputs(graph: schema.SubGraphT) -> list[Array]:
    """Two runs if the model has a state. An input that gives the output's shape gets that."""
    random, inputs = np.random.default_rng(1), []
    runs = 2 if any(tensor.isVariable for tensor in graph.tensors) else 1
    for tensor in (graph.tensors[number] for number in graph.inputs):
        dtype, shape = np.dtype(TYPES[tensor.type]), (runs, *tensor.shape)
        values: Array
        if dtype.kind == "f":
            values = random.uniform(-1, 1, shape)
        elif dtype.itemsize > 2 and tensor.quantization.scale is None:
            wanted = graph.tensors[graph.outputs[0]].shape
            values = np.resize(wanted if list(tensor.shape) == [len(wanted)] else [0, 1], shape)
        else:
            values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape)
        inputs.append(values.astype(dtype))
    return inputs


def litert_outputs(data: bytes, inputs: list[Array]) -> list[Array]:
    """LiteRT refuses the axis that old converters gave to a bias's scales, so that is set to 0."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    lists = [it for it in model.subgraphs[0].tensors if it.quantization and np.size(it.shape) == 1]
    if any(tensor.quantization.quantizedDimension for tensor in lists):
        for tensor in lists:
            tensor.quantization.quantizedDimension = 0
        data = serialise(model)
    return expect.run(data, inputs)[1]


def has_int8_svdf(model: schema.ModelT) -> bool:
    """LiteRT takes such a layer's state for int16, and writes past its end."""
    graph = model.subgraphs[0]
    tables = (it for it in graph.operators if isinstance(it.builtinOptions, schema.SVDFOptionsT))
    return any(graph.tensors[it.inputs[4]].type == schema.TensorType.INT8 for it in tables)


def check(command: str, path: Path, model: schema.ModelT, folder: Path) -> tuple[str, str]:
    """The verdict, and what to say beside it."""
    inputs, outputs = seeded_inputs(model.subgraphs[0]), []
    if not has_int8_svdf(model):
        # In a process of its own, since LiteRT aborts on some models.
        with ProcessPoolExecutor(1) as pool, suppress(BrokenProcessPool, RuntimeError, ValueError):
            outputs = pool.submit(litert_outputs, path.read_bytes(), inputs).result()
    arguments: list[str | Path] = [command, "infer", path, "--json", folder / "report.json"]
    for flag, arrays in [("input", inputs), ("expect", outputs)]:
        for number, array in enumerate(arrays):
            np.save(folder / f"{flag}{number}.npy", array)
            arguments += [f"--{flag}", folder / f"{flag}{number}.npy"]
    ran = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if ran.returncode or "differs from the reference run" in ran.stderr:
        errors = [line for line in ran.stdout.splitlines() if line.startswith("# error")]
        return WRONG, "\n".join([*errors, ran.stderr.strip()])
    tests = json.loads((folder / "report.json").read_text())["tests"]
    test = next(it for it in tests if it["name"] == "model.infer")
    on_cpu = sorted({it["operator"] for it in test["layers"] if "cpu" in it["engine"]})
    return EXACT if outputs else UNJUDGED, f"on the CPU: {', '.join(on_cpu) or 'nothing'}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("firstlight")
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    counts: Counter[tuple[Path, str, str]] = Counter()
    for folder in arguments.folders:
        for path in sorted(folder.rglob("*.tflite")):
            model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
            verdict, remark = left_out(model), ""
            if not verdict:
                with tempfile.TemporaryDirectory() as scratch:
                    verdict, remark = check(arguments.firstlight, path, model, Path(scratch))
            kind = "models" if len(model.subgraphs[0].operators) > 1 else "single operators"
            counts[folder, kind, verdict] += 1
            print(f"{path.name!a}: {verdict}; {remark}", flush=True)
    for (folder, kind, verdict), count in sorted(counts.items()):
        print(f"{folder}, {kind}: {count} {verdict}")
    sys.exit(not counts or any(verdict == WRONG for _, _, verdict in counts))


if __name__ == "__main__":
    main()
