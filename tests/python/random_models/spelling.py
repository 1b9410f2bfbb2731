"""Operators whose form depends on the opset, and choices that many motifs make."""

import numpy as np

from onnx import numpy_helper

from .builder import Builder, element, require

END = 2**63 - 1


class Graph(Builder):
    def axis(self, x):
        require(x.rank > 0)
        return self.between(0, x.rank - 1)

    def axes(self, x):
        require(x.rank > 0)
        return sorted(self.random.sample(range(x.rank), self.between(1, min(x.rank, 2))))

    def fixed_axis(self, x, least=1):
        """An axis of a fixed size, and that size."""
        fixed = [(axis, size) for axis, size in enumerate(x.shape) if size is not None and size >= least]
        require(fixed)
        return self.pick(fixed)

    def either_end(self, x, axis):
        return axis - x.rank if self.opset >= 11 and self.chance(0.3) else axis

    def operand(self, x, signs=(1, 1, -1)):
        """A weight that broadcasts with `x`: a number, a vector along an axis, or anything."""
        kind, shape = self.pick(["number", "number", "axis", "axis", "any"]), []
        if kind == "axis" and x.rank:
            axis = self.pick([min(1, x.rank - 1), x.rank - 1, self.axis(x)])
            shape = [x.shape[axis] or 1] + [1] * (x.rank - 1 - axis)
        elif kind == "any":
            shape = [self.pick([1, self.near(size or 1, 2 if size == 1 else 1)]) for size in x.shape]
        return self.weight(self.near(shape, [1] * (x.rank + 1), [1]), x.dtype, signs)

    def cast(self, x, dtype):
        return x if dtype is None else self.node("Cast", x, to=element(dtype), dtype=dtype)

    def floats(self, x):
        return x if x.dtype.kind == "f" else self.cast(x, np.float32)

    def with_axes(self, op, x, axes, since, **attributes):
        if self.opset >= since:
            return self.node(op, x, axes, **attributes)
        return self.node(op, x, axes=axes, **attributes)

    def unsqueeze(self, x, axes):
        return self.with_axes("Unsqueeze", x, axes, 13)

    def squeeze(self, x, axes):
        return self.with_axes("Squeeze", x, axes, 13)

    def reduce(self, op, x, axes, keepdims=1):
        return self.with_axes(op, x, axes, 13 if op == "ReduceSum" else 18, keepdims=keepdims)

    def transpose(self, x, order):
        require(len(order) > 0)
        return self.node("Transpose", x, perm=[int(axis) for axis in order])

    def slice(self, x, starts, ends, axes, steps=None):
        if self.opset >= 10:
            return self.node("Slice", x, starts, ends, axes, steps)
        require(isinstance(starts, list) and isinstance(ends, list))
        return self.node("Slice", x, starts=starts, ends=ends, axes=axes)

    def split(self, x, axis, sizes):
        if self.opset >= 13:
            return self.several(len(sizes), "Split", x, sizes, axis=axis)
        return self.several(len(sizes), "Split", x, axis=axis, split=sizes)

    def pad(self, x, pads, value=0, mode="constant"):
        require(pads)
        if self.opset >= 11:
            return self.node("Pad", x, pads, value or self.pick([None, 0]), mode=mode)
        return self.node("Pad", x, pads=pads, value=float(value), mode=mode)

    def clip(self, x, low, high):
        if self.opset >= 11:
            return self.node("Clip", x, low, high)
        limits = {"min": low, "max": high}
        return self.node("Clip", x, **{key: float(at) for key, at in limits.items() if at is not None})

    def resize(self, x, scales=None, sizes=None, mode="nearest", **attributes):
        require(scales or self.opset >= 11)
        if self.opset < 9:
            return self.node("Upsample", x, scales=[float(scale) for scale in scales], mode=mode)
        scales = self.constant(scales or [], np.float32) if scales or self.opset < 13 else None
        if self.opset < 11:
            return self.node("Upsample" if self.opset < 10 else "Resize", x, scales, mode=mode)
        region = self.constant([], np.float32) if self.opset < 13 else None
        return self.node("Resize", x, region, scales, sizes, mode=mode, **attributes)

    def size(self, x, axis):
        """The size of an axis as a vector of one, in one of the ways in which exporters write it."""
        way = self.between(0, 3)
        if way == 0 and self.opset >= 15:
            return self.node("Shape", x, start=axis, end=axis + 1)
        shape = self.node("Shape", x)
        if way == 1:
            return self.slice(shape, [axis], [axis + 1], [0])
        if way == 2:
            return self.node("Gather", shape, [axis])
        return self.unsqueeze(self.node("Gather", shape, self.either_end(x, axis)), [0])

    def sizes(self, x):
        """Each size of `x`: computed, or perhaps a list of one number where it is fixed."""
        return [[n] if n and self.chance(0.6) else self.size(x, axis) for axis, n in enumerate(x.shape)]

    def joined(self, sizes):
        if all(isinstance(size, list) for size in sizes):
            return self.constant([number for size in sizes for number in size])
        return self.node("Concat", *sizes, axis=0, dtype=np.int64)

    def reshape(self, x, sizes):
        is_literal = self.opset >= 14 and self.chance(0.2)
        return self.node("Reshape", x, self.joined(sizes), allowzero=1 if is_literal else None)

    def filled(self, shape, number, dtype):
        if self.chance(0.5):
            return self.node("Expand", self.constant(number, dtype), shape)
        value = numpy_helper.from_array(np.array([number]).astype(dtype))
        return self.node("ConstantOfShape", shape, value=value, dtype=dtype)
