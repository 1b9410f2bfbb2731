"""Motifs in which sizes are computed, are easy to get wrong, or are named misleadingly."""

import numpy as np

from . import layout
from .builder import require
from .spelling import END


def computed_size(g, x):
    """Integer arithmetic on sizes. It may be negative."""
    size = g.size(x, g.axis(x))
    for _ in range(g.between(0, 2)):
        op = g.pick(["Add", "Sub", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Cast", "Where"])
        other = (
            g.size(x, g.axis(x)) if op not in ("Div", "Mod") and g.chance(0.3) else [g.pick([1, 2, 3, -2])]
        )
        if op == "Cast":
            size = g.cast(g.cast(size * 50, g.pick([np.int32, np.int8, np.uint8, bool])), np.int64) / 50
        elif op == "Where":
            size = g.node("Where", g.node(g.pick(["Equal", "Less", "Greater"]), size, other), size + 1, size)
        else:
            size = g.node(op, size, other)
    return size


def use_size(g, x, size):
    way, axis = g.pick(["end", "start", "range", "fill", "output", "pad"]), g.axis(x)
    if way == "end":
        return g.slice(x, [g.pick([0, 0, 1])], size, [axis])
    if way == "start":
        step = g.pick([1, 1, -1])
        return g.slice(x, size, [END * step], [axis], [step])
    if way == "pad":
        require(g.opset >= 11)
        return g.node(
            "Pad", x, g.joined([[0] * (x.rank + axis), g.node("Abs", size), [0] * (x.rank - axis - 1)])
        )
    if way == "range":
        size = g.node("Range", 0, g.squeeze(size, [0]), g.pick([1, 2]), dtype=np.int64)
    elif way == "fill":
        size = g.filled(g.joined([g.node("Abs", size), [2]]), 1, np.float32) * 2
    g.outputs.append(size)
    return x


def size_arithmetic(g, x):
    return use_size(g, x, computed_size(g, x))


def read_shape(g, x):
    g.outputs.append(g.node(g.pick(["Shape", "Shape", "Size"]), x))
    return x


def broadcast_fill(g, x):
    """A neutral operand may still broadcast."""
    sizes = [g.pick([[1], size, size, g.size(x, g.axis(x))]) for size in g.sizes(x)]
    op, neutral = g.pick([("Add", 0), ("Mul", 1), ("Sub", 0), ("Mul", 0), ("Max", 0)])
    return g.node(op, x, g.filled(g.joined(sizes), neutral, x.dtype))


def misleading_names(g, x):
    """Two inputs have axes of one name and different sizes."""
    label = g.pick(["?", "*", "None", "unk", "Dynamic", -1, None, "unk__1", "length"])
    first, second = (g.input(np.float32, [axis, 2], [label, 2]) for axis in g.random.sample("ABCD", 2))
    g.outputs += [g.size(first, 0), g.filled(g.node("Shape", second), 1, np.float32)]
    if label not in ("unk__1", "length"):
        g.outputs.append(g.slice(first, [0], g.size(second, 0), [0]))
        g.outputs.append(g.size(first, 0) - g.size(second, 0))
        g.outputs.append(g.node("Shape", g.node("Concat", first, second, axis=0)))
    return x


def window(g, x):
    """Attributes of a window over the axes of an image."""
    require(x.rank in (3, 4))
    kernel = [g.between(1, 3) for _ in x.shape[2:]]
    attributes = {"kernel_shape": kernel, "strides": [g.pick([1, 1, 2, 3]) for _ in kernel]}
    if g.chance(0.3):
        return attributes | {"auto_pad": g.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return attributes | {"pads": [g.between(0, size - 1) for size in kernel * 2] if g.chance(0.6) else None}


def dilations(g, x):
    return [g.between(1, 2) for _ in x.shape[2:]] if g.chance(0.25) else None


def pool(g, x):
    op, attributes = g.pick(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"]), window(g, x)
    if g.opset >= (18 if op == "LpPool" else 10):
        attributes["ceil_mode"] = g.between(0, 1)
    if g.opset >= (10 if op == "MaxPool" else 19):
        attributes["dilations"] = dilations(g, x)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.between(0, 1)
    y, *indices = g.several(1 + (op == "MaxPool" and g.chance(0.2)), op, g.floats(x), **attributes)
    # Rounding may decide between equal elements, so the indices are never an output.
    del g.values[len(g.values) - len(indices) :]
    return y


def conv_transpose(g, x):
    attributes, x = window(g, x), g.floats(x)
    require(x.shape[1])
    group = g.pick([1, 1, x.shape[1]])
    if g.chance(0.4):
        attributes["output_padding"] = [g.between(0, stride - 1) for stride in attributes["strides"]]
    weight = g.weight([x.shape[1], 2, *attributes["kernel_shape"]], x.dtype)
    bias = g.weight([2 * group], x.dtype) if g.chance(0.5) else None
    return g.node("ConvTranspose", x, weight, bias, group=group, dilations=dilations(g, x), **attributes)


def disputed(g, x):
    """A size on which ONNX's inference and ONNX Runtime may disagree, and something that relies on it."""
    y = g.pick([pool, pool, conv_transpose, layout.resize])(g, x)
    return g.pick([read_shape, size_arithmetic, broadcast_fill, layout.reshape, layout.cut])(g, y)


def data_dependent(g, x):
    axis = g.axis(x)
    keep = g.input(bool, [x.shapes[0][axis] // 2])
    return read_shape(g, g.node("Compress", x, keep, axis=axis))


MOTIFS = [size_arithmetic, disputed] * 3 + [read_shape, broadcast_fill, misleading_names, data_dependent]
MOTIFS += [layout.reshape] * 2
