"""With --batch, each item gets the answer that it gets alone."""

import json
import re

import numpy as np
import pytest
from items import assert_items_as_alone
from support import onnxprep, operators, parse, rewrite, run

import onnx

LENGTH = 6
X, OPEN, PICKS = "float[1,3,4] x", "float[1,T,4] x", "int64[1,2] i"

# The inputs and the nodes that give `y`. A list in braces is a constant of integers, and `w2x3` a weight.
CASES = {
    "mean of all": (X, "m = ReduceMean<keepdims=0>(x) y = Sub(x, m)"),
    "softmax of all": (X, "f = Reshape(x, {-1}) y = Softmax<axis=0>(f)"),
    "first item": (X, "f = Gather(x, {0}) s = Squeeze(f) y = Add(x, s)"),
    "joined on the batch": (X, "c = Concat<axis=0>(x, w1x3x4, x) y = CumSum(c, {0})"),
    "sliced and padded on the batch": (X, "p = Pad(x, {1,0,0,1,0,1}) y = Slice(p, {1}, {3})"),
    "padded by axes": (X, "y = Pad(x, {1,0}, , {0})"),
    "tiled": (X, "a = Tile(x, {1,2,1}) y = Tile(a, {2,1,1})"),
    "expanded": (X, "a = Expand(x, {2,1,3,4}) b = Expand(a, {3,1,1}) y = ReduceMax(b, {0})"),
    "split by parts": (X, "t = Transpose<perm=[1,0,2]>(x) a, b = Split(t, {1,2}) y = Mul(a, b)"),
    "behind other axes": (X, "t = Transpose<perm=[1,0,2]>(x) r = Reshape(t, {3,2,2}) y = Reshape(r, {2,6})"),
    "flattened": (X, "t = Transpose<perm=[2,0,1]>(x) a = Flatten<axis=2>(t) y = Flatten<axis=0>(a)"),
    "rows of a gemm": (X, "r = Reshape(x, {3,4}) y = Gemm(r, w4x2, w3x2)"),
    "both factors of a gemm": (X, "r = Reshape(x, {3,4}) y = Gemm<transA=1,alpha=2.0,beta=0.5>(r, r, w4)"),
    "products of vectors": (
        X,
        "v = ReduceSum<keepdims=0>(x, {0,1}) a = MatMul(x, v) b = MatMul(w2x3x4, v)"
        " c = MatMul(v, v) e = MatMul(v, w4x3) y = Sum(a, b, c, e)"
        " z = MatMul(w3, x)",
    ),
    "einsum": (X, 'y = Einsum<equation="bik,cjk,j->ij">(x, x, w3)'),
    "windows and their mask": (
        X,
        "r = Reshape(x, {3,1,2,2,1}) a = Add(r, w3x1x2x2x1) y = Softmax<axis=2>(a)",
    ),
    "normalized whole": (X, "y = LayerNormalization<axis=0>(x, w1x3x4)"),
    "best": (X, "f = Reshape(x, {12}) v, k = TopK(f, {3}) y = Gather(f, k) z = ArgMax(f)"),
    "best of rows": (
        X,
        "v, k = TopK(x, {2}) y = GatherElements<axis=2>(x, k) z = ScatterElements<axis=2>(x, k, v)",
    ),
    "own indices": (f"{X}, {PICKS}", "y = Gather<axis=2>(x, i) z = Gather<axis=1>(w2x3, i)"),
    "stacked indices": (
        PICKS,
        "s = ReduceMax<keepdims=0>(i) y = Gather<axis=1>(w2x3, s) z = GatherND(w2x2x3, i)",
    ),
    "own places": (f"{X}, {PICKS}", "s = Squeeze(x) y = GatherND(s, i) z = ScatterND(s, i, w1)"),
    "shared places": (X, "k = Reshape({0,2}, {1,2}) u = GatherND(x, k) n = Neg(u) y = ScatterND(x, k, n)"),
    "one hot": (PICKS, "d = Size(i) y = OneHot<axis=0>(i, d, w2)"),
    "resized": (
        "float[1,2,3,4] x",
        'y = Resize(x, , , {1,2,6,8}) z = Resize<mode="linear">(x, , , {1,2,5,7})',
    ),
    "resized as by tensorflow": (
        "float[1,2,3,4] x",
        'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">'
        "(x, , , {1,2,6,7})",
    ),
    "sampled": ("float[1,2,3,4] x", "y = GridSample(x, w1x2x2x2)"),
    "convolved frames": (X, "r = Reshape(x, {3,1,4}) y = Conv(r, w2x1x2)"),
    "recurrent": (
        X,
        "t = Transpose<perm=[1,0,2]>(x) y, z = GRU<hidden_size=2>(t, w1x6x4, w1x6x2, , , w1x1x2)",
    ),
    "open heads": (OPEN, "r = Reshape(x, {0,-1,2,2}) y = Transpose<perm=[0,2,1,3]>(r)"),
    "open rows": (
        OPEN,
        "s = Shape(x) r = Reshape(x, {-1,4}) g = Gemm(r, w4x4) n = Shape(g) y = Reshape(g, s)"
        " z = Reshape(x, n)",
    ),
    "open columns": (OPEN, "r = Reshape(x, {-1,2}) t = Transpose(r) g = Gemm(w3x2, t) y = Softmax(g)"),
    "a shared condition": (
        f"{X}, bool c",
        "y = If(c) <then_branch = t () => (float[?,?,?] p) { p = Neg(w1x3x4) },"
        "else_branch = e () => (float[?,?,?] q) { m = ReduceMax<keepdims=0>(x) q = Div(x, m) }>",
    ),
}


