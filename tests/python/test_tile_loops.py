"""A model that is split into the trips of a Loop gives the same answers on ONNX Runtime, at any size."""

import json
import os
import random
import re

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from stacks import any_size_stack, image_stack, token_stack
from support import assert_same, onnxprep, parse, run
from test_tile import arena, run_optimized, tokens

import onnx

SEEDS = int(os.environ.get("TILE_SEEDS", "8"))


def split(model, folder, *options):
    """The path of the result, which passes the full checker, and the summary."""
    onnx.save(model, folder / "in.onnx")
    done = onnxprep("rewrite", "in.onnx", "out.onnx", *options, cwd=folder)
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    return folder / "out.onnx", done.stdout + done.stderr


def stated_bytes(summary):
    """The most that the summary's rounded figure for the arena can stand for."""
    number, unit = re.search(r"(?:arena is at most|arena of|peak of) ([\d.]+) (\w+)", summary).groups()
    return int((float(number) + 0.05) * {"B": 1, "KiB": 2**10, "MiB": 2**20}[unit])


def image(*shape):
    return {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}


def assert_same_where_it_runs(model, out, shapes):
    """Skips a size at which the original fails, as a U-Net does at one that its levels do not divide."""
    compared = 0
    for shape in shapes:
        try:
            expected = run(model, image(*shape))
        except (Fail, InvalidArgument, RuntimeException):
            continue
        assert_same(expected, run(out, image(*shape)))
        assert_same(expected, run_optimized(out, image(*shape)))
        compared += 1
    assert compared >= 2


def can_be_split(model):
    """Not every rounding to the nearest row can, nor a pool whose size runtimes dispute."""
    return not re.search('"nearest"|"ceil_mode"', str(model.graph.node))


def convs(body, opset=18, shape="1,2,height,width", **shapes):
    """A model from x to y with random weights of these shapes."""
    model = parse(f"g (float[{shape}] x) => (float[?,?,?,?] y) {{ {body} }}", opset)
    draw = np.random.default_rng(1).normal
    for name, dims in shapes.items():
        weight = draw(size=dims, scale=np.prod(dims[1:]) ** -0.5).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


@pytest.mark.parametrize("seed", range(SEEDS))
def test_stacks_of_any_size(seed, tmp_path):
    model, (batch, _, height, width) = any_size_stack(seed)
    budget = ["min", "2MiB", "1MiB"][seed % 3] if can_be_split(model) else "min"
    options = [[], ["--standard"], ["--tiles", "even-loop"], ["--standard"]][seed % 4]
    out, summary = split(model, tmp_path, "--memory-budget", budget, *options)
    if can_be_split(model):
        assert "for any height and width" in summary
    more = [(0, 0), (1, 2), (0, 1116), (108, 216), (131, 77)]
    assert_same_where_it_runs(model, out, [(batch, 1, height + h, width + w) for h, w in more])


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_fixed_stacks_in_loops(seed, tmp_path):
    model, feeds = image_stack(seed)
    if model.opset_import[0].version < 11:
        pytest.skip("the opset has no Range")
    out, _ = split(model, tmp_path, "--memory-budget", "min", "--tiles", "loop", *["--standard"] * (seed % 2))
    arena(out)
    assert_same(run(model, feeds), run(out, feeds))
    assert_same(run(model, feeds), run_optimized(out, feeds))


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_bounded_stacks_have_a_whole_plan(seed, tmp_path):
    model, (batch, _, height, width) = any_size_stack(seed)
    bounds = "--max-dim", f"height={height + 144}", "--max-dim", f"width={width + 108}"
    out, summary = split(model, tmp_path, "--memory-budget", "min", *bounds)
    if can_be_split(model):
        assert "a Loop" in summary
        assert arena(out) <= stated_bytes(summary)
    more = [(0, 0), (144, 108), (36, 72), (143, 5), (180, 144)]
    assert_same_where_it_runs(model, out, [(batch, 1, height + h, width + w) for h, w in more])


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_tokens_of_any_number(seed, tmp_path):
    model = token_stack(seed, random.Random(seed).choice([1, "B"]), "T")
    out, summary = split(model, tmp_path, "--memory-budget", "256KiB")
    assert "a Loop" in summary
    for count in 1, 7, 700:
        assert_same(run(model, tokens(1, count)), run_optimized(out, tokens(1, count)))


