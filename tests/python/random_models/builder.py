"""A graph under construction. It learns the shapes of its values by running what it has so far."""

import contextlib
import functools
import random

import numpy as np
from support import RUNTIME_ERRORS, session

import onnx
from onnx import helper, numpy_helper

# The sizes of the open axes in the two runs from which shapes are learned.
PROBES = [{"A": 2, "B": 6, "C": 4, "D": 3}, {"A": 3, "B": 10, "C": 6, "D": 5}]
PREDICATES = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN"}
INDEXERS = {"Shape", "Size", "SequenceLength", "ArgMax", "NonZero"}
SUMS = ("Conv", "Gemm", "MatMul", "Reduce", "Average", "Pool", "Softmax", "Normalization", "Einsum")
COMMUTATIVE = {"Add", "Mul", "Max", "Min", "And", "Or"}


class Unfit(Exception):
    """The motif does not suit this value or this opset."""


def require(condition):
    if not condition:
        raise Unfit


def load(model):
    """A session, or None unless both ONNX's checker and ONNX Runtime take the model."""
    try:
        onnx.checker.check_model(model, full_check=True)
        return session(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, *RUNTIME_ERRORS):
        return None


def element(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def arithmetic(op):
    return lambda self, other: self.graph.node(op, self, other)


class Value:
    def __init__(self, graph, name, dtype, is_summed=False):
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)
        # No rewrite promises the last bit of what follows a long sum, so no step may read it.
        self.is_summed = is_summed

    __add__, __sub__, __mul__, __truediv__ = map(arithmetic, ["Add", "Sub", "Mul", "Div"])

    @functools.cached_property
    def shapes(self):
        return self.graph.probe(self)

    @property
    def shape(self):
        """With None for the axes whose size depends on the inputs."""
        require(len({len(shape) for shape in self.shapes}) == 1)
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*self.shapes, strict=True)]

    @property
    def rank(self):
        return len(self.shapes[0])

    def declared(self):
        return helper.make_tensor_value_info(self.name, element(self.dtype), [None] * self.rank)


class Builder:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.opset = self.pick([*range(7, 29), 11, 13, 13, 17, 18, 18, 20, 21, 23])
        usual = helper.find_min_ir_version_for([helper.make_opsetid("", self.opset)])
        self.ir_version = self.pick([usual, usual, max(usual, 10), self.between(3, usual)])
        self.constants_are_nodes = self.chance(0.15)
        self.nodes, self.weights, self.functions, self.inputs, self.outputs = [], [], [], [], []
        self.values, self.count = [], 0

    def chance(self, probability):
        return self.random.random() < probability

    def near(self, right, *wrong):
        """Mostly what a rule looks for, and sometimes what it must not mistake for that."""
        return self.pick(wrong) if self.chance(0.12) else right

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def input(self, dtype, axes, labels=None, fill=None):
        """An axis is a size or a key of PROBES. `labels` are what the file calls the axes."""
        declared = helper.make_tensor_value_info(self.name("x"), element(dtype), labels or axes)
        self.inputs.append((declared, np.dtype(dtype), axes, fill))
        return Value(self, declared.name, dtype)

    def constant(self, values, dtype=np.int64):
        tensor = numpy_helper.from_array(np.asarray(values).astype(dtype), self.name("k"))
        if self.constants_are_nodes:
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
        else:
            self.weights.append(tensor)
        return Value(self, tensor.name, dtype)

    def default(self, value, given, dtype):
        """An input with an initializer, in place of which the caller gives another value."""
        require(self.ir_version >= 4)
        formal = self.input(dtype, list(np.shape(value)), fill=given)
        self.weights.append(numpy_helper.from_array(np.array(value, dtype), formal.name))
        return formal

    def weight(self, shape, dtype=np.float32, signs=(1, 1, -1)):
        """No element is near 0, so it can be a divisor."""
        if np.dtype(dtype).kind != "f":
            signs = signs if np.dtype(dtype).kind == "i" else [1]
            return self.constant(
                self.numbers.integers(2, 6, shape) * self.numbers.choice(signs, shape), dtype
            )
        return self.constant(self.numbers.uniform(0.4, 1.4, shape) * self.numbers.choice(signs, shape), dtype)

    def several(self, count, op, *inputs, dtype=None, **attributes):
        """A node with `count` outputs. A number is a constant of the data's type, and a list one of int64."""
        if dtype is None:
            dtype = inputs[op == "Where"].dtype

        def operand(given):
            if isinstance(given, list):
                return self.constant(given)
            return given if given is None or isinstance(given, Value) else self.constant(given, dtype)

        operands = [operand(given) for given in inputs]
        while operands and operands[-1] is None:
            operands.pop()
        if op in COMMUTATIVE:
            self.random.shuffle(operands)
        is_summed = any(word in op for word in SUMS) or any(value and value.is_summed for value in operands)
        result = bool if op in PREDICATES else np.int64 if op in INDEXERS else dtype
        outputs = [Value(self, self.name("v"), result, is_summed) for _ in range(count)]
        names = [[value.name if value else "" for value in values] for values in (operands, outputs)]
        self.nodes.append(helper.make_node(op, *names, **attributes))
        self.values += outputs
        return outputs

    def node(self, op, *inputs, **attributes):
        return self.several(1, op, *inputs, **attributes)[0]

    def model(self, outputs, extra_nodes=()):
        inputs = [declared for declared, *_ in self.inputs]
        if self.ir_version < 4:
            inputs += [helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in self.weights]
        graph = helper.make_graph([*self.nodes, *extra_nodes], "random", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        opsets = opsets[: 1 + bool(self.functions)]
        return helper.make_model(
            graph, ir_version=self.ir_version, opset_imports=opsets, functions=self.functions
        )

    def feeds(self, sizes):
        """Half of the floats are round, because round numbers land on the edges of steps."""
        numbers, feeds = np.random.default_rng(0), {}
        for declared, dtype, axes, fill in self.inputs:
            shape = [sizes.get(axis, axis) for axis in axes]
            if fill is not None:
                drawn = np.full(shape, fill)
            elif dtype.kind == "f":
                whole = numbers.integers(-5, 6, shape)
                drawn = np.where(numbers.random(shape) < 0.5, whole, numbers.uniform(-3, 3, shape))
            else:
                drawn = (
                    numbers.integers(0, 2, shape) if dtype.kind == "b" else numbers.integers(-99, 99, shape)
                )
            feeds[declared.name] = np.asarray(drawn).astype(dtype)
        return feeds

    def probe(self, value):
        """The value's shape in each probing run. The graph must be valid, and run in the first."""
        output = helper.make_tensor_value_info("shape", onnx.TensorProto.INT64, [None])
        model, shapes = self.model([output], [helper.make_node("Shape", [value.name], ["shape"])]), []
        loaded = load(model)
        require(loaded)
        with contextlib.suppress(*RUNTIME_ERRORS):
            for sizes in PROBES:
                shapes.append(loaded.run(None, self.feeds(sizes))[0].tolist())
        require(shapes and len(shapes[0]) <= 6 and np.prod(shapes[-1]) <= 20_000)
        return shapes

    def attempt(self, motif, source):
        """The motif's result, or None and no trace of it if it does not fit."""
        lists = [self.nodes, self.weights, self.functions, self.inputs, self.outputs, self.values]
        lengths, constants_are_nodes = [len(items) for items in lists], self.constants_are_nodes
        try:
            result = motif(self, source)
            result.shapes = self.probe(result)
        except Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return None
        finally:
            self.constants_are_nodes = constants_are_nodes
        return result
