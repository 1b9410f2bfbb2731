"""Budgets at any size on what depends on the whole image: statistics, wrapping, and sized operands."""

import re
from itertools import product

import numpy as np
import pytest
from support import assert_same, run
from test_tile import arena, run_optimized
from test_tile_kinds import CONV, STATISTICS
from test_tile_loops import SEEDS, assert_same_where_it_runs, convs, image, split, u_net

import onnx

SIZES = [(1, 2, *size) for size in [(1, 1), (2, 3), (5, 4), (7, 150), (139, 6), (91, 122), (120, 87)]]


def network(layers, opset=19, shape="1,2,height,width"):
    """The layers turn h, of 16 channels, into r."""
    body = f"h = {CONV}(x, first)  {layers}  y = {CONV}(r, last)"
    return convs(body, opset, shape, first=(16, 2, 3, 3), w=(16, 16, 3, 3), last=(1, 16, 3, 3))


def ints(name, *numbers):
    return f"{name} = Constant<value_ints={list(numbers)}>()"


@pytest.mark.parametrize("name", ["group-as-exported", "squeeze-and-excite", "maximum"])
def test_a_loop_sums_statistics(name, tmp_path):
    opset, statistic = STATISTICS[name]
    body = f"""c = {CONV}(x, first)  k = Constant<value=float {{5}}>()  h = Add(c, k)
        {statistic}  y = {CONV}(r, last)"""
    model = convs(body, max(opset, 13), first=(16, 2, 3, 3), last=(1, 16, 3, 3))
    out, summary = split(model, tmp_path, "--memory-budget", "256KiB")
    assert "for any height and width" in summary
    assert "computed again after each statistic" in summary
    assert_same_where_it_runs(model, out, SIZES[1:])


def test_statistics_in_a_row_and_across_a_skip(tmp_path):
    layers = f"""g = Constant<value_floats={[1.0] * 16}>()  a = InstanceNormalization(h, g, g)
        b = {CONV}(a, w)  {ints("hw", 2, 3)}  least = ReduceMin(b, hw)  sum = ReduceSum(b, hw)
        s = Tanh(sum)  c = Sub(b, least)  d = Mul(c, s)  r = Add(d, h)"""
    model = network(layers, shape="N,2,height,width")
    out, summary = split(model, tmp_path, "--memory-budget", "256KiB", "--tiles", "even-loop")
    assert "sums 2 statistics" in summary
    assert "for any height and width" in summary
    assert_same_where_it_runs(model, out, [(2, 2, 5, 4), (3, 2, 70, 51)])


def test_a_variance_loses_no_digits_to_a_large_mean(tmp_path):
    model = convs("g = Constant<value_floats=[1.,2.]>()  y = InstanceNormalization(x, g, g)  z = Relu(y)")
    model.graph.output[0].name = "z"
    out, summary = split(model, tmp_path, "--memory-budget", "64KiB")
    assert "sums a statistic" in summary
    x = image(1, 2, 300, 200)["x"] + 1000
    exact = (x - x.mean((2, 3), np.float64, keepdims=True)) / x.std((2, 3), np.float64, keepdims=True)
    expected = np.maximum((exact + 1) * np.array([1, 2]).reshape(2, 1, 1), 0)
    assert np.abs(run(out, {"x": x})["z"] - expected).max() < 2e-3


def wrapped(source, result, stride=1):
    return f"""{result}p = Pad<mode="wrap">({source}, pads)
        {result} = Conv<strides=[{stride},{stride}]>({result}p, w)"""


def scaled(settings, scale):
    return f's = Constant<value_floats=[1.,1.,{scale},{scale}]>()  r = Resize<{settings}>(h, "", s)'


LEVEL = "a = Conv<strides=[2,2], pads=[1,1,1,1]>(h, w)"
POOLED = """a = MaxPool<kernel_shape=[2,2], strides=[2,2]>(h)
    b = ConvTranspose<strides=[2,2], pads=[1,1,0,0]>(a, w)"""
TO_A_MULTIPLE = f"""z = Shape<start=2>(h)  {ints("eight", 8)}  {ints("seven", 7)}  {ints("zeros", *[0] * 6)}
    more = Add(z, seven)  blocks = Div(more, eight)  all = Mul(blocks, eight)  lack = Sub(all, z)
    pads = Concat<axis=0>(zeros, lack)  a = Pad<mode="MODE">(h, pads)  b = {CONV}(a, w)
    {ints("starts", 0, 0)}  {ints("axes", 2, 3)}  r = Slice(b, starts, z, axes)"""
WRAPPED_AS_EXPORTED = f"""{ints("zero", 0)}  {ints("two", 2)}  {ints("back", -1)}  {ints("end", 2**63 - 1)}
    tail = Slice(h, back, end, two)  head = Slice(h, zero, two, two)  a = Concat<axis=2>(tail, h, head)
    r = Conv<pads=[0,1,0,1]>(a, w)"""
