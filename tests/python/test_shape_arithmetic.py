"""Generated chains of shape arithmetic give the same answers after folding, at sizes down to 0."""

import contextlib
import itertools
import os
import random

import numpy as np
import pytest
from support import RUNTIME_ERRORS, assert_same, rewrite, session

import onnx
from onnx import TensorProto, helper, numpy_helper

SEEDS = int(os.environ.get("SHAPE_ARITHMETIC_SEEDS", "60"))
SIZES = list(itertools.product((0, 1, 2, 5), repeat=2))


class Chain:
    """Grows a graph from `x[A,B,2]`. Each step takes a tensor and its rank, and gives the next."""

    def __init__(self, seed):
        self.random, self.nodes, self.weights = random.Random(seed), [], []
        self.opset = self.random.choice([13, 18])

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.array(value, dtype), f"k{len(self.weights)}"))
        return self.weights[-1].name

    def size(self, tensor, axis):
        shape = self.node("Shape", tensor)
        if self.random.random() < 0.5:
            return self.node("Slice", shape, self.constant([axis]), self.constant([axis + 1]))
        return self.node("Unsqueeze", self.node("Gather", shape, self.constant(axis)), self.constant([0]))

    def limit(self, tensor, axis):
        size = self.random.choice([(tensor, axis), (tensor, axis), ("x", 0), ("x", 1)])
        op, operand = self.random.choice(["Add", "Sub", "Sub", "Div"]), self.random.randint(1, 3)
        return self.node(op, self.size(*size), self.constant([operand]))

    def reshape(self, tensor, rank):
        sizes = [self.size(tensor, axis) for axis in range(rank)]
        place, change = self.random.randrange(rank), self.random.choice(["join", "one", "swap", "rest"])
        if change == "join" and place > 0:
            sizes[place - 1 : place + 1] = [self.node("Mul", sizes[place - 1], sizes[place])]
        elif change == "one":
            sizes.insert(place, self.constant([1]))
        elif change == "swap":
            sizes[0], sizes[place] = sizes[place], sizes[0]
        else:
            sizes[place] = self.constant([-1])
        literal = {"allowzero": 1} if self.opset > 13 and self.random.random() < 0.5 else {}
        return self.node("Reshape", tensor, self.node("Concat", *sizes, axis=0), **literal), len(sizes)

    def cut(self, tensor, rank):
        axis = self.random.randrange(rank)
        start = self.limit(tensor, axis) if self.random.random() < 0.3 else self.constant([0])
        return self.node("Slice", tensor, start, self.limit(tensor, axis), self.constant([axis])), rank

    def broadcast(self, tensor, rank):
        one = self.constant([1])
        sizes = [self.random.choice([one, self.size(tensor, axis)]) for axis in range(rank)]
        sizes[0] = self.random.choice([sizes[0], self.size("x", 0)])
        target, filler = self.node("Concat", *sizes, axis=0), self.random.choice([0, 1, None])
        if filler is None:
            return self.node("Expand", tensor, target), rank
        filled = self.node("Expand", self.constant(filler, np.float32), target)
        return self.node(self.random.choice(["Add", "Mul"]), filled, tensor), rank

    def model(self):
        tensor, rank = "x", 3
        for _ in range(self.random.randint(1, 4)):
            tensor, rank = self.random.choice([self.reshape, self.cut, self.broadcast])(tensor, rank)
        results = [(self.node("Neg", tensor), TensorProto.FLOAT, [None] * rank)]
        results.append((self.size(tensor, self.random.randrange(rank)), TensorProto.INT64, [1]))
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["A", "B", 2])
        outputs = [helper.make_tensor_value_info(*result) for result in results]
        graph = helper.make_graph(self.nodes, "chain", [x], outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def valid_runs(model):
    """Feeds and their results, for the sizes that suit the chain."""
    before = session(model)
    for a, b in SIZES:
        feeds = {"x": np.arange(a * b * 2, dtype=np.float32).reshape(a, b, 2)}
        with contextlib.suppress(*RUNTIME_ERRORS):
            yield feeds, dict(enumerate(before.run(None, feeds)))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_same_answers_at_every_size(seed, tmp_path):
    model = Chain(seed).model()
    runs = list(valid_runs(model))
    if not runs:
        pytest.skip("no size suits this chain")
    after = session(onnx.load(rewrite(model, tmp_path, "--standard")))
    for feeds, expected in runs:
        assert_same(expected, dict(enumerate(after.run(None, feeds))))
