"""Memory budgets on quantized networks and on statistics, and what a budget promises for every model."""

import re

import numpy as np
import onnxruntime as ort
import pytest
from stacks import image_stack
from support import assert_same, onnxprep, operators, run
from test_tile import SEEDS, arena, run_optimized
from test_tile_loops import convs, image, split, stated_bytes

import onnx

CONV = "Conv<pads=[1,1,1,1]>"


def quantized(shape):
    """Three convolutions, the second with a skip around it. The zero point is far from 0."""
    lines = ["s = Constant<value=float {0.05}>()  z = Constant<value=uint8 {100}>()"]
    lines.append("ws = Constant<value=float {0.002}>()  wz = Constant<value=int8 {0}>()")
    lines += [f"{name} = DequantizeLinear({name}q, ws, wz)" for name in ("wa", "wb", "wc")]
    steps = {
        "i": "Identity(x)",
        "a": f"{CONV}(i, wa)",
        "b": f"{CONV}(a, wb)",
        "c": "Add(a, b)",
        "y": f"{CONV}(c, wc)",
    }
    for name, call in steps.items():
        lines.append(f"{name}f = {call}  {name}q = QuantizeLinear({name}f, s, z)")
        lines.append(f"{name} = DequantizeLinear({name}q, s, z)")
    model = convs("\n".join(lines), shape=shape)
    for name, dims in {"waq": (32, 2, 3, 3), "wbq": (32, 32, 3, 3), "wcq": (1, 32, 3, 3)}.items():
        weight = np.random.default_rng(2).integers(-60, 60, dims).astype(np.int8)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def fused_by_runtime(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("fused.onnx"))
    ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return set(
        re.findall(
            r"= (?:com\.microsoft\.)?(\w+) ?[<(]",
            onnx.printer.to_text(onnx.load(path.with_name("fused.onnx"))),
        )
    )


@pytest.mark.parametrize(
    ("shape", "options"),
    [("1,2,96,24", ["min"]), ("1,2,96,24", ["min", "--tiles", "loop"]), ("1,2,height,width", ["256KiB"])],
)
def test_quantized_groups_are_still_fused(shape, options, tmp_path):
    model, feeds = quantized(shape), image(1, 2, 96, 24)
    out, summary = split(model, tmp_path, "--standard", "--memory-budget", *options)
    assert "Split " in summary
    assert_same(run_optimized(tmp_path / "in.onnx", feeds), run_optimized(out, feeds), tolerance=0)
    assert {"QLinearConv", "QLinearAdd"} <= fused_by_runtime(out)
    assert "Conv" not in fused_by_runtime(out)


VECTOR = "Constant<value_floats=[{}]>()".format
STATISTICS = {
    "instance": (18, f"g = {VECTOR('1.5,' * 15 + '2.')}  r = InstanceNormalization(h, g, g)"),
    "group": (21, f"g = {VECTOR('1.5,' * 15 + '2.')}  r = GroupNormalization<num_groups=4>(h, g, g)"),
    "group-as-exported": (
        17,
        f"""g = {VECTOR("1.,2.,3.,4.")}  t = Constant<value_ints=[0,4,-1]>()  a = Reshape(h, t)
        b = InstanceNormalization(a, g, g)  s = Shape(h)  r = Reshape(b, s)""",
    ),
    "squeeze-and-excite": (11, "a = GlobalAveragePool(h)  b = Sigmoid(a)  r = Mul(h, b)"),
    "maximum": (13, "a = ReduceMax<axes=[2,3]>(h)  r = Sub(h, a)"),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_do_not_end_a_region(name, tmp_path):
    opset, statistic = STATISTICS[name]
    body = f"""c = {CONV}(x, first)  k = Constant<value=float {{5}}>()  h = Add(c, k)
        {statistic}  y = {CONV}(r, last)"""
    model, feeds = (
        convs(body, opset, "1,2,64,48", first=(16, 2, 3, 3), last=(1, 16, 3, 3)),
        image(1, 2, 64, 48),
    )
    out, _ = split(model, tmp_path, "--standard", "--memory-budget", "min")
    # The normalized tensor is held once, in pieces.
    assert arena(out) < 1.5 * 16 * 64 * 48 * 4
    assert_same(run(model, feeds), run(out, feeds))
    assert_same(run(model, feeds), run_optimized(out, feeds))


def test_a_classifier_of_any_size_holds_only_lines(tmp_path):
    model = convs(f"h = {CONV}(x, first)  r = Relu(h)  y = GlobalAveragePool(r)", first=(16, 2, 3, 3))
    out, _ = split(model, tmp_path, "--memory-budget", "2MiB")
    for size in (1, 1), (70, 33), (200, 900):
        assert_same(run(model, image(1, 2, *size)), run_optimized(out, image(1, 2, *size)))


@pytest.mark.parametrize("standard", [[], ["--standard"]])
def test_a_second_rewrite_keeps_the_order_of_bands(standard, tmp_path):
    body = f"h = {CONV}(x, first)  r = Relu(h)  y = {CONV}(r, last)"
    model = convs(body, shape="1,2,64,64", first=(32, 2, 3, 3), last=(2, 32, 3, 3))
    out, _ = split(model, tmp_path, "--memory-budget", "min", *standard)
    onnxprep("rewrite", out, tmp_path / "again.onnx", *standard)
    assert operators(tmp_path / "again.onnx").count("Size") == operators(out).count("Size") > 0
    assert arena(tmp_path / "again.onnx") <= 1.02 * arena(out)


@pytest.mark.parametrize("opset", [9, 10, 11])
def test_unrolled_pieces_of_a_named_axis_differ_in_size(opset, tmp_path):
    body = f"h = {CONV}(x, first)  y = {CONV}(h, last)"
    model = convs(body, opset, "N,2,32,8", first=(8, 2, 3, 3), last=(1, 8, 3, 3))
    options = "--memory-budget", "60%", "--max-dim", "N=4", "--tiles", "unrolled"
    out, _ = split(model, tmp_path, "--standard", *options)
    for feeds in (image(count, 2, 32, 8) for count in (1, 3, 4)):
        assert_same(run(model, feeds), run(out, feeds))
        assert_same(run(model, feeds), run_optimized(out, feeds))


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_what_min_reaches_is_not_out_of_reach(seed, tmp_path):
    model, options = image_stack(100 + seed)[0], ["--standard"] * (seed % 2)
    _, summary = split(model, tmp_path, "--memory-budget", "min", *options)
    least = stated_bytes(summary)
    assert stated_bytes(split(model, tmp_path, "--memory-budget", least, *options)[1]) <= least


def test_the_summary_says_why_nothing_was_split(tmp_path):
    model = convs(
        "h = Conv(x, first)  y = Conv(h, last)", shape="1,2,32,32", first=(16, 2, 1, 1), last=(1, 16, 1, 1)
    )
    model.graph.node[0].metadata_props.add(key="onnxprep.exclude", value='["tile"]')
    _, summary = split(model, tmp_path, "--memory-budget", "min")
    assert "Nothing was split" in summary
    assert 'because it excludes this pass. Remove "tile" from its onnxprep.exclude.' in summary
