"""Seeded generators of single nodes with inputs, for the differential tests of the operator table."""

from dataclasses import dataclass, field

import numpy as np

FLOATS = ["float32", "float64", "float16"]
NUMBERS = [*FLOATS, "int64", "int32", "int8", "uint8"]
FAR = 2**63 - 1
GENERATORS = []


@dataclass
class Case:
    """The first `data` inputs vary from run to run. The others are always weights; None is omitted."""

    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    data: int = 1
    outputs: int = 1
    domain: str = ""


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, choices):
        choices = choices.split() if isinstance(choices, str) else choices
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, least=0, most=4):
        return [self.pick([0, *[1, 2, 3, 4, 5] * 6]) for _ in range(self.int(least, most))]

    def array(self, shape, types=("float32",)):
        dtype = np.dtype(self.pick(types))
        if dtype.kind == "f":
            return np.asarray(np.round(self.random.normal(size=shape) * 12) / 4, dtype)
        return np.asarray(self.random.integers(0 if dtype.kind in "ub" else -9, 10, shape) // 2, dtype)

    def tensor(self, least=0, most=4):
        return self.array(self.shape(least, most), NUMBERS)

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        return [self.pick([1, size, size]) for size in shape[self.int(0, len(shape)) :]]

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.int(1, rank)]
        return [int(axis) - rank * self.int(0, 1) for axis in chosen]


def longs(values):
    return np.array(values, np.int64)


@GENERATORS.append
def unary(d):
    op = d.pick(
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid "
        "HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh "
        "Softplus Softsign Sqrt Tan Tanh ThresholdedRelu BitwiseNot"
    )
    return Case(op, [d.array(d.shape(), ["float32", d.pick(NUMBERS)])])


@GENERATORS.append
def binary(d):
    op = d.pick("Add Sub Mul Div Mod Pow Max Min Sum Mean Equal Less GreaterOrEqual BitwiseXor PRelu")
    shape, types = d.shape(), [d.pick(NUMBERS)]
    left, right = (d.array(d.narrower(shape), types) for _ in range(2))
    if op in ("Div", "Mod"):
        right[right == 0] = 3
    if op == "PRelu":
        left = d.array(shape, types)
    return Case(op, [left, right], {"fmod": d.int(0, 1)} if op == "Mod" else {}, data=2)


@GENERATORS.append
def selection(d):
    shape, types = d.shape(), [d.pick(NUMBERS)]
    if d.int(0, 1):
        return Case("Clip", [d.array(shape, types), d.pick([None, d.array([], types)]), d.array([], types)])
    operands = [d.array(d.narrower(shape), kind) for kind in (["bool"], types, types)]
    return Case("Where", operands, data=3)


@GENERATORS.append
def cast(d):
    x = d.array(d.shape(), [*NUMBERS, "bool"])
    return Case("Cast", [x], {"to": d.pick([1, 3, 5, 6, 7, 9, 10, 11])})


@GENERATORS.append
def reshaping(d):
    x = d.tensor(1)
    target = [int(size) for size in d.random.permutation(x.shape)]
    target[d.axis(x.ndim)] = d.pick([-1, -1, 0])
    ones = d.array([d.pick([1, 1, 3]) for _ in range(x.ndim)])
    return d.pick(
        [
            Case("Reshape", [x, longs(target)], {"allowzero": d.pick([0, 0, 1])}),
            Case("Flatten", [x], {"axis": d.int(-x.ndim, x.ndim)}),
            Case("Unsqueeze", [x, longs(d.axes(x.ndim + 1))]),
            Case("Squeeze", [ones, d.pick([None, longs([d.axis(x.ndim)])])]),
            Case("Transpose", [x], {"perm": d.random.permutation(x.ndim).tolist()}),
            Case("Shape", [x], {"start": d.int(-5, 5), "end": d.int(-5, 5)}),
        ]
    )


@GENERATORS.append
def slicing(d):
    x = d.tensor(1)
    axes = d.axes(x.ndim)
    starts, ends = ([d.pick([*range(-6, 7), FAR, -FAR, 2**31 - 1]) for _ in axes] for _ in range(2))
    steps = [d.pick([1, 1, 2, 3, -1, -2]) for _ in axes]
    return Case("Slice", [x, *map(longs, (starts, ends, axes, steps))])


@GENERATORS.append
def repeating(d):
    shape = d.shape()
    if d.int(0, 1):
        return Case("Expand", [d.array(d.narrower(shape), NUMBERS), longs(d.narrower(shape))])
    return Case("Tile", [d.array(shape, NUMBERS), longs(d.ints(len(shape), 0, 3))])


@GENERATORS.append
def joining(d):
    x, count = d.tensor(1), d.int(1, 3)
    axis = d.axis(x.ndim)
    sizes = np.diff([0, *sorted(d.ints(count - 1, 0, x.shape[axis])), x.shape[axis]])
    return d.pick(
        [
            Case("Concat", np.split(x, np.cumsum(sizes)[:-1], axis), {"axis": axis}, data=count),
            Case("Split", [x, longs(sizes)], {"axis": axis}, outputs=count),
            Case("Split", [x], {"axis": axis, "num_outputs": count}, outputs=count),
        ]
    )


