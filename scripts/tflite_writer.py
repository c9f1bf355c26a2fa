"""Writes .tflite files operator by operator, with options that a converter would seldom choose."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from expect import Array

Scale = Array | float | None


def serialise(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class Writer:
    """A model that starts with one subgraph. Tensors go by their numbers."""

    def __init__(self) -> None:
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs, self.model.signatureDefs = 3, [], None
        self.model.operatorCodes, self.model.buffers = [], [schema.BufferT()]
        self.begin_subgraph()

    def begin_subgraph(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model.subgraphs.append(self.graph)

    def end_subgraph(self) -> None:
        """Adds the tensors that no operator reads to its outputs."""
        read = {tensor for operator in self.graph.operators for tensor in operator.inputs}
        written = [tensor for operator in self.graph.operators for tensor in operator.outputs]
        self.graph.outputs += [it for it in written if it not in {*read, *self.graph.outputs}]

    def sign(self, name: str) -> None:
        """Ends the subgraph, and gives it a signature."""
        self.end_subgraph()
        entry = schema.SignatureDefT()
        entry.signatureKey, entry.subgraphIndex = name, len(self.model.subgraphs) - 1
        entry.inputs, entry.outputs = [], []
        for ends, named in [(self.graph.inputs, entry.inputs), (self.graph.outputs, entry.outputs)]:
            for tensor in ends:
                named.append(schema.TensorMapT())
                named[-1].name, named[-1].tensorIndex = f"t{tensor}", tensor
        self.model.signatureDefs = [*(self.model.signatureDefs or []), entry]

    def tensor(self, dtype: str, shape: tuple[int, ...], scale: Scale = None, zero: int = 0) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).astype("float32")
            tensor.quantization.zeroPoint = [zero] * np.size(scale)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Array, scale: Scale = None, zero: int = 0, axis: int = 0) -> int:
        """`axis` is the one that several scales run along."""
        number = self.tensor(values.dtype.name, values.shape, scale, zero)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), "uint8")
        self.graph.tensors[number].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        if scale is not None:
            self.graph.tensors[number].quantization.quantizedDimension = axis
        return number

    def operator(
        self, name: str, inputs: list[int], output: int, options: str = "", **fields: object
    ) -> int:
        """`options` names the table, such as Conv2D, that has the `fields`. Returns `output`."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, [output]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            for field, value in fields.items():
                assert hasattr(operator.builtinOptions, field), field
                setattr(operator.builtinOptions, field, value)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def finish(self) -> bytes:
        """The file."""
        self.end_subgraph()
        return serialise(self.model)