# Each turns h, of 16 channels, into r.
LAYERS = {
    "same-padding-with-a-stride": 'r = Conv<auto_pad="SAME_LOWER", strides=[2,3]>(h, w)',
    "dilation": "r = Conv<dilations=[3,2], pads=[3,2,3,2]>(h, w)",
    "reflect": 'p = Constant<value_ints=[0,0,2,1,0,0,2,1]>()  a = Pad<mode="reflect">(h, p)  r = Conv(a, w)',
    "edge": 'p = Constant<value_ints=[0,0,3,1,0,0,0,1]>()  a = Pad<mode="edge">(h, p)  r = Conv(a, w)',
    "constant": """p = Constant<value_ints=[0,0,1,1,0,0,2,1]>()  v = Constant<value_float=0.5>()
        a = Pad(h, p, v)  r = Conv(a, w)""",
    "max-pool": "r = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(h)",
    "pool-longer-than-the-image": "r = AveragePool<kernel_shape=[2,2], strides=[2,2]>(h)",
    "transposed": "r = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(h, w)",
    "linear": 's = Constant<value_floats=[1.,1.,2.,2.]>()  r = Resize<mode="linear">(h, "", s)',
    "resize-to-computed-sizes": """z = Shape(h)  t = Constant<value_ints=[1,1,2,2]>()  s = Mul(z, t)
        r = Resize(h, "", "", s)""",
    "pixel-shuffle-by-reshapes": """c = Conv<pads=[1,1,1,1]>(h, more)  z = Shape<start=2>(c)
        k = Constant<value_ints=[1,16,2,2]>()  s = Concat<axis=0>(k, z)  a = Reshape(c, s)
        b = Transpose<perm=[0,1,4,2,5,3]>(a)  two = Constant<value_ints=[2]>()  d = Mul(z, two)
        n = Constant<value_ints=[1,16]>()  t = Concat<axis=0>(n, d)  r = Reshape(b, t)""",
    "skip-that-may-broadcast": """a = Conv<strides=[2,2], pads=[1,1,1,1]>(h, w)
        s = Constant<value_floats=[1.,1.,2.,2.]>()  b = Resize(a, "", s)  r = Add(b, h)""",
}
SIZES = [(1, 1), (2, 2), (1, 6), (3, 3), (4, 70), (37, 53), (120, 6), (90, 130)]


@pytest.mark.parametrize("budget", ["min", "256KiB"])
@pytest.mark.parametrize("name", LAYERS)
def test_spatial_operators_down_to_one_pixel(name, budget, tmp_path):
    body = f"h = Conv<pads=[2,2,2,2]>(x, first)  {LAYERS[name]}  y = Conv<pads=[2,2,2,2]>(r, last)"
    model = convs(body, first=(16, 2, 5, 5), w=(16, 16, 3, 3), more=(64, 16, 3, 3), last=(1, 16, 5, 5))
    out, summary = split(model, tmp_path, "--memory-budget", budget)
    assert "for any height and width" in summary
    assert_same_where_it_runs(model, out, [(1, 2, *size) for size in SIZES])


def u_net(shape):
    """Three levels, so that halos computed again would cost far more than a tenth."""
    conv = "Conv<pads=[1,1,1,1]>"
    pool, grow = "MaxPool<kernel_shape=[2,2], strides=[2,2]>", "ConvTranspose<strides=[2,2]>"
    body = f"""a = {conv}(x, first)  pa = {pool}(a)  b = {conv}(pa, w)  pb = {pool}(b)  c = {conv}(pb, u)
        gc = {grow}(c, up)  jb = Concat<axis=1>(b, gc)  d = {conv}(jb, v)
        gd = {grow}(d, up)  ja = Concat<axis=1>(a, gd)  y = {conv}(ja, last)"""
    weights = {"w": (8, 8, 3, 3), "u": (8, 8, 3, 3), "v": (8, 16, 3, 3), "up": (8, 8, 2, 2)}
    return convs(body, shape=shape, first=(8, 2, 3, 3), last=(1, 16, 3, 3), **weights)