@GENERATORS.append
def padding(d):
    x = d.array(d.ints(d.int(1, 3), 3, 5), NUMBERS)
    axes = d.axes(x.ndim)
    mode = d.pick("constant edge reflect wrap")
    amounts = d.ints(2 * len(axes), -1, 2)
    return Case("Pad", [x, longs(amounts), d.array([], [x.dtype]), longs(axes)], {"mode": mode})


@GENERATORS.append
def indexing(d):
    x = d.array(d.ints(d.int(1, 3), 1, 4), NUMBERS)
    axis, depth, reduction = d.axis(x.ndim), d.int(1, x.ndim), {"reduction": d.pick("add mul max min")}
    along = d.random.integers(-x.shape[axis], x.shape[axis], [d.int(1, size) for size in x.shape])
    tuples = longs([[d.axis(size) for size in x.shape[:depth]] for _ in range(d.int(1, 3))])
    rows = d.array([len(tuples), *x.shape[depth:]], [x.dtype])
    return d.pick(
        [
            Case("Gather", [x, along], {"axis": axis}, data=2),
            Case("GatherElements", [x, along], {"axis": axis}, data=2),
            Case("GatherND", [x, tuples]),
            Case("GatherND", [x, np.zeros([x.shape[0], 2, 1], np.int64)], {"batch_dims": 1}),
            Case("ScatterElements", [x, along, d.array(along.shape, [x.dtype])], {"axis": axis} | reduction),
            Case("ScatterND", [x, tuples, rows], reduction),
            Case("ScatterND", [x, tuples[:1], rows[:1]]),
            Case("Trilu", [x, longs(d.int(-3, 3))], {"upper": d.int(0, 1)}),
            Case("NonZero", [x]),
            Case("TopK", [x, longs([d.int(1, x.shape[axis])])], {"axis": axis}, outputs=2),
            Case("OneHot", [along, longs(4), np.float32([0, 1])], {"axis": axis}),
        ]
    )


@GENERATORS.append
def reducing(d):
    x = d.array(d.ints(d.int(1, 3), 1, 3), NUMBERS)
    axis, keeps = d.axis(x.ndim), {"keepdims": d.int(0, 1)}
    reduction = "Reduce" + d.pick("L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare")
    axes = d.pick([None, longs([]), longs(d.axes(x.ndim)), longs(d.axes(x.ndim))])
    return d.pick(
        [
            *[Case(reduction, [x, axes], keeps | {"noop_with_empty_axes": d.int(0, 1)})] * 3,
            Case(d.pick("ArgMax ArgMin"), [x], keeps | {"axis": axis, "select_last_index": d.int(0, 1)}),
            Case("CumSum", [x, longs(axis)], {"reverse": d.int(0, 1), "exclusive": d.int(0, 1)}),
        ]
    )


@GENERATORS.append
def products(d):
    (m, k, n), batch, types = d.ints(3, 1, 4), d.ints(2, 1, 3), [d.pick("float32 float64 int64")]
    shapes = ([*d.narrower(batch), m, k], [*d.narrower(batch), k, n])
    left, right = (d.array(d.pick([shape, shape, [k]]), types) for shape in shapes)
    flips = {"transA": d.int(0, 1), "transB": d.int(0, 1)}
    pairs = zip(([m, k], [k, n]), flips.values(), strict=True)
    matrices = [d.array(shape[:: 1 - 2 * flip]) for shape, flip in pairs]
    equation = d.pick("...ij,...jk ...ij,...jk->k...i")
    return d.pick(
        [
            Case("MatMul", [left, right], data=2),
            Case("Gemm", [*matrices, d.array(d.narrower([m, n]))], flips | {"alpha": 0.5, "beta": 2.0}),
            Case("Einsum", [d.array([*batch, m, k]), d.array([*batch, k, n])], {"equation": equation}),
        ]
    )


@GENERATORS.append
def ranges(d):
    if d.int(0, 1):
        return Case(
            "Range", [longs(d.int(-9, 9)), longs(d.int(-9, 9)), longs(d.pick([-3, -1, 1, 2]))], data=0
        )
    limits = [d.int(-9, 9) / 10, d.int(-9, 9) / 10, d.pick([-0.3, 0.1, 0.25])]
    return Case("Range", [np.array(limit, np.float32) for limit in limits], data=0)


def window(d, rank):
    attributes = {"kernel_shape": d.ints(rank, 1, 3), "strides": d.ints(rank, 1, 3)}
    attributes |= d.pick([{}, {"dilations": d.ints(rank, 1, 2)}])
    padded = {"pads": [d.int(0, size - 1) for size in attributes["kernel_shape"] * 2]}
    return attributes | d.pick([padded, padded, {"auto_pad": d.pick("VALID SAME_UPPER SAME_LOWER")}])


