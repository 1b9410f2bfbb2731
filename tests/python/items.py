"""Compares a batched model with the original, which runs on each item alone."""

import numpy as np
from support import assert_same, run

import onnx


def shapes(values):
    return {
        it.name: [dim.dim_param or dim.dim_value for dim in it.type.tensor_type.shape.dim] for it in values
    }


def joined(arrays, declared_shape, batch):
    """The items' arrays as the batched model takes or gives them."""
    if len(declared_shape) > arrays[0].ndim:
        return np.stack(arrays)
    is_batch = [size == batch and own == 1 for size, own in zip(declared_shape, arrays[0].shape, strict=True)]
    return np.concatenate(arrays, is_batch.index(True)) if any(is_batch) else arrays[0]


def assert_items_as_alone(original, batched, items, batch, tolerance=1e-4):
    """`items` has the inputs of each, and `batch` is what --batch was given."""
    graph = onnx.load(batched, load_external_data=False).graph
    inputs, outputs = shapes(graph.input), shapes(graph.output)
    shared = {name: x for name, x in items[0].items() if batch not in inputs[name] or 1 not in x.shape}
    alone = [run(original, item | shared) for item in items]
    feeds = {name: joined([item[name] for item in items], inputs[name], batch) for name in items[0]}
    expected = {name: joined([one[name] for one in alone], outputs[name], batch) for name in outputs}
    assert_same(expected, run(batched, feeds), tolerance)
