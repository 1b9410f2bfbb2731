"""Fusions whose weights or cases are too many for a filetest."""

import itertools

import numpy as np
import pytest
from support import assert_same, operators, parse, rewrite, run

from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("second", "left"), [("two", ["MatMul"] * 2), ("three", ["MatMul", "Mul"] * 2)])
def test_large_shared_weights_are_scaled_only_if_all_readers_agree(second, left, tmp_path):
    model = parse(f"""g (float[1,256] x, float[1,256] u) => (float[1,256] y, float[1,256] z)
        <float two = {{2}}, float three = {{3}}> {{
        a = MatMul(x, w)  y = Mul(a, two)  b = MatMul(u, w)  z = Mul(b, {second})
    }}""")
    model.graph.initializer.append(numpy_helper.from_array(RANDOM.random((256, 256), np.float32), "w"))
    result = rewrite(model, tmp_path, "--passes", "clean,fuse")
    assert operators(result) == left
    assert result.stat().st_size < 1.01 * model.ByteSize()
    feeds = {name: RANDOM.random((1, 256), np.float32) for name in "xu"}
    assert_same(run(model, feeds), run(result, feeds))


@pytest.mark.parametrize("use", ["Transpose(w)", "Neg(w)", "Reshape(w, rows)", "Mul(w, two)"])
def test_a_tied_weight_is_stored_once(use, tmp_path):
    model = parse(f"""g (int64[3] ids) => (float[?,?] y) <int64[2] rows = {{256, -1}}, float two = {{2}}> {{
        words = Gather(w, ids)  active = Tanh(words)  head = {use}  y = MatMul(active, head)
    }}""")
    model.graph.initializer.append(numpy_helper.from_array(RANDOM.random((256, 256), np.float32), "w"))
    result = rewrite(model, tmp_path, "--standard")
    assert result.stat().st_size < 1.01 * model.ByteSize()
    feeds = {"ids": np.array([0, 7, 255])}
    assert_same(run(model, feeds), run(result, feeds))


@pytest.mark.parametrize(("size", "lengths"), [("7", [7]), ("N", [1, 2, 4, 7, 12])])
def test_two_slices_take_what_their_merger_takes(size, lengths, tmp_path):
    limits = [-(2**63), -9, -3, -1, 0, 1, 2, 5, 9, 2**63 - 1]
    # ONNX Runtime contradicts its own shape inference on a backward slice that ends at the largest integer.
    cuts = [cut for cut in itertools.product(limits, limits, [-2, -1, 1, 3]) if cut[2] > 0 or cut[1] < 2**62]
    nodes, outputs, weights = [], [], ["int64[1] axis = {0}"]
    for case, pair in enumerate(np.random.default_rng(1).integers(len(cuts), size=(400, 2))):
        for name, source, cut in zip((f"a{case}", f"y{case}"), ("x", f"a{case}"), pair, strict=True):
            weights += [f"int64[1] {name}_{part} = {{{number}}}" for part, number in enumerate(cuts[cut])]
            nodes.append(f"{name} = Slice({source}, {name}_0, {name}_1, axis, {name}_2)")
        outputs.append(f"float[?] y{case}")
    signature = f"g (float[{size}] x) => ({','.join(outputs)})"
    model = parse(f"{signature} <{','.join(weights)}> {{ {' '.join(nodes)} }}")
    result = rewrite(model, tmp_path, "--passes", "fuse")
    assert len(operators(result)) < len(nodes)
    for length in lengths:
        feeds = {"x": np.arange(length, dtype=np.float32)}
        assert_same(run(model, feeds), run(result, feeds), tolerance=0)
