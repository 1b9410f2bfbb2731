"""Motifs of elementwise arithmetic: the formulas that rules look for, and the steps that magnify rounding."""

import math

import numpy as np

from . import control, layout, sizes
from .builder import require


def product(g, *factors):
    """In any order."""
    values = g.random.sample(factors, len(factors))
    if not hasattr(values[0], "name"):
        values[:2] = values[1::-1]
    return math.prod(values[1:], start=values[0])


def power(g, x, exponent):
    return g.node("Pow", x, g.near(exponent, 4)) if g.chance(0.6) else product(g, *[x] * exponent)


def gelu(g, x):
    x = g.floats(x)
    if g.chance(0.6):
        root = g.near(math.sqrt(2), 1.5, 1.42)
        curve = g.node("Erf", x / root if g.chance(0.7) else x * (1 / root))
    else:
        curve = g.node("Tanh", (x + power(g, x, 3) * g.near(0.044715, 0.05)) * math.sqrt(2 / math.pi))
    return product(g, g.near(x, g.node("Neg", x)), curve + g.near(1, 2), g.near(0.5, 0.51))


def gate(g, x):
    x, way = g.floats(x), g.pick(["clip", "clip", "hard", "mish"])
    if way == "mish":
        return x * g.node(g.near("Tanh", "Sigmoid"), g.node("Softplus", g.near(x, x * 2)))
    if way == "hard":
        return x * g.node("HardSigmoid", x, alpha=g.near(1 / 6, 0.2), beta=g.near(0.5, 0.4))
    clipped = g.clip(x + g.near(3, 2), g.near(0, -1, None), g.near(6, 5, None))
    return g.pick([lambda: clipped / 6, lambda: x * clipped / 6, lambda: x * (clipped * (1 / 6))])()


def normalization(g, x):
    x = g.floats(x)
    require(x.rank >= 2 and x.dtype != np.float16)
    axes = g.near([g.either_end(x, x.rank - 1)], [0], [x.rank - 2, x.rank - 1], [x.rank - 2])
    if g.chance(0.6):
        x = x - g.reduce("ReduceMean", x, g.near(axes, [0]), g.near(1, 0))
    variance = g.reduce(g.near("ReduceMean", "ReduceSum"), power(g, x, 2), axes)
    root = g.node("Sqrt", variance + g.pick([0.01, 0.5]))
    y = x / root if g.chance(0.6) else x * g.node("Reciprocal", root)
    for op in ["Mul", "Add"][: g.between(0, 2)]:
        y = g.node(op, y, g.weight([x.shape[-1] or 1], x.dtype) if g.chance(0.7) else g.operand(y))
    return y


def softmax(g, x):
    x = g.node("Tanh", g.floats(x))
    axes = [g.either_end(x, g.near(x.rank - 1, g.axis(x)))]
    if g.chance(0.6):
        x = x - g.reduce(g.near("ReduceMax", "ReduceMin"), x, g.near(axes, [0]))
    exponentials = g.node("Exp", x)
    total = g.reduce("ReduceSum", exponentials, axes, g.near(1, 0))
    return exponentials / total if g.chance(0.6) else x - g.node("Log", total)


def constants(g, x):
    """Two or three operations with constants, which may stand on either side."""
    ops = g.pick([["Mul", "Div"], ["Add", "Sub"], ["Max"], ["Min"], ["Add", "Mul", "Max", "Min"]])
    for op in g.random.choices(ops, k=g.between(2, 3)):
        operands = [g.near(x, g.node("Neg", x)), g.operand(x)]
        x = g.node(op, *operands[:: g.pick([1, -1]) if op == "Sub" else 1])
    return x


def clamps(g, x):
    for _ in range(g.between(2, 3)):
        op, limits = g.pick(["Clip", "Clip", "Relu", "Abs", "Max", "Min"]), [None, -2, 0, 1, 3]
        if op == "Clip":
            x = g.clip(x, g.pick(limits), g.pick(limits))
        else:
            x = g.node(op, x, g.pick(limits[1:]) if op in ("Max", "Min") else None)
    return x


