"""`--slice` gives what NumPy gives, however far the cut moves."""

import random

import numpy as np
import pytest
from stacks import any_size_stack, image_stack, token_stack
from support import RUNTIME_ERRORS, assert_same, loads_optimized, onnxprep, parse, rewrite, run

import onnx


def indexed(array, text):
    return eval(f"array[{text}]")


@pytest.mark.parametrize("declared", ["2,5,7", "a,b,c"])
@pytest.mark.parametrize(
    "text",
    [
        ":, -1:",
        "1, ..., -3",
        "None, :, 1:4:2, None",
        "..., [6, 0, -1]",
        "::-1, 3:0:-2, -2::-3",
        ":, -99:99, 99:-99:-1",
        ":",
    ],
)
def test_numpys_syntax(declared, text, tmp_path):
    model = parse(
        f"g (float[{declared}] x) => (float[{declared}] y, float[{declared}] z) {{ y = Neg(x) z = Exp(y) }}"
    )
    feeds = {"x": np.random.default_rng(0).normal(size=(2, 5, 7)).astype(np.float32)}
    whole = run(model, feeds)
    result = rewrite(model, tmp_path, "--slice", f"y[{text}]")
    assert_same(whole | {"y": indexed(whole["y"], text)}, run(result, feeds))


def test_a_start_before_a_short_axis_keeps_nothing_backwards(tmp_path):
    result = rewrite(
        parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path, "--slice", "[-4::-1]", "--check"
    )
    for length in (3, 5):
        x = np.arange(length, dtype=np.float32)
        assert_same({"y": -x[-4::-1]}, run(result, {"x": x}))


def require_same_part(model, text, all_feeds, folder):
    name = model.graph.output[0].name
    result = rewrite(model, folder, "--standard", "--slice", f"{name}[{text}]")
    assert loads_optimized(result)
    for feeds in all_feeds:
        try:
            whole = run(model, feeds)
        except RUNTIME_ERRORS:
            assert feeds is not all_feeds[0]  # The other sizes need not suit a skip connection.
            continue
        assert_same(whole | {name: indexed(whole[name], text)}, run(result, feeds))


def noise(*shape):
    return {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}


@pytest.mark.parametrize("seed", range(12))
def test_a_window_of_an_image(seed, tmp_path):
    model, feeds = image_stack(seed)
    draw, sizes = random.Random(seed), run(model, feeds)[model.graph.output[0].name].shape[2:]
    starts = [draw.randrange(size) for size in sizes]
    text = ",".join(f"{start}:{start + draw.randint(1, 4)}" for start in starts)
    require_same_part(model, f"..., {text}", [feeds], tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_a_corner_of_an_image_of_any_size(seed, tmp_path):
    model, (batch, channels, height, width) = any_size_stack(seed)
    text = ",".join(random.Random(seed).choices([":2", "-3:", "-1", "1:3", ":"], k=2))
    feeds = [noise(batch, channels, height + more, width + 2 * more) for more in (0, 1, 6)]
    require_same_part(model, f"..., {text}", feeds, tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_some_tokens(seed, tmp_path):
    text = [":, -1:", ":, 0", ":, -3:", ":, :2"][seed % 4]
    feeds = [noise(2, 9, 6), noise(1, 1, 6)]
    require_same_part(token_stack(seed, "batch", "tokens"), text, feeds, tmp_path)


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("w[0]", 1, 'the model\'s outputs are "y", "z"'),
        ("[0]", 1, "names no output"),
        ("y[0,0,0]", 1, "has 2 axes, where the slice indexes 3"),
        ("y[:,4]", 1, "axis 1 has no position 4"),
        ("y[:,4:]", 1, "keeps nothing of axis 1"),
        ("y[:,-5::-1]", 1, "keeps nothing of axis 1"),
        ("y[::0]", 2, "a step of 0"),
    ],
)
def test_a_wrong_slice_is_answered(text, status, message, tmp_path):
    model = parse("g (float[n,4] x) => (float[n,4] y, float[n,4] z) { y = Neg(x) z = Exp(x) }")
    onnx.save(model, tmp_path / "in.onnx")
    assert message in onnxprep("in.onnx", "out.onnx", "--slice", text, status=status, cwd=tmp_path).stderr


@pytest.mark.parametrize(("rows", "cuts"), [(16, 1), (1024, 2)])
def test_a_saving_is_weighed_for_one_item_of_an_open_batch(rows, cuts, tmp_path):
    tokens = f"float[N,{rows},32]"
    model = parse(f"""g ({tokens} a, {tokens} b, float[32,32] w) => ({tokens} y) {{
        product = MatMul(a, w)  y = Max(product, b) }}""")
    result = onnx.load(rewrite(model, tmp_path, "--standard", "--slice", "y[:, :1]"))
    assert [node.op_type for node in result.graph.node].count("Slice") == cuts
