"""Seeded random models for the tile pass: stacks of image layers, and of attention and MLP layers."""

import random

import numpy as np

import onnx
from onnx import helper, numpy_helper


class Stack:
    """A graph under construction. `x` is its latest value, whose shape is tracked in `shape`."""

    def __init__(self, seed, shape, opset):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.nodes, self.weights, self.opset = [], [], opset
        self.x, self.shape, self.input_shape = "x", list(shape), list(shape)

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.array(values, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, fan_in=1):
        return self.constant(self.numbers.normal(0, fan_in**-0.5, shape), np.float32)

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def then(self, op, *inputs, **attributes):
        self.x = self.node(op, self.x, *inputs, **attributes)

    def model(self, *extra_outputs):
        declare = helper.make_tensor_value_info
        names = dict.fromkeys([self.x, *extra_outputs])
        outputs = [declare(name, onnx.TensorProto.FLOAT, [None] * len(self.shape)) for name in names]
        source = declare("x", onnx.TensorProto.FLOAT, self.input_shape)
        graph = helper.make_graph(self.nodes, "stack", [source], outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


class Images(Stack):
    """Each layer leaves the stack as it is where the image is too small or too large for it."""

    has_fixed_size = True

    def window(self, is_pool):
        kernel = [self.pick([1, 2, 3, 3, 5]) for _ in "hw"]
        strides = [self.pick([1, 1, 2, 3]) for _ in "hw"]
        dilations = [1 if is_pool else self.pick([1, 1, 2, 3]) for _ in "hw"]
        pads = [self.between(0, size - 1 if is_pool else size + 1) for size in kernel * 2]
        return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}

    def slide(self, window, ceil_mode=0):
        sizes = []
        for axis, size in enumerate(self.shape[2:]):
            stride, (before, after) = window["strides"][axis], window["pads"][axis::2]
            room = size + before + after - (window["kernel_shape"][axis] - 1) * window["dilations"][axis] - 1
            steps = -(-room // stride) if ceil_mode else room // stride
            if room < 3 * stride or ceil_mode and steps * stride >= size + before:
                return None
            sizes.append(steps + 1)
        return sizes

    def conv(self):
        window, channels = self.window(is_pool=False), self.shape[1]
        group = self.pick([count for count in (1, 2, channels) if channels % count == 0])
        filters = group * self.between(1, max(1, 12 // group))
        if sizes := self.slide(window):
            if self.between(0, 3) == 0 and min(window["kernel_shape"]) >= max(window["strides"]):
                sizes = [
                    -(-size // step) for size, step in zip(self.shape[2:], window["strides"], strict=True)
                ]
                window |= {
                    "auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER"]),
                    "pads": None,
                    "dilations": None,
                }
            weight = self.weight(filters, channels // group, *window["kernel_shape"], fan_in=4 * channels)
            self.then("Conv", weight, self.weight(filters), group=group, **window)
            self.shape[1:] = filters, *sizes

    def pool(self):
        window, ceil_mode = self.window(is_pool=True), self.between(0, self.opset >= 10)
        if sizes := self.slide(window, ceil_mode):
            window |= {"dilations": None, "ceil_mode": ceil_mode or None}
            op, extra = self.pick(
                [("MaxPool", {}), ("AveragePool", {"count_include_pad": self.between(0, 1)})]
            )
            self.then(op, **window, **extra)
            self.shape[2:] = sizes

    def conv_transpose(self):
        window, filters = self.window(is_pool=False), self.between(1, 8)
        extension = [self.between(0, stride - 1) for stride in window["strides"]]
        sizes = [
            (size - 1) * window["strides"][axis]
            + (window["kernel_shape"][axis] - 1) * window["dilations"][axis]
            + (1 + extension[axis] - sum(window["pads"][axis::2]))
            for axis, size in enumerate(self.shape[2:])
        ]
        if min(sizes) > 3 and max(sizes) < 120:
            weight = self.weight(self.shape[1], filters, *window["kernel_shape"], fan_in=self.shape[1])
            self.then("ConvTranspose", weight, self.weight(filters), output_padding=extension, **window)
            self.shape[1:] = filters, *sizes

    def resize(self):
        factors = [self.between(1, 3) for _ in "hw"]
        if max(self.shape[2:]) > 40:
            return
        self.shape[2:] = (size * factor for size, factor in zip(self.shape[2:], factors, strict=True))
        scales = self.constant([1, 1, *factors], np.float32)
        if self.opset < 11:
            op = "Upsample" if self.opset < 10 else "Resize"
            self.then(op, scales, mode=self.pick(["nearest", "linear"]))
            return
        nothing = self.constant([], np.float32)
        by_sizes = [nothing if self.opset < 13 else "", self.constant(self.shape)]
        self.then(
            "Resize",
            nothing,
            *self.pick([[scales], by_sizes if self.has_fixed_size else [scales]]),
            mode=self.pick(["nearest", "linear", "cubic"]),
            coordinate_transformation_mode=self.pick(["half_pixel", "pytorch_half_pixel", "asymmetric"]),
            nearest_mode=self.pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        )

    def blocks(self):
        _, channels, height, width = self.shape
        if height % 2 == width % 2 == 0 and min(height, width) > 8:
            self.then("SpaceToDepth", blocksize=2)
            self.shape[1:] = channels * 4, height // 2, width // 2
        elif max(height, width) < 60:
            self.x = self.same_conv(8)
            self.then(
                "DepthToSpace", blocksize=2, mode=self.pick(["DCR", "CRD"]) if self.opset > 10 else None
            )
            self.shape[1:] = 2, height * 2, width * 2

    def pad(self):
        mode = self.pick(["constant", "edge", "reflect"])
        least = -1 if mode == "constant" and min(self.shape[2:]) > 6 else 0
        top, left, bottom, right = (self.between(least, 3) for _ in range(4))
        pads = [0, 0, top, left, 0, 0, bottom, right]
        if self.opset < 11:
            self.then("Pad", pads=pads, mode=mode, value=0.5)
        else:
            self.then("Pad", self.constant(pads), self.constant(0.5, np.float32), mode=mode)
        self.shape[2:] = self.shape[2] + top + bottom, self.shape[3] + left + right

    def crop(self):
        starts, ends = [self.between(0, 3) for _ in "hw"], [self.pick([-2, -1, 2**40]) for _ in "hw"]
        steps = [self.between(1, 1 + (self.opset >= 10)) for _ in "hw"]
        if min(self.shape[2:]) < 14:
            return
        if self.opset < 10:
            self.then("Slice", starts=starts, ends=ends, axes=[2, 3])
        else:
            self.then("Slice", *map(self.constant, (starts, ends, [2, 3], steps)))
        cuts = zip(self.shape[2:], starts, ends, steps, strict=True)
        self.shape[2:] = [len(range(size)[start:end:step]) for size, start, end, step in cuts]

    def same_conv(self, filters, source=None):
        size, channels = self.pick([1, 3, 5]), self.shape[1]
        weight = self.weight(filters, channels, size, size, fan_in=channels * size * size)
        return self.node("Conv", source or self.x, weight, pads=[size // 2] * 4)

    def residual(self):
        inner = self.node("Relu", self.same_conv(self.shape[1]))
        self.then("Add", self.same_conv(self.shape[1], inner))

    def skip(self):
        """Down and up again, as in a U-Net."""
        channels, extension = self.shape[1], [size % 2 for size in self.shape[2:]]
        low = self.same_conv(channels, self.node("MaxPool", self.x, kernel_shape=[2, 2], strides=[2, 2]))
        weight = self.weight(channels, 3, 2, 2, fan_in=channels)
        self.then(
            "Concat",
            self.node("ConvTranspose", low, weight, strides=[2, 2], output_padding=extension),
            axis=1,
        )
        self.shape[1] += 3

    def squeeze_and_excite(self):
        self.then("Mul", self.node("Sigmoid", self.node("GlobalAveragePool", self.x)))

    def pointwise(self):
        self.then("Add", self.weight(*(self.pick([size, 1]) for size in self.shape[1:])))
        self.then("BatchNormalization", *(self.constant([1.5] * self.shape[1], np.float32) for _ in range(4)))

    def as_tokens(self):
        """Height and width become one axis, and two again."""
        batch, channels, height, width = self.shape
        self.then("Reshape", self.constant([batch, channels, -1]))
        self.then("Transpose", perm=[0, 2, 1])
        self.then("MatMul", self.weight(channels, channels, fan_in=channels))
        self.then("Transpose", perm=[0, 2, 1])
        self.then("Reshape", self.constant([0, -1, height, width]))


def image_stack(seed):
    """The model and its feeds. It is narrow at both ends, so that splitting it pays."""
    draw = random.Random(seed)
    shape = draw.choice([1, 1, 2]), 1, draw.randint(17, 45), draw.randint(9, 30)
    stack = Images(seed, shape, opset=draw.choice([9, 10, 11, 13, 18, 18]))
    stack.x, stack.shape[1] = stack.same_conv(12), 12
    layers = [Images.conv, Images.conv, Images.pool, Images.conv_transpose, Images.resize, Images.blocks]
    layers += [Images.pad, Images.crop, Images.residual, Images.skip, Images.pointwise, Images.as_tokens]
    side_outputs = []
    for layer in draw.choices([*layers, *layers, Images.squeeze_and_excite], k=draw.randint(2, 5)):
        layer(stack)
        if draw.random() < 0.15:
            side_outputs.append(stack.same_conv(1))
    stack.x = stack.same_conv(1)
    return stack.model(*side_outputs), {"x": stack.numbers.normal(size=shape).astype(np.float32)}


def any_size_stack(seed):
    """A model of any height and width, and the least size that it is sure to take."""
    draw = random.Random(seed)
    shape = draw.choice([1, 1, 2]), 1, draw.randint(17, 30), draw.randint(17, 30)
    stack = Images(seed, shape, opset=draw.choice([11, 13, 18, 18]))
    stack.input_shape[2:], stack.has_fixed_size = ["height", "width"], False
    stack.x, stack.shape[1] = stack.same_conv(12), 12
    layers = [Images.conv, Images.conv, Images.pool, Images.conv_transpose, Images.resize, Images.blocks]
    layers += [Images.pad, Images.crop, Images.residual, Images.residual, Images.skip]
    side_outputs = []
    for layer in draw.choices(layers, k=draw.randint(1, 4)):
        layer(stack)
        if draw.random() < 0.15:
            side_outputs.append(stack.same_conv(1))
    stack.x = stack.same_conv(1)
    return stack.model(*side_outputs), shape


class Tokens(Stack):
    """Values have the shape batch, tokens, width. Reshapes compute their targets, as exporters write them."""

    def linear(self, source, before, after):
        return self.node(
            "Add", self.node("MatMul", source, self.weight(before, after, fan_in=before)), self.weight(after)
        )

    def reshape(self, source, *rest):
        leading = self.node("Slice", self.node("Shape", source), self.constant([0]), self.constant([2]))
        return self.node("Reshape", source, self.node("Concat", leading, self.constant(rest), axis=0))

    def normalized(self):
        if self.opset >= 17:
            return self.node("LayerNormalization", self.x, self.weight(self.shape[2]))
        return self.node("Sub", self.x, self.node("ReduceMean", self.x, axes=[-1]))

    def attention(self):
        width, heads, source = self.shape[2], self.pick([1, 2, 3]), self.normalized()
        query, key, value = (
            self.node(
                "Transpose", self.reshape(self.linear(source, width, width), heads, width // heads), perm=perm
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        if self.opset >= 12 and isinstance(self.shape[1], int) and self.between(0, 2) == 0:
            scores = self.node("Einsum", query, key, equation="bhqd,bhdk->bhqk")
        else:
            scores = self.node("MatMul", query, key)
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=3), value)
        merged = self.reshape(self.node("Transpose", mixed, perm=[0, 2, 1, 3]), width)
        self.then("Add", self.linear(merged, width, width))

    def mlp(self):
        width, source = self.shape[2], self.normalized()
        hidden = self.node("Tanh", self.linear(source, width, 8 * width))
        if self.between(0, 1):
            hidden = self.node("Mul", hidden, self.linear(source, width, 8 * width))
        self.then("Add", self.linear(hidden, 8 * width, width))


def token_stack(seed, batch, tokens):
    """The sizes may be names."""
    stack = Tokens(seed, (batch, tokens, 6), opset=random.Random(seed).choice([11, 13, 18]))
    for layer in stack.random.choices([Tokens.attention, Tokens.mlp], k=stack.between(1, 3)):
        layer(stack)
    return stack.model()
