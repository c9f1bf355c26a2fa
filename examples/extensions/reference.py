"""The three examples in NumPy: random operands, and what each instruction has to make of them."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.RandomState


def depthwise(random: Random, height: int, width: int, depth: int, zero: int) -> list[Array]:
    """The input, the weights, the channels and the output."""
    image = random.randint(-128, 128, (height, width, depth))
    weights = random.randint(-128, 128, (3, 3, depth))
    channels = random.randint([-9000, 2**30, -9], [9000, 2**31, -6], (depth, 3))
    bias, multiplier, exponent = channels.T
    sums = np.einsum("yxcij,ijc->yxc", sliding_window_view(image, (3, 3), (0, 1)), weights) + bias
    output = np.clip(
        (sums * multiplier + 2 ** (30 - exponent)) // 2 ** (31 - exponent) + zero, -128, 127
    )
    return [image.astype("i1"), weights.astype("i1"), channels.astype("<i4"), output.astype("i1")]


def sparse(random: Random, m: int, n: int, k: int, counts: list[int]) -> list[Array]:
    """The index, the blocks, B and the output, with this many blocks in each row of them."""
    columns = np.concatenate([np.sort(random.permutation(k // 16)[:count]) for count in counts])
    blocks = random.randint(-128, 128, (len(columns), 16, 16))
    a = np.zeros((m // 16, 16, k // 16, 16), int)
    a[np.repeat(range(m // 16), counts), :, columns] = blocks
    b = random.randint(-128, 128, (k, n))
    index = np.concatenate([[0], np.cumsum(counts), columns])
    return [
        index.astype("<i4"),
        blocks.astype("i1"),
        b.astype("i1"),
        (a.reshape(m, k) @ b).astype("<i4"),
    ]


def flow(random: Random, height: int, width: int, radius: int) -> list[Array]:
    """The current frame, the previous one, the costs and the flow. Each block has moved by itself."""
    side = 2 * radius + 1
    previous = random.randint(0, 120, (height + 2 * radius, width + 2 * radius))
    # Every displacement of the first block costs the same, so the shortest has to win.
    previous[: 7 + side, : 7 + side] = 50
    shifted = sliding_window_view(previous, (height, width)).reshape(side * side, height, width)
    moved = random.randint(0, side * side, (height // 8, width // 8)).repeat(8, 0).repeat(8, 1)
    current = np.take_along_axis(shifted, moved[None], 0)[0] + random.randint(0, 8, (height, width))

    differences = np.abs(shifted - current).reshape(side * side, height // 8, 8, width // 8, 8)
    costs = differences.sum((2, 4)).transpose(1, 2, 0)
    shifts = np.indices((side, side)).reshape(2, -1).T - radius
    best = shifts[np.argmin(costs * side + np.abs(shifts).sum(1), 2)]
    return [current.astype("i1"), previous.astype("i1"), costs.astype("<i4"), best.astype("i1")]
