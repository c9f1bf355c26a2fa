"""Models for `model_cases.py` that keep a state from one input to the next."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from random_network import Network, Shape, Value


def state(n: Network, shape: Shape, scale: float, zero: int, dtype: str) -> Value:
    variable = n.exact(shape, scale, zero, dtype)
    n.graph.tensors[variable.number].isVariable = True
    return variable


def lstm(n: Network, x: Value, time_major: bool, features: set[str]) -> None:
    """The features are any of `coupled`, `peephole`, `normalised` and `projected`."""
    cells, depth = 12, x.shape[-1]
    outputs = 7 if "projected" in features and "peephole" not in features else cells
    batch = x.shape[time_major]

    def weights(wanted: bool, shape: Shape, scale: float, dtype: str = "int8") -> int:
        scale *= n.random.uniform(0.7, 1.4)
        return n.constant(n.noise(shape, dtype), scale) if wanted else -1

    def biases(wanted: bool, count: int) -> int:
        values = n.random.integers(-4000, 4000, count, "int32")
        return n.constant(values, 1e-4) if wanted else -1

    gates = ["coupled" not in features, True, True, True]
    last = state(n, (batch, outputs), 0.008, n.pick(-3, 5), "int8")
    inputs: list[Value | int] = [
        x,
        *(weights(it, (cells, depth), 0.001) for it in gates),
        *(weights(it, (cells, outputs), 0.005) for it in gates),
        *(weights(it and "peephole" in features, (cells,), 2e-5, "int16") for it in gates[:3]),
        *(biases(it, cells) for it in gates),
        weights("projected" in features, (outputs, cells), 0.005),
        biases("projected" in features, outputs),
        last,
        state(n, (batch, cells), 2.0 ** n.pick(-9, -11, -12, -15), 0, "int16"),
        *(weights(it and "normalised" in features, (cells,), 4e-5, "int16") for it in gates),
    ]
    fields = {"cellClip": n.pick(0.0, 1.5), "projClip": n.pick(0.0, 0.5)}
    output = n.like(last, (*x.shape[:-1], outputs))
    if len(x.shape) == 2:
        n.apply("LSTM", inputs, output, "LSTM", fusedActivationFunction=4, **fields)
    else:
        name, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
        n.apply(name, inputs, output, table, timeMajor=time_major, **fields)
    inner = [n.exact((0,), n.random.uniform(2e-4, 4e-4), 0, "int16") for _ in gates]
    n.graph.operators[-1].intermediates = [it.number for it in [*inner, n.like(last, (0,))]]


def recurrent(n: Network) -> None:
    sequence, step = n.input(3, 5, 10), n.input(2, 10)
    kinds = ["coupled", "peephole", "normalised", "projected"]
    for features in [set(), *({it} for it in kinds), set(kinds), {"normalised", "projected"}]:
        for x, time_major in [(sequence, False), (sequence, True), (step, False)]:
            lstm(n, x, time_major, features)
    # With the last scale, 32 bits overflow.
    for rank, scale in [(1, 0.02), (3, 0.02), (3, 1e-11)]:
        inputs: list[Value | int] = [
            step,
            n.constant(n.noise((12, 10)), 0.002),
            n.constant(n.noise((12, 4), "int16") // 8, 1e-4),
            n.constant(n.random.integers(-9999, 9999, 12 // rank, "int32"), 1e-7),
            state(n, (2, 48), 0.001, 0, "int16"),
        ]
        output = n.value((2, 12 // rank), scale)
        n.apply("SVDF", inputs, output, "SVDF", rank=rank, fusedActivationFunction=1)


def handle(n: Network, name: str) -> int:
    return n.operator("VAR_HANDLE", [], n.tensor("resource", ()), "VarHandle", sharedName=name)


def without_output(n: Network, name: str, inputs: list[int], table: str, **fields: object) -> None:
    n.operator(name, inputs, 0, table, **fields)
    n.graph.operators[-1].outputs = []


def variables(n: Network) -> None:
    """A streaming convolution, which keeps its latest frames in a variable."""
    x = n.input(1, 2, 1, 6)
    without_output(n, "CALL_ONCE", [], "CallOnce", initSubgraphIndex=1)
    frames = handle(n, "frames")
    earlier = n.apply("READ_VARIABLE", [frames], n.like(x, (1, 3, 1, 6)))
    window = n.concatenate(1, earlier, x)
    bounds = [n.integers([0, 2, 0, 0]), n.integers([1, 3, 1, 6])]
    latest = n.apply("SLICE", [window, *bounds], n.like(x, earlier.shape))
    without_output(n, "ASSIGN_VARIABLE", [frames, latest.number], "")
    n.unary("TANH", n.apply("READ_VARIABLE", [frames], n.like(x, earlier.shape)))
    n.conv(window, 4, (5, 1), same=False)
    n.end_subgraph()
    main: schema.SubGraphT = n.graph
    n.begin_subgraph()
    first = n.constant(np.arange(18, dtype="int8").reshape(earlier.shape), x.scale, x.zero)
    without_output(n, "ASSIGN_VARIABLE", [handle(n, "frames"), first], "")
    n.graph = main