LAYERS = {
    "wrap-as-exported": WRAPPED_AS_EXPORTED,
    "wrap": f"""{ints("pads", 0, 0, 1, 2, 0, 0, 1, 0)}
        {wrapped("h", "a")}  {wrapped("a", "b", 2)}  {wrapped("b", "r")}""",
    "half": scaled('mode="linear", coordinate_transformation_mode="pytorch_half_pixel"', 0.5),
    "three-halves": scaled('mode="nearest"', 1.5),
    "aligned-corners": scaled('mode="linear", coordinate_transformation_mode="align_corners"', 2.0),
    "nearest-to-a-skip": f"""{LEVEL}  z = Shape(h)
        b = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(a, "", "", z)
        r = Add(b, h)""",
    "linear-to-a-skip": f'{LEVEL}  z = Shape(h)  b = Resize<mode="linear">(a, "", "", z)  r = Add(b, h)',
    "padded-to-a-skip": f"""{POOLED}  z = Shape(h)  own = Shape(b)  lack = Sub(z, own)  {ints("two", 2)}
        before = Div(lack, two)  after = Sub(lack, before)  pads = Concat<axis=0>(before, after)
        c = Pad(b, pads)  r = Add(c, h)""",
    "padded-and-cropped": TO_A_MULTIPLE.replace("MODE", "constant"),
    "mirrored-and-cropped": TO_A_MULTIPLE.replace("MODE", "reflect"),
}


BUDGETS = ["512KiB", "8MiB"]
CASES = [(name, BUDGETS[index % 2]) for index, name in enumerate(LAYERS)]


@pytest.mark.parametrize(("name", "budget"), CASES if SEEDS <= 8 else product(LAYERS, [*BUDGETS, "min"]))
def test_operators_that_depend_on_the_size(name, budget, tmp_path):
    is_exported = name == "wrap-as-exported"
    model = network(LAYERS[name], 17 if is_exported else 19)
    out, summary = split(model, tmp_path, "--memory-budget", budget)
    assert "for any height and width" in summary
    assert not is_exported or "Pad" not in onnx.printer.to_text(onnx.load(out))
    assert_same_where_it_runs(model, out, [*SIZES[is_exported:], (1, 2, 9, 1201)])


def test_a_feature_pyramid_gets_large_windows(tmp_path):
    down = [f"l{level + 1} = Conv<strides=[2,2], pads=[1,1,1,1]>(l{level}, w)" for level in range(4)]
    up = [
        f'v{level} = Resize(u{level + 1}, "", s)  u{level} = Add(v{level}, l{level})'
        for level in (3, 2, 1, 0)
    ]
    layers = ["s = Constant<value_floats=[1.,1.,2.,2.]>()  l0 = Relu(h)", *down, "u4 = Relu(l4)", *up]
    model = network("  ".join([*layers, "r = Relu(u0)"]))
    out, summary = split(model, tmp_path, "--memory-budget", "16MiB")
    assert "for any height and width" in summary
    assert float(re.search(r"([\d.]+)% more arithmetic", summary)[1]) < 100
    assert_same_where_it_runs(model, out, [(1, 2, 16, 16), (1, 2, 400, 304)])


@pytest.mark.parametrize("name", ["linear-to-a-skip", "padded-and-cropped"])
def test_their_bounded_loops_have_a_whole_plan(name, tmp_path):
    model, bounds = network(LAYERS[name]), ["--max-dim", "height=139", "--max-dim", "width=150"]
    out, _ = split(model, tmp_path, "--memory-budget", "1MiB", *bounds)
    assert arena(out) <= 2**20
    assert_same_where_it_runs(model, out, SIZES)


@pytest.mark.parametrize(
    ("shape", "options", "avoided"),
    [
        ("1,2,128,24", "50%", "Split,Size"),
        ("1,2,128,24", "40% --tiles loop", "ConstantOfShape,Where,Flatten,Identity"),
        ("1,2,height,width", "1MiB", "SequenceInsert,Min,Max"),
        ("N,2,128,24", "60% --max-dim N=4", "Loop"),
    ],
)
def test_pieces_have_no_avoided_operator(shape, options, avoided, tmp_path):
    model, feeds = u_net(shape), image(1, 2, 128, 24)
    out, summary = split(
        model, tmp_path, "--standard", "--avoid", avoided, "--memory-budget", *options.split()
    )
    assert "Split " in summary
    text = onnx.printer.to_text(onnx.load(out))
    assert not [op for op in avoided.split(",") if f"= {op} " in text]
    assert_same(run(model, feeds), run_optimized(out, feeds))
