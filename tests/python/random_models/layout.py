"""Motifs that move elements: transposes, reshapes, slices, joins and pads, and work between them."""

import numpy as np

from .builder import require
from .spelling import END

REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"]


def transpose(g, x):
    if g.chance(0.1):
        return g.node("Transpose", x)
    return g.transpose(x, g.random.sample(range(x.rank), x.rank))


def reshape(g, x):
    way, axis = g.pick(["join", "join", "part", "part", "one", "swap", "flatten", "squeeze"]), g.axis(x)
    if way == "flatten":
        return g.node("Flatten", x, axis=g.either_end(x, axis))
    if way == "squeeze":
        ones = [g.either_end(x, axis) for axis, size in enumerate(x.shape) if size == 1]
        return g.squeeze(x, ones[: g.between(1, 2)]) if ones else g.unsqueeze(x, [g.between(0, x.rank)])
    sizes = g.sizes(x)
    if way == "join" and axis > 0:
        product = g.node("Mul", *sizes[axis - 1 : axis + 1], dtype=np.int64)
        sizes[axis - 1 : axis + 1] = [product]
    elif way == "part" and x.shapes[0][axis] % 2 == 0:
        sizes[axis : axis + 1] = g.random.sample([[2], g.node("Div", sizes[axis], [2], dtype=np.int64)], 2)
    elif way == "swap":
        sizes[0], sizes[axis] = sizes[axis], sizes[0]
    else:
        sizes.insert(axis, [1])
    if g.chance(0.3) and axis > 1:
        sizes[0] = [0]
    if g.chance(0.4):
        sizes[g.between(0, len(sizes) - 1)] = [-1]
    return g.reshape(x, sizes)


def cut(g, x):
    axes = g.axes(x)
    limits = [
        (0, END, 1),
        (1, END, 1),
        (0, -1, 1),
        (0, 2, 1),
        (-2, END, 1),
        (1, 3, 1),
        (0, END, 2),
        (1, 99, 2),
    ]
    limits += [(-1, -END, -1), (3, 0, -1), (-2, -99, -2), (2, 1, 1), (0, 2**31 - 1, 1), (-3, -1, 1)]
    starts, ends, steps = map(list, zip(*(g.pick(limits) for _ in axes), strict=True))
    return g.slice(x, starts, ends, [g.either_end(x, axis) for axis in axes], steps)


def pad(g, x):
    mode, axes = g.pick(["constant"] * 4 + ["edge", "reflect"]), g.axes(x)
    amounts = [0, 1, 1, 2, -1] if mode == "constant" else [0, 1]
    pads = [g.pick(amounts) if axis in axes else 0 for axis in [*range(x.rank)] * 2]
    return g.pad(x, pads, g.pick([0, 0, 1]), mode)


def concat(g, x):
    axis = g.axis(x)
    parts = [x, g.pick([x, elementwise(g, x)])]
    if g.chance(0.4):
        parts.append(g.slice(x, [0], [g.between(0, 2)], [axis]))
    if None not in x.shape[:axis] + x.shape[axis + 1 :] and g.chance(0.5):
        parts.append(g.weight([*x.shape[:axis], g.between(0, 2), *x.shape[axis + 1 :]], x.dtype))
    return g.node("Concat", *g.random.sample(parts, len(parts)), axis=g.either_end(x, axis))


def parts(g, x):
    """An axis is shared out, and the parts are joined again or used apart."""
    axis, size = g.fixed_axis(x, least=2)
    middle, way = g.between(1, size - 1), g.pick(["split", "slices", "items"])
    if way == "split":
        pieces = g.split(x, g.either_end(x, axis), g.near([middle, size - middle], [size], [0, size]))
    elif way == "slices":
        limits = [(0, middle), (g.near(middle, middle - 1, middle + 1), g.pick([size, END]))]
        pieces = [g.slice(x, [start], [end], [axis]) for start, end in limits]
    else:
        require(size <= 6)
        place = g.pick([axis, g.axis(x)])
        indices = [g.constant(g.pick([index, index - size])) for index in range(size)]
        pieces = [g.unsqueeze(g.node("Gather", x, index, axis=axis), [place]) for index in indices]
        axis = place
    if g.chance(0.3):
        pieces = [elementwise(g, piece) for piece in pieces]
    if g.chance(0.3):
        g.outputs += pieces[1:]
        return pieces[0]
    return g.node("Concat", *g.near(pieces, pieces[::-1], pieces[1:] or pieces), axis=g.near(axis, g.axis(x)))


