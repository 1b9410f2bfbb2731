"""Motifs around convolutions and matrix products, into which rules fold their neighbours."""

import numpy as np

from . import layout, sizes
from .builder import require

# A table of this shape is too large to be stored twice.
TABLE = [2048, 4]


def conv(g, x):
    attributes = sizes.window(g, x)
    require(x.shape[1])
    group = g.pick([1, 1, x.shape[1]])
    filters = group * g.between(1, 3)
    weight = g.weight([filters, x.shape[1] // group, *attributes["kernel_shape"]], x.dtype)
    bias = g.weight([filters], x.dtype) if g.chance(0.5) else None
    y = g.node("Conv", x, weight, bias, group=group, dilations=sizes.dilations(g, x), **attributes)
    if g.chance(0.15):
        g.outputs.append(g.node("Conv", g.node("Abs", x), weight, bias, group=group, **attributes))
    return y


def matmul(g, x):
    require(x.rank and x.shape[-1])
    inner, columns = x.shape[-1], g.between(1, 4)
    if x.rank == 2 and g.chance(0.5):
        flipped = g.between(0, 1)
        weight = g.weight([inner, columns][:: -1 if flipped else 1], x.dtype)
        bias = g.weight(g.pick([[columns], [1, columns], []]), x.dtype)
        bias = None if g.opset >= 11 and g.chance(0.3) else bias
        return g.node(
            "Gemm", x, weight, bias, transB=flipped, alpha=g.near(1.0, 0.5), beta=g.near(1.0, 2.0, 0.0)
        )
    return g.node("MatMul", x, g.weight(g.near([inner, columns], [inner], [1, inner, columns]), x.dtype))


def scores(g, x):
    require(x.rank >= 2)
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    operands = [x * g.pick([0.5, 0.3]), g.transpose(x, order) / g.near(3, g.operand(x))]
    return g.node("MatMul", *(g.random.sample(operands, 2) if g.chance(0.5) else [x, g.transpose(x, order)]))


def flat_matmul(g, x):
    require(x.rank >= 3 and x.shape[-1])
    rows = g.node("Relu", g.reshape(x, [[-1], [x.shape[-1]]]))
    y = g.node("MatMul", g.reshape(rows, g.sizes(x)), g.weight([x.shape[-1], 3], x.dtype))
    return layout.reshape(g, y + g.near(g.weight([3], x.dtype), g.operand(y)))


def batch_norm(g, x):
    require(x.rank >= 2 and x.shape[1])
    operands = [g.weight([x.shape[1]], x.dtype, signs) for signs in ([1, -1], [1, -1], [1, -1], [1])]
    return g.node("BatchNormalization", x, *operands, epsilon=g.pick([None, 0.1]))


def layer_norm(g, x):
    require(x.rank >= 2 and x.shape[-1] and x.dtype != np.float16)
    scale, bias = (g.weight([x.shape[-1]], x.dtype) for _ in "sb")
    return g.several(g.near(1, 3), "LayerNormalization", x, scale, g.pick([bias, None]), epsilon=0.1)[0]


def affine(g, x):
    op = g.pick(["Mul", "Div", "Add", "Add", "Sub"])
    return g.node(op, g.operand(x), x) if op == "Sub" and g.chance(0.3) else g.node(op, x, g.operand(x))


def image_pad(g, x):
    require(x.rank >= 3)
    pads = [g.between(0, 2) if axis >= g.near(2, 0) else 0 for axis in [*range(x.rank)] * 2]
    return g.pad(g.pick([x, g.node("Relu", x)]), pads, g.near(0, 1), g.near("constant", "edge"))


def layer(g, x):
    x = x if x.dtype == np.int32 else g.floats(x)
    for before in g.random.choices(
        [affine, affine, batch_norm, image_pad, layout.transpose], k=g.between(0, 2)
    ):
        x = g.attempt(before, x) or x
    kinds = [conv, conv, matmul, matmul, scores, flat_matmul, batch_norm, layer_norm]
    x = g.pick([*kinds, sizes.conv_transpose, sizes.pool])(g, x)
    for after in g.random.choices([affine, affine, batch_norm], k=g.between(0, 3)):
        x = g.attempt(after, x) or x
    return x


def tied_weight(g, x):
    """An embedding whose table also gives the logits."""
    table = g.weight(TABLE)
    hidden = g.node("Gather", table, g.input(np.int64, ["B"]))
    if g.chance(0.5):
        logits = g.node("MatMul", g.pick([hidden, hidden * g.weight([4])]), g.transpose(table, [1, 0]))
    else:
        logits = g.node("Gemm", hidden, table, g.weight(TABLE[:1]), transB=1)
    g.outputs.append(g.reduce("ReduceMax", g.pick([logits, logits * 0.5]), [1]))
    return x


def training(g, x):
    """The node writes to its statistics, which equal the weights of another node."""
    require(g.opset >= 14 and x.rank >= 2 and x.shape[1] and x.dtype == np.float32)
    ones = [g.constant(np.ones(x.shape[1]), x.dtype) for _ in range(8)]
    y, *_ = g.several(3, "BatchNormalization", x, *ones[:4], training_mode=1, epsilon=0.1)
    return g.node("BatchNormalization", y, *ones[4:])


MOTIFS = [layer] * 10 + [tied_weight, training]
