"""Models for `model_cases.py` that set the fields of the schema which converters seldom do."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from random_network import Network, Value

INT32, INT64 = schema.TensorType.INT32, schema.TensorType.INT64


def set_options(n: Network, **fields: object) -> None:
    """Changes the options of the latest operator."""
    for field, value in fields.items():
        assert hasattr(n.graph.operators[-1].builtinOptions, field), field
        setattr(n.graph.operators[-1].builtinOptions, field, value)


def operand(n: Network, place: int) -> schema.TensorT:
    """An input tensor of the latest operator."""
    return n.graph.tensors[n.graph.operators[-1].inputs[place]]


def on_shapes(n: Network, name: str, inputs: list[int], table: str, **fields: object) -> int:
    """An operator on integers. The file gives its output the placeholder shape [1]."""
    return n.operator(name, inputs, n.tensor("int32", (1,)), table, **fields)


def shape_of(n: Network, x: Value) -> int:
    return on_shapes(n, "SHAPE", [x.number], "Shape", outType=INT32)


def cut(n: Network, values: int, begin: int, end: int, **fields: object) -> int:
    bounds = [n.integers([it]) for it in (begin, end, 1)]
    return on_shapes(n, "STRIDED_SLICE", [values, *bounds], "StridedSlice", **fields)


def options(n: Network) -> None:
    """Fields that are set and change nothing, or not what one would think."""
    x = n.input(1, 4, 6, 2)
    n.conv(x, 4, depthwise=True)
    set_options(n, depthMultiplier=0)
    n.conv(x, 3)
    set_options(n, quantizedBiasType=INT32)
    n.dense(x, 3)
    set_options(n, quantizedBiasType=INT32, asymmetricQuantizeInputs=True)
    n.binary("ADD", x, x, 1)
    set_options(n, potScaleInt16=False)
    # Another operator's table counts as none, so there is no activation.
    n.apply("ADD", [x, x], n.value(x.shape), "Mul", fusedActivationFunction=1)
    # A shape that is no list of int32 gives way to the option.
    for unused in [n.integers([6, 8], "int64"), n.integers(48), n.integers([[6, 8]])]:
        n.softmax(n.apply("RESHAPE", [x, unused], n.like(x, (12, 4)), "Reshape", newShape=[12, 4]))


def shapes(n: Network) -> None:
    """Arithmetic on shapes. Each softmax shows what its last axis came to."""
    x = n.input(2, 3, 4, 5)
    whole, rest = shape_of(n, x), n.integers([-1])
    second = cut(n, whole, 1, 0, shrinkAxisMask=1)
    third = on_shapes(n, "GATHER", [whole, n.integers(2)], "Gather", axis=-1)
    for lengths in [
        cut(n, whole, 1, 2),
        cut(n, whole, 1, 2, offset=True),
        cut(n, whole, -2, 1, offset=True),
        cut(n, whole, 3, -2, beginMask=1),
        cut(n, whole, -2, 0, endMask=1),
        on_shapes(n, "PACK", [third, second], "Pack", valuesCount=2, axis=-1),
        on_shapes(n, "GATHER", [whole, n.integers([3, 0])], "Gather"),
        on_shapes(n, "RESHAPE", [second, n.integers([1])], "Reshape"),
        on_shapes(n, "REDUCE_PROD", [cut(n, whole, 1, 3), rest], "Reducer", keepDims=True),
    ]:
        shape = on_shapes(n, "CONCATENATION", [rest, lengths], "Concatenation")
        n.softmax(n.apply("RESHAPE", [x, shape], n.like(x, (1, 120))))


def signatures(n: Network) -> None:
    """The signature to run is neither the first nor the last."""
    for name, function in [("a", "LOGISTIC"), ("serving_default", "TANH"), ("z", "RELU")]:
        if name != "a":
            n.begin_subgraph()
        n.unary(function, n.input(1, 40))
        n.sign(name)
    n.inputs = n.inputs[1:2]


def refused_options(n: Network) -> None:
    """Each layer has a field that cannot be honoured."""
    x = n.input(1, 4, 4, 4)
    whole, zero = shape_of(n, x), n.integers(0)
    cut(n, whole, 0, 1, offset=True, endMask=1)
    on_shapes(n, "GATHER", [whole, zero], "Gather", batchDims=1)
    on_shapes(n, "GATHER", [whole, zero], "Gather", axis=1)
    on_shapes(n, "PACK", [zero, zero], "Pack", valuesCount=1)
    on_shapes(n, "CONCATENATION", [whole], "Concatenation", fusedActivationFunction=1)
    on_shapes(n, "REDUCE_PROD", [whole, n.integers([2])], "Reducer")
    on_shapes(n, "SHAPE", [x.number], "Shape", outType=INT64)

    for field, value in [("padding", 2), ("quantizedBiasType", INT64)]:
        n.conv(x, 4)
        set_options(n, **{field: value})
    int16 = schema.TensorType.INT16
    for name, setting in {"quantizedBiasType": int16, "quantSpec": [1], "weightsFormat": 1}.items():
        n.dense(x, 4)
        set_options(n, **{name: setting})

    changes: list[tuple[int, dict[str, object]]] = [
        (1, {"scale": [0.1] * 4, "zeroPoint": [0] * 4, "quantizedDimension": 1}),
        (1, {"quantizedDimension": 7}),
        (1, {"scale": [0.1], "zeroPoint": []}),
        (1, {"detailsType": 2, "details": schema.BlockwiseQuantizationT()}),
        (2, {"scale": [0.1], "zeroPoint": [3]}),
    ]
    for place, change in changes:
        n.conv(x, 4, (4, 4))
        vars(operand(n, place).quantization).update(change)
    for flag in ["isVariable", "externalBuffer"]:
        n.conv(x, 4)
        setattr(operand(n, 1), flag, 1)
    weights, bias = n.constant(n.noise((2, 4)), 0.1), n.constant(np.ones(2, "int32"), 5.0)
    n.apply("FULLY_CONNECTED", [x, weights, bias], n.value((16, 2)), "FullyConnected")
    n.pad(x, (0, 0), (1, 1), (0, 0), (0, 0), value=1)
    operand(n, 2).quantization.scale = [9.0]
    n.apply("MEAN", [x, n.integers([1], "int64")], n.like(x, (1, 4, 4)), "Reducer")
    n.apply("TANH", [x, x], n.like(x, x.shape))
    # A table with one more field than MUL's has.
    n.apply("MUL", [x, x], n.like(x, x.shape), "Add", potScaleInt16=False)
    n.graph.operators[-1].builtinOptionsType = schema.BuiltinOptions.MulOptions