def gather(g, x):
    axis = g.axis(x)
    every = list(range(x.shapes[0][axis]))
    indices = g.pick([0, -1, [0], [[0]], [0, 0], every, every[::-1], every[1:]])
    return g.node("Gather", x, g.constant(indices), axis=g.either_end(x, axis))


def reduction(g, x):
    axes, keepdims = g.axes(x), g.between(0, 1)
    op = g.pick(REDUCTIONS if x.dtype.kind == "f" else ["ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean"])
    y = g.reduce(op, x, g.near([g.either_end(x, axis) for axis in axes], None), keepdims)
    if g.chance(0.3):
        return g.squeeze(y, axes) if keepdims else g.unsqueeze(y, g.near(axes, [0]))
    if g.chance(0.3):
        return g.reduce(g.near(op, "ReduceSum"), y, g.axes(y), g.between(0, 1))
    return g.node("Sqrt", y) if op == "ReduceSumSquare" else y


def expand(g, x):
    if g.chance(0.25):
        return g.node("Tile", x, [g.pick([1, 1, 1, 2, g.near(1, 0)]) for _ in x.shape])
    sizes = [
        g.pick([[1], size, [3] if n == 1 else size]) for n, size in zip(x.shape, g.sizes(x), strict=True)
    ]
    return g.node("Expand", x, g.joined(g.pick([[], [], [[1]], [[2]]]) + sizes[g.between(0, 1) :]))


def resize(g, x):
    require(x.rank)
    scales = [*[1] * x.rank, g.pick([1, 1, 2, 0.5, 1.5, 1.3]), g.pick([1, 1, 2, 3, 0.7])][-x.rank :]
    if g.chance(0.3):
        g.random.shuffle(scales)
    attributes = {
        "mode": g.pick(["nearest", "nearest", "linear"]) if x.dtype.kind == "f" else "nearest",
        "coordinate_transformation_mode": g.pick(["half_pixel", "asymmetric", "align_corners"]),
        "nearest_mode": g.pick(["floor", "ceil", "round_prefer_floor"]),
    }
    if g.chance(0.7):
        return g.resize(x, scales, **attributes)
    sizes = g.sizes(x)
    sizes[g.axis(x)] = [g.between(1, 7)]
    return g.resize(x, sizes=g.joined(sizes), **attributes)


def elementwise(g, x):
    if x.dtype == bool:
        return g.pick([lambda: g.node("Not", x), lambda: g.node(g.pick(["And", "Or", "Xor"]), x, x)])()
    way = g.pick(["unary", "weight", "weight", "self", "where"])
    if way == "unary":
        smooth = ["Sigmoid", "Tanh", "LeakyRelu", "Softsign"] if x.dtype.kind == "f" else []
        return g.node(g.pick(["Relu", "Neg", "Abs", "Identity", *smooth]), x)
    if way == "where":
        mask = g.numbers.random([g.pick([1, size or 1]) for size in x.shape]) < g.pick([0, 0.5, 0.5, 1])
        return g.node("Where", g.constant(mask, bool), *g.random.sample([x, g.operand(x)], 2))
    op = g.pick(["Add", "Sub", "Mul", "Max", "Min", "Div" if way == "weight" else "Sum"])
    return g.node(op, x, g.operand(x) if way == "weight" else x)


def along_axis(g, x):
    axis = g.either_end(x, g.axis(x))
    if x.dtype.kind == "f" and g.chance(0.6):
        return g.node(g.pick(["Softmax", "LogSoftmax"]), x, axis=axis)
    return g.node("CumSum", x, g.constant(axis))


