"""Motifs that change the element type, or use the narrow ones."""

import numpy as np

from onnx import TensorProto, helper

from . import layout
from .builder import require

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
TYPES = [*INTEGERS, bool, np.float16, np.float32, np.float64]
# These cannot be inputs or outputs in ONNX Runtime's Python package.
NARROW = [
    helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    for name in ("BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "INT4", "UINT4")
]


def casts(g, x):
    """A cast of a float to an integer that cannot hold it is undefined, so floats stay floats."""
    for _ in range(g.between(1, 3)):
        dtype = g.pick([np.float16, np.float32, np.float64] if x.dtype.kind == "f" else TYPES)
        if dtype == np.float16:
            require(x.dtype.kind == "f" or x.dtype.itemsize == 1)
        if g.opset >= 15 and g.chance(0.2):
            x = g.node("CastLike", x, g.constant(1, dtype), dtype=dtype)
        else:
            x = g.cast(x, dtype)
    return x


def narrow_moves(g, x):
    require(not x.is_summed and x.dtype != np.float16)
    y = g.cast(g.clip(g.floats(x), 0, 7), g.pick(NARROW))
    for move in g.random.choices([*layout.MOVES, layout.repeated], k=g.between(0, 3)):
        y = g.attempt(move, y) or y
    return g.cast(y, np.float32)


def quantized(g, x):
    require(not x.is_summed and x.dtype == np.float32)
    dtype = g.pick([np.int8, np.uint8, np.int16, *NARROW[1:]])
    scale, zero = g.constant(0.5, np.float32), g.constant(0, dtype)
    codes = g.node("QuantizeLinear", x, scale, zero, dtype=dtype)
    codes = g.attempt(g.pick(layout.MOVES), codes) or codes
    return g.node("DequantizeLinear", codes, scale, zero, dtype=np.float32)


def quantized_lookup(g, x):
    dtype, axis = g.pick([np.int8, np.uint8, *NARROW[1:]]), g.pick([None, 0, 1, -1])
    shape = [] if axis is None else [[200, 4][axis]]
    zero = g.weight(shape, dtype) if np.dtype(dtype).kind in "iu" and g.chance(0.5) else None
    codes = g.constant(g.numbers.integers(0, 7, [200, 4]), dtype)
    table = g.node("DequantizeLinear", codes, g.weight(shape), zero, axis=axis, dtype=np.float32)
    indices = g.input(np.int64, g.pick([["B"], ["A", "B"], []]))
    g.outputs.append(g.node("Gather", table, indices))
    return x


MOTIFS = [casts] * 4 + [narrow_moves, narrow_moves, quantized, quantized_lookup]