def idle(g, x):
    """What does nothing, or nearly."""
    op = g.pick(
        ["Add", "Sub", "Mul", "Div", "Pow", "Neg", "Not", "Dropout", "Identity", "Sum", "Mean", "Max"]
    )
    if op in ("Neg", "Not"):
        return g.node(op, g.node(op, x))
    if op in ("Dropout", "Identity", "Sum", "Mean", "Max"):
        return g.node(op, x)
    shape = g.near([], [1] * (x.rank + 1), [size or 1 for size in x.shape], [2] + [1] * x.rank)
    neutral = g.constant(np.full(shape, g.near(int(op not in ("Add", "Sub")), 2)), x.dtype)
    return g.node(op, neutral, x) if op == "Sub" and g.chance(0.2) else g.node(op, x, neutral)


def extreme_constants(g, x):
    """Merged, the constants would leave their type's range, or no longer round `x`."""
    if x.dtype.kind in "iu":
        large = np.iinfo(x.dtype).max // 2 + 2
        op = g.pick(["Add", "Sub", "Mul", "Div"])
        return g.node(op, g.node(op, x, large), g.pick([large, 3]))
    require(x.dtype == np.float32 and not x.is_summed)
    if g.chance(0.3):
        return x + 12582912 - 12582912
    factor = g.pick([1e25, 1e-25])
    return g.node("Abs", g.node("Abs", x / factor) * factor * factor) / factor


def overridden(g, x):
    return g.node(g.pick(["Mul", "Add"]), x, g.default(g.between(0, 1), 3, x.dtype))


def logic(g, x):
    require(not x.is_summed and x.dtype != np.float16)
    has_nans = x.dtype.kind == "f" and g.chance(0.3)
    compared = g.node("Sqrt", x) if has_nans else x
    op = g.pick(["Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"])
    mask = g.node("Not", g.node(op, compared, g.between(0, 2)))
    return g.node("Where", mask, x, g.operand(x)) if g.chance(0.6) else mask


def inexact(g, x):
    """Arithmetic that takes whole numbers to whole numbers, or to their neighbours if it is rearranged."""
    first, second = g.pick([(1.3, 0.9), (0.1, 10), (0.7, 1 / 0.7), (1.1, 1 / 1.1), (0.3, 1 / 0.3), (0.6, 5)])
    y = g.pick([lambda: x * first, lambda: x / (1 / first), lambda: x * 100 * first])()
    if g.chance(0.2):
        y = g.attempt(g.pick(layout.MOVES), y) or y
    return g.pick([lambda: y * second, lambda: y / (1 / second), lambda: y * second + first - first])()


def step(g, x):
    require(not x.is_summed and x.dtype != np.float16)
    op = g.pick(["Floor", "Ceil", "Round", "Cast", "Greater", "Equal", "Sign", "Mod", "QuantizeLinear"])
    if op == "Cast":
        return g.cast(x, g.pick([np.int32, np.int64]))
    if op == "QuantizeLinear":
        return g.node(op, x, g.constant(2, x.dtype), dtype=np.uint8)
    if op == "Mod":
        return g.node(op, x, 1, fmod=1)
    if op in ("Greater", "Equal"):
        return g.node(op, x, g.between(1, 3))
    return g.node(op, x - 3 if op == "Sign" else x)


def rounding_before_step(g, x):
    require(x.dtype != np.float16)
    y = g.pick([inexact, inexact, inexact, gate, constants])(g, g.floats(x))
    for _ in range(g.between(0, 3)):
        path = [*layout.MOVES, clamps, idle, control.sequence, control.enclosed([idle, inexact])]
        y = g.attempt(g.pick(path), y) or y
    return step(g, y)


def rounding_before_size(g, x):
    size = inexact(g, g.cast(g.size(x, g.axis(x)), g.pick([np.float32, np.float32, np.float64])))
    for op in g.random.choices(["Abs", "Relu", "Identity", "Floor", "Ceil"], k=g.between(0, 3)):
        size = g.node(op, size)
    return sizes.use_size(g, x, g.cast(size, np.int64))


FOR_ANY_TYPE = [constants, clamps, idle, logic, extreme_constants, overridden]
FORMULAS = [gelu, gate, normalization, softmax] * 2 + FOR_ANY_TYPE
STEPS = [rounding_before_step, rounding_before_step, rounding_before_size]
