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


def signature(model: bytes) -> tuple[str, int]:
    """The name and the subgraph of the signature that `infer` runs."""
    root = schema.Model.GetRootAs(model)
    entries = [root.SignatureDefs(number) for number in range(root.SignatureDefsLength())]
    for entry in entries:
        if entry.SignatureKey() == b"serving_default" or len(entries) == 1:
            return (entry.SignatureKey() or b"").decode(), entry.SubgraphIndex()
    return "", 0


def shape_of(tensor: schema.Tensor, array: Array) -> list[int]:
    """The shape of one input. Its free lengths are the array's, but for that of the batch."""
    shape = [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]
    signature = [tensor.ShapeSignature(axis) for axis in range(tensor.ShapeSignatureLength())]
    for back in range(1, min(len(signature), array.ndim) + 1):
        if signature[-back] == -1 and (back < len(shape) or len(shape) == 1):
            shape[-back] = array.shape[-back]
    if array.size == 0 or array.size % math.prod(shape):
        raise ValueError(f"{array.shape} is no whole number of inputs of {shape}")
    return shape


def run(model: bytes, inputs: list[Array]) -> tuple[dict[str, Array], list[Array]]:
    """Each layer's output as `layerN`, and the model's outputs. The runs lie along a new axis."""
    if ai_edge_litert.__version__ != VERSION:
        raise ValueError(f"this is LiteRT {ai_edge_litert.__version__}; install {VERSION}")
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    name, subgraph = signature(model)
    graph = schema.Model.GetRootAs(model).Subgraphs(subgraph)
    ports = [graph.Inputs(number) for number in range(graph.InputsLength())]
    if len(inputs) != len(ports):
        raise ValueError(f"the model has {len(ports)} inputs, so give as many --input files")
    shapes = [
        shape_of(graph.Tensors(port), array) for port, array in zip(ports, inputs, strict=True)
    ]
    batches = [array.reshape(-1, *shape) for array, shape in zip(inputs, shapes, strict=True)]

    # Only a signature's runner reaches a subgraph other than the first.
    runner = interpreter.get_signature_runner(name) if subgraph else None
    if not runner:
        for port, shape in zip(ports, shapes, strict=True):
            interpreter.resize_tensor_input(port, shape)
        interpreter.allocate_tensors()
    operators = [graph.Operators(number) for number in range(graph.OperatorsLength())]
    written = {at: it.Outputs(0) for at, it in enumerate(operators) if it.OutputsLength()}
    handle = schema.TensorType.RESOURCE
    layers = {at: it for at, it in written.items() if graph.Tensors(it).Type() != handle}
    outputs = [graph.Outputs(number) for number in range(graph.OutputsLength())]
    seen: dict[int, list[Array]] = {tensor: [] for tensor in [*layers.values(), *outputs]}
    for arrays in zip(*batches, strict=True):
        given = dict(zip(ports, arrays, strict=True))
        if runner:
            runner(**{key: given[it["index"]] for key, it in runner.get_input_details().items()})
        else:
            for port, array in given.items():
                interpreter.set_tensor(port, array)
            interpreter.invoke()
        for tensor, values in seen.items():
            values.append(interpreter.get_tensor(tensor, subgraph))
    stacked = {tensor: np.stack(values) for tensor, values in seen.items()}
    by_name = {f"layer{number}": stacked[tensor] for number, tensor in layers.items()}
    return by_name, [stacked[tensor] for tensor in outputs]


def load(path: Path) -> Array:
    """A file's array, or the elements of all the arrays that were saved to it in turn."""
    with path.open("rb") as file:
        arrays: list[Array] = [np.lib.format.read_array(file)]
        while file.peek(1):
            arrays.append(np.lib.format.read_array(file))
    return arrays[0] if len(arrays) == 1 else np.concatenate([it.ravel() for it in arrays])


def save(path: Path, layers: dict[str, Array]) -> None:
    # Before NumPy 2.2, every keyword is an array to save: so no `allow_pickle` here.
    arrays: dict[str, Any] = layers
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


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
        layers, _ = run(arguments.model.read_bytes(), [load(path) for path in arguments.input])
        save(arguments.output, layers)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"expect.py: {error}")


if __name__ == "__main__":
    main()