def test_halos_are_carried_through_skips(tmp_path):
    model = u_net("1,2,128,24")
    out, summary = split(model, tmp_path, "--memory-budget", "40%", "--tiles", "loop")
    assert "halos carried" in summary
    assert arena(out) > 0
    assert_same(run(model, image(1, 2, 128, 24)), run_optimized(out, image(1, 2, 128, 24)))


def test_the_other_commands_read_loops(tmp_path):
    model, feeds = u_net("batch,2,height,width"), image(2, 2, 44, 28)
    out, summary = split(model, tmp_path, "--memory-budget", "256KiB")
    assert "for any height and width and a batch of 1" in summary
    np.savez(tmp_path / "in.npz", **feeds)
    onnxprep("verify", "in.onnx", "out.onnx", "--inputs", "in.npz", cwd=tmp_path)
    onnxprep("run", "out.onnx", "--inputs", "in.npz", "--outputs", "got.npz", cwd=tmp_path)
    assert_same(run(model, feeds), dict(np.load(tmp_path / "got.npz")))
    assert "Loop" in onnxprep("inspect", out).stdout
    onnxprep("plan", out, "--input-shape", "x:2,2,44,28", "-o", tmp_path / "plan.json")
    for options in ["--standard"], ["--input-shape", "x:2,2,44,28"]:
        onnxprep("rewrite", out, tmp_path / "again.onnx", *options)
        assert_same(run(model, feeds), run_optimized(tmp_path / "again.onnx", feeds))


def test_an_even_loop_has_no_sequences(tmp_path):
    out, _ = split(u_net("1,2,height,width"), tmp_path, "--memory-budget", "1MiB", "--tiles", "even-loop")
    text = onnx.printer.to_text(onnx.load(out))
    assert "Loop" in text
    assert "Sequence" not in text


def test_a_dimension_without_a_name_is_open_too(tmp_path):
    model = u_net("1,2,?,?")
    out, summary = split(model, tmp_path, "--memory-budget", "1MiB")
    assert "for any open size" in summary
    assert_same_where_it_runs(model, out, [(1, 2, 4, 4), (1, 2, 160, 120)])


def test_a_list_of_rows_may_be_empty(tmp_path):
    model = parse(
        """g (float[N,4] x, float[4,64] a, float[64,8] b) => (float[N,8] y) {
        h = MatMul(x, a)  y = MatMul(h, b) }"""
    )
    draw = np.random.default_rng(0).normal
    for options in [], ["--max-dim", "N=500"]:
        out, summary = split(model, tmp_path, "--memory-budget", "48KiB", *options)
        assert "a Loop" in summary
        for rows in 0, 1, 500, 777:
            shapes = {"x": (rows, 4), "a": (4, 64), "b": (64, 8)}
            feeds = {name: draw(size=shape).astype(np.float32) for name, shape in shapes.items()}
            assert_same(run(model, feeds), run(out, feeds))


def test_the_summary_says_what_still_grows(tmp_path):
    body = "h = Conv(x, first)  r = Softmax<axis=2>(h)  y = Conv(r, last)"
    _, summary = split(
        convs(body, first=(16, 2, 1, 1), last=(1, 16, 1, 1)), tmp_path, "--memory-budget", "min"
    )
    assert "height and width up to 1024" in summary
    assert "It grows with the input" in summary


def test_the_peak_counts_the_pieces_in_a_sequence(tmp_path):
    model = convs("h = Conv(x, first)  y = Conv(h, last)", first=(64, 2, 1, 1), last=(8, 64, 1, 1))
    out, _ = split(model, tmp_path, "--memory-budget", "256KiB")
    report = onnxprep("inspect", out, "--json", "--input-shape", "x:1,2,500,400").stdout
    output = 8 * 500 * 400 * 4
    # The pieces and the output exist at once.
    assert 2 * output <= json.loads(report)["peak"]["bytes"] <= 2.3 * output