def model_of(inputs, body):
    constants = {}

    def named(match):
        name = f"k{len(constants)}"
        constants[name] = np.array(json.loads(f"[{match[1]}]"))
        return name

    body = re.sub(r"\{([-\d,]+)\}", named, body)
    for name in re.findall(r"\bw[\dx]+", body):
        shape = [int(size) for size in name[1:].split("x")]
        constants[name] = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    model = parse(f"g ({inputs}) => () {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
    results = {name for node in model.graph.node for name in node.output} & {"y", "z"}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(results))
    return model


def item_for(model, seed):
    random, item = np.random.default_rng(seed), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [dim.dim_value or LENGTH for dim in tensor.shape.dim]
        drawn = random.normal(size=shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        item[value.name] = np.asarray(drawn if dtype.kind != "b" else False, dtype)
    return item


@pytest.mark.parametrize("case", CASES)
def test_items_do_not_mix(case, tmp_path):
    model = model_of(*CASES[case])
    items = [item_for(model, seed) for seed in range(5)]
    assert_items_as_alone(model, rewrite(model, tmp_path, "--batch", "N", "--passes", "batch"), items, "N")
    assert_items_as_alone(model, rewrite(model, tmp_path, "--batch", "N"), items, "N")
    assert_items_as_alone(model, rewrite(model, tmp_path, "--batch", 5), items, 5)


def test_what_the_batch_adds_is_expanded_for_the_toolchain(tmp_path):
    model = model_of(X, "y = Concat<axis=1>(w1x1x4, x)")
    out = rewrite(model, tmp_path, "--batch", "N", "--avoid", "Expand", "--opset", 11)
    assert "Expand" not in operators(out)
    assert_items_as_alone(model, out, [item_for(model, seed) for seed in range(2)], "N")


def test_each_item_draws_its_own_numbers(tmp_path):
    model = model_of(X, "noise = RandomUniformLike(w1x3x4) y = Add(x, noise)")
    first, second = run(rewrite(model, tmp_path, "--batch", 2), {"x": np.zeros((2, 3, 4), np.float32)})["y"]
    assert not np.array_equal(first, second)


def test_the_check_runs_several_items_and_the_summary_says_where_they_are(tmp_path):
    model = model_of("float[3,1,4] x, float[4] gain", "y = Mul(x, gain) z = ReduceSum<keepdims=0>(y)")
    onnx.save(model, tmp_path / "in.onnx")
    summary = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--batch", "N", "--check").stdout
    assert '"x" has it on axis 1. "gain" is the same for all items.' in summary
    assert '"z" has it on a new first axis.' in summary
    assert "x float[3, 3, 4]" in summary
    assert "verified: 2 outputs agree" in summary


def test_a_new_batch_can_be_bounded_for_a_plan(tmp_path):
    out = rewrite(model_of(X, "y = Relu(x)"), tmp_path, "--batch", "N", "--max-dim", "N=8")
    onnxprep("plan", out, "-o", tmp_path / "plan.json")
    assert json.loads((tmp_path / "plan.json").read_text())["values"]["y"]["bytes"] == 8 * 3 * 4 * 4
