"""Whole blocks of transformers: their answers at the edges, and what ONNX Runtime makes of them."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_same, operators, parse, rewrite, run, session

import onnx

ENCODER = """g (float[b,n,8] tokens, float[1,16,8] table, bool[b,1,1,n] seen) => (float[b,n,8] y)
<int64[1] first = {0}, int64[1] one = {1}, int64[2] heads = {2, 4}, float zero = {0}, float low = {-1e9}> {
    length = Shape<start = 1, end = 2>(tokens)
    positions = Slice(table, first, length, one)
    x = Add(tokens, positions)
    shape = Shape(x)
    leading = Shape<end = 2>(x)
    by_heads = Concat<axis = 0>(leading, heads)
    parted = Reshape(x, by_heads)
    q = Transpose<perm = [0, 2, 1, 3]>(parted)
    k = Transpose<perm = [0, 2, 3, 1]>(parted)
    product = MatMul(q, k)
    mask = Where(seen, zero, low)
    scores = Add(product, mask)
    weights = Softmax(scores)
    mixed = MatMul(weights, q)
    back = Transpose<perm = [0, 2, 1, 3]>(mixed)
    joined = Reshape(back, shape)
    sum = Add(joined, x)
    y = LayerNormalization(sum, gain, gain)
}"""

DECODER = """g
(float[b,4,n,4] q, float[b,2,n,4] k, float[b,2,p,4] past, float[b,1,n,2] angles, bool[b,1,n,t] seen)
=> (float[b,4,n,4] y, float[b,2,t,4] present)
<int64[1] axis = {2}, int64[5] times = {1, 1, 2, 1, 1}, int64[4] heads = {0, 4, -1, 4},
 float zero = {0}, float hidden = {HIDDEN}, float scale = {0.5}> {
    both = Concat<axis = 3>(angles, angles)
    cos = Cos(both)
    sin = Sin(both)
    front, rear = Split<axis = 3, num_outputs = 2>(k)
    negated = Neg(rear)
    turned = Concat<axis = 3>(negated, front)
    along = Mul(k, cos)
    across = Mul(turned, sin)
    rotated = Add(along, across)
    present = Concat<axis = 2>(past, rotated)
    once = Unsqueeze(present, axis)
    twice = Expand(once, times)
    keys = Reshape(twice, heads)
    transposed = Transpose<perm = [0, 1, 3, 2]>(keys)
    product = MatMul(q, transposed)
    scaled = Mul(product, scale)
    mask = Where(seen, zero, hidden)
    scores = Add(scaled, mask)
    weights = Softmax(scores)
    undefined = IsNaN(weights)
    safe = Where(undefined, zero, weights)
    y = MatMul(safe, keys)
}"""


def encoder(has_positions: bool) -> onnx.ModelProto:
    text = ENCODER if has_positions else ENCODER.replace("Add(tokens, positions)", "Tanh(tokens)")
    model = parse(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(8, dtype=np.float32), "gain"))
    return model


def fuses_the_sum(path: Path) -> bool:
    session(onnx.load(path), path.with_suffix(".optimized.onnx"))
    return "SkipLayerNormalization" in operators(path.with_suffix(".optimized.onnx"))


@pytest.mark.parametrize(
    ("has_positions", "options"), [(True, []), (True, ["--standard"]), (False, ["--opset", "23"])]
)
def test_the_runtime_gains_no_slow_fusion(has_positions: bool, options: list[str], tmp_path: Path) -> None:
    result = rewrite(encoder(has_positions), tmp_path, *options)
    assert not fuses_the_sum(tmp_path / "in.onnx")
    assert not fuses_the_sum(result)


@pytest.mark.parametrize("hidden", ["-3.4028235e38", "-inf"])
def test_a_decoder_keeps_its_answers_at_the_edges(hidden: str, tmp_path: Path) -> None:
    model = parse(DECODER.replace("HIDDEN", hidden))
    result = rewrite(model, tmp_path, "--standard", "--opset", "23")
    assert {"Attention", "RotaryEmbedding"} <= set(operators(result))
    assert not {"Softmax", "IsNaN", "Neg"} & set(operators(result))
    random = np.random.default_rng(0)
    # An empty past with left padding, one step, and a prompt that is all padding.
    for tokens, past, padding in [(5, 0, [0, 3]), (1, 6, [2]), (3, 2, [5, 0])]:
        batch, keys = len(padding), np.arange(past + tokens)
        shapes = {"q": (4, tokens, 4), "k": (2, tokens, 4), "past": (2, past, 4), "angles": (1, tokens, 2)}
        feeds = {name: random.standard_normal((batch, *shape), np.float32) for name, shape in shapes.items()}
        feeds["seen"] = (keys <= keys[past:, None]) & (keys >= np.reshape(padding, (-1, 1, 1, 1)))
        assert_same(run(model, feeds), run(result, feeds))