def between_transposes(g, x):
    """Work in another layout, to which a second operand may come in the same way."""
    order = g.random.sample(range(x.rank), x.rank)
    y = g.transpose(x, order)
    for _ in range(g.between(1, 3)):
        if g.chance(0.25):
            other = g.pick([elementwise(g, x), g.reduce("ReduceMax", x, g.axes(x))])
            y = g.node(g.pick(["Add", "Mul", "Sub"]), y, g.transpose(other, g.near(order, order[::-1])))
        else:
            work = [elementwise, elementwise, pad, concat, parts, cut, reduction, resize, along_axis]
            y = g.attempt(g.pick(work), y) or y
    if y.rank != x.rank:
        return transpose(g, y)
    if g.chance(0.2):
        g.outputs.append(g.transpose(elementwise(g, y), np.argsort(order)))
    return g.transpose(y, g.near(np.argsort(order), order))


def between_reshapes(g, x):
    y = reshape(g, x)
    for _ in range(g.between(1, 2)):
        y = g.attempt(g.pick([elementwise] * 4 + [pad, concat, cut, reduction, transpose]), y) or y
    return g.reshape(y, g.sizes(x)) if g.chance(0.7) else reshape(g, y)


def repeated(g, x):
    """Most rules join two of a kind."""
    kinds = g.pick([[transpose], [reshape], [transpose, reshape], [cut], [pad], [concat], [expand]])
    for _ in range(g.between(2, 3)):
        x = g.pick(kinds)(g, x)
    return x


def nested_concat(g, x):
    axis = g.axis(x)
    inner = g.node("Concat", x, elementwise(g, x), axis=g.either_end(x, axis))
    return g.node("Concat", *g.random.sample([inner, g.near(x, inner)], 2), axis=g.near(axis, g.axis(x)))


def blocks(g, x):
    """DepthToSpace or SpaceToDepth, written out."""
    require(x.rank == 4 and x.shape[1])
    (batch, _, height, width), channels = g.sizes(x), x.shape[1]
    scale = lambda op, size: g.node(op, size, [2], dtype=np.int64)  # noqa: E731
    if channels % 4 == 0:
        parted, order = g.pick(
            [([2, 2, channels // 4], [0, 3, 4, 1, 5, 2]), ([channels // 4, 2, 2], [0, 1, 4, 2, 5, 3])]
        )
        first = [batch, parted, height, width]
        last = [batch, [channels // 4], scale("Mul", height), scale("Mul", width)]
    else:
        height, width, order = scale("Div", height), scale("Div", width), [0, 3, 5, 1, 2, 4]
        first, last = [batch, [channels], height, [2], width, [2]], [batch, [channels * 4], height, width]
    order = g.near(order, [0, 1, 3, 5, 2, 4], [0, 1, 4, 3, 5, 2])
    return g.reshape(g.transpose(g.reshape(x, first), order), last)


def padded_sum(g, x):
    axis, size = g.fixed_axis(x)

    def placed(value, before, after):
        pads = [0] * (2 * x.rank)
        pads[axis], pads[axis + x.rank] = before, after
        return g.pad(value, pads, g.near(0, 1))

    gap = size + g.pick([0, 0, 1, -1])
    return g.node(g.pick(["Add", "Sum"]), placed(x, 0, gap), placed(elementwise(g, x), gap, 0))


def scatter(g, x):
    """The rows of `x` are written into zeros."""
    require(x.rank and x.shape[0])
    rows, start = x.shape[0], g.between(0, 2)
    zeros = g.filled(g.joined([[rows + 2], *g.sizes(x)[1:]]), g.near(0, 1), x.dtype)
    places = np.arange(start, start + rows)[:: g.near(1, -1)] - g.near(0, rows + 2)
    reduction = g.pick([None, "add", "mul"]) if g.opset >= 16 else None
    if None in x.shape or g.chance(0.5):
        return g.node("ScatterND", zeros, g.constant(places[:, None]), x, reduction=reduction)
    indices = np.broadcast_to(places.reshape(-1, *[1] * (x.rank - 1)), x.shape)
    return g.node("ScatterElements", zeros, g.constant(indices), x, reduction=reduction)


MOVES = [transpose, reshape, cut, pad, concat, parts, gather, expand]
MOTIFS = [*MOVES, reduction, resize, elementwise, blocks, padded_sum, scatter, nested_concat]
MOTIFS += [between_transposes, repeated] * 5 + [between_reshapes] * 3 + [reduction, blocks]