@GENERATORS.append
def pooling(d):
    rank = d.int(1, 2)
    x = d.array([2, 3, *d.ints(rank, 5, 12)])
    return Case(d.pick("MaxPool AveragePool LpPool"), [x], window(d, rank) | {"ceil_mode": d.int(0, 1)})


@GENERATORS.append
def convolving(d):
    rank, group = d.int(1, 2), d.int(1, 2)
    x, attributes = d.array([2, 4, *d.ints(rank, 1, 9)]), window(d, rank) | {"group": group}
    if d.int(0, 1):
        return Case("Conv", [x, d.array([6, 4 // group, *attributes.pop("kernel_shape")])], attributes)
    attributes["output_padding"] = [d.int(0, stride - 1) for stride in attributes["strides"]]
    return Case("ConvTranspose", [x, d.array([4, 3, *attributes["kernel_shape"]])], attributes)


@GENERATORS.append
def resampling(d):
    x = d.array([1, 4, *d.ints(2, 2, 10)])
    scales = np.float32([d.pick([0.5, 0.6, 0.7, 1, 1.5, 2, 2.3]) for _ in range(2)])
    policy = {"keep_aspect_ratio_policy": d.pick("stretch not_larger not_smaller")}
    return d.pick(
        [
            Case("Resize", [x, None, scales], {"axes": [2, 3]}),
            Case("Resize", [x, None, None, longs(d.ints(2, 1, 12))], {"axes": [2, 3]} | policy),
            Case(d.pick("DepthToSpace SpaceToDepth"), [x], {"blocksize": 2}),
            Case("GridSample", [x, d.array([1, 3, 5, 2])], data=2),
            Case("CenterCropPad", [x, longs(d.ints(2, 1, 12))], {"axes": [-1, 2]}),
        ]
    )


@GENERATORS.append
def signals(d):
    batch, length, hidden, directions = d.int(1, 3), d.int(8, 12), d.int(1, 3), d.int(1, 2)
    x, sided = d.array([batch, length, 1]), {"onesided": d.int(0, 1)}
    op, gates = d.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    weights = [d.array([directions, gates * hidden, size]) for size in (1, hidden)]
    recurrence = {"hidden_size": hidden, "direction": ["forward", "bidirectional"][directions - 1]}
    return d.pick(
        [
            Case("DFT", [x, d.pick([None, longs(d.int(4, 16))])], sided),
            Case("STFT", [x, longs(d.int(1, 3)), d.array([d.int(2, 8)])], sided),
            Case(op, [x, *weights], recurrence, outputs=2),
        ]
    )


@GENERATORS.append
def runtime_operators(d):
    (batch, tokens, past), heads, size = d.ints(3, 1, 4), 2, 8
    hidden, counts = heads * size, {"num_heads": heads}
    x, row, cache = d.array([batch, tokens, hidden]), d.array([hidden]), d.array([batch, heads, past, size])
    ids, table = np.zeros([batch, tokens], np.int32), d.array([5, hidden])
    codes, scale, zero = d.array([batch, 5, 6, 3], ["uint8"]), np.float32(0.5), np.uint8(1)
    quantized, layout = [codes, scale, zero, scale, zero], {"channels_last": d.int(0, 1)}
    projection = [x, d.array([hidden, 3 * hidden]), d.array([3 * hidden]), None, np.stack([cache, cache])]
    single = d.array([batch, 1, hidden])
    lengths = [np.full(batch, past, np.int32), np.int32(past + d.int(0, 1))]
    flips = {name: d.int(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    packed = {"K": hidden, "N": 3, "bits": 4, "block_size": 16}
    case = d.pick(
        [
            Case("Attention", projection, counts, outputs=2),
            Case("MultiHeadAttention", [x, x, x, None, None, None, cache, cache], counts, outputs=3),
            Case(
                "GroupQueryAttention",
                [single, single, single, cache, cache, *lengths],
                counts | {"kv_num_heads": heads},
                outputs=3,
            ),
            Case("SkipLayerNormalization", [x, x, row], data=2),
            Case("EmbedLayerNormalization", [ids, None, table, table, None, row, row], outputs=2),
            Case("FusedMatMul", [d.array(d.ints(3, 2, 3)), d.array(d.ints(3, 2, 3))], flips, data=2),
            Case("MatMulNBits", [x, d.array([3, 1, 8], ["uint8"]), d.array([3])], packed),
            Case("DynamicQuantizeMatMul", [x, d.array([hidden, 3], ["uint8"]), scale]),
            Case("QLinearGlobalAveragePool", quantized, layout),
            Case("QLinearAveragePool", quantized, layout | {"kernel_shape": [2, 3]}),
            Case("QLinearAdd", [codes[:, :1], scale, zero, *quantized]),
            Case("QLinearConcat", [scale, zero, *quantized[:3], *quantized[:3]], {"axis": 2}, data=0),
        ]
    )
    case.domain = "com.microsoft"
    return case
