"""Random models stay valid, load, and give the same answers at every size after the default pipeline."""

import contextlib
import os

import numpy as np
import pytest
from random_models import THEMES, random_model
from random_models.layers import TABLE
from support import RUNTIME_ERRORS, onnxprep, session

import onnx

SEEDS = int(os.environ.get("RANDOM_MODEL_SEEDS", "15"))


def all_nodes(nodes):
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def nodes_of(model):
    return list(all_nodes([*model.graph.node, *(node for body in model.functions for node in body.node)]))


def work(model):
    """A function has no weights, so its constants are nodes. They do not count."""
    return sum(node.op_type != "Constant" for node in nodes_of(model))


def tensors_of(model):
    attributes = [attribute for node in nodes_of(model) for attribute in node.attribute]
    graphs = [model.graph, *(attribute.g for attribute in attributes)]
    return [attribute.t for attribute in attributes] + [w for graph in graphs for w in graph.initializer]


def tables(model):
    return sum(sorted(tensor.dims) == sorted(TABLE) for tensor in tensors_of(model))


def tolerance(model):
    half = onnx.TensorProto.FLOAT16
    types = [value.type.tensor_type.elem_type for value in model.graph.input]
    types += [tensor.data_type for tensor in tensors_of(model)]
    types += [node.attribute[0].i for node in nodes_of(model) if node.op_type == "Cast"]
    return 3e-2 if half in types else 3e-4


def valid_runs(model, all_feeds):
    """The feeds with which the model runs and has outputs of the declared ranks, and those outputs."""
    loaded, ranks = session(model), [len(value.type.tensor_type.shape.dim) for value in model.graph.output]
    for feeds in all_feeds:
        with contextlib.suppress(*RUNTIME_ERRORS):
            results = loaded.run(None, feeds)
            if [result.ndim for result in results] == ranks:
                yield feeds, results


def fused_by_runtime(model, path):
    """The operators that ONNX Runtime runs with its optimizations on."""
    session(model, optimized_path=path)
    return [node.op_type for node in nodes_of(onnx.load(path))]


def assert_matches(declared, got, want, tolerance):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), declared.name
    for dim, size in zip(declared.type.tensor_type.shape.dim, got.shape, strict=True):
        assert not dim.HasField("dim_value") or dim.dim_value == size, f"{declared.name} is declared wrongly"
    if want.dtype.kind == "f":
        # Terms of about 1 may cancel, so a small result says nothing about the rounding to expect.
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=1))
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=declared.name)
    else:
        np.testing.assert_array_equal(got, want, err_msg=declared.name)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("theme", THEMES)
def test_rewrite_keeps_the_model(theme, seed, tmp_path):
    before, all_feeds = random_model(theme, seed)
    is_standard = seed % 4 != 3
    onnx.save(before, tmp_path / "in.onnx")
    options = ["--standard"] * is_standard
    explanation = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--explain", *options).stdout
    after = onnx.load(tmp_path / "out.onnx")

    onnx.checker.check_model(after, full_check=True)
    loaded = session(after)
    for feeds, expected in valid_runs(before, all_feeds):
        for declared, got, want in zip(after.graph.output, loaded.run(None, feeds), expected, strict=True):
            assert_matches(declared, got, want, tolerance(before))

    try:
        fused = fused_by_runtime(before, tmp_path / "fused.onnx")
    except RUNTIME_ERRORS:
        pass  # The original loads only without optimizations.
    else:
        # An Erf is what is left of a Gelu that the runtime no longer knows.
        assert fused_by_runtime(after, tmp_path / "fused.onnx").count("Erf") <= fused.count("Erf")

    assert tables(after) <= tables(before)
    if is_standard and "fuse/quantized-lookup" not in explanation:
        assert work(after) <= work(before)
