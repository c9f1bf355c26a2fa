#!/usr/bin/env python3
"""Runs a model on LiteRT's reference kernels, and saves each layer's output for `infer --expect`.

pip install ai-edge-litert==2.4.1
scripts/expect.py model.tflite --input x.npy --output layers.npz
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Array = NDArray[Any]
# Earlier versions round FULLY_CONNECTED differently, and later ones may.
VERSION = "2.4.1"


def run(model: bytes, inputs: list[Array]) -> tuple[dict[str, Array], list[Array]]:
    """Each layer's output as `layerN`, and the model's outputs. The runs lie along a new axis."""
    if ai_edge_litert.__version__ != VERSION:
        raise ValueError(f"this is LiteRT {ai_edge_litert.__version__}; install {VERSION}")
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    ports = interpreter.get_input_details()
    if len(inputs) != len(ports):
        raise ValueError(f"the model has {len(ports)} inputs, so give as many --input files")
    for array, port in zip(inputs, ports, strict=True):
        if array.size == 0 or array.size % math.prod(port["shape"]):
            raise ValueError(f"{array.shape} is no whole number of inputs of {port['shape']}")
    batches = [x.reshape(-1, *port["shape"]) for x, port in zip(inputs, ports, strict=True)]

    graph = schema.Model.GetRootAs(model).Subgraphs(0)
    layers = [graph.Operators(number).Outputs(0) for number in range(graph.OperatorsLength())]
    outputs = [port["index"] for port in interpreter.get_output_details()]
    seen: dict[int, list[Array]] = {tensor: [] for tensor in layers + outputs}
    for arrays in zip(*batches, strict=True):
        for array, port in zip(arrays, ports, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        for tensor, values in seen.items():
            values.append(interpreter.get_tensor(tensor))
    stacked = {tensor: np.stack(values) for tensor, values in seen.items()}
    by_name = {f"layer{number}": stacked[tensor] for number, tensor in enumerate(layers)}
    return by_name, [stacked[tensor] for tensor in outputs]


def save(path: Path, layers: dict[str, Array]) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **layers)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", type=Path, action="append", required=True, help="a .npy file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz file to write")
    arguments = parser.parse_args()
    try:
        sources = [arguments.model, *arguments.input]
        if arguments.output.exists() and any(map(arguments.output.samefile, sources)):
            raise ValueError(f"{arguments.output} is given twice, and would be overwritten")
        layers, _ = run(arguments.model.read_bytes(), [np.load(path) for path in arguments.input])
        save(arguments.output, layers)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"expect.py: {error}")


if __name__ == "__main__":
    main()
