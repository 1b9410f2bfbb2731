"""A model that is split for a memory budget gives the same answers on ONNX Runtime, and its plan fits."""

import json
import os
import random
import re

import numpy as np
import onnxruntime as ort
import pytest
from stacks import image_stack, token_stack
from support import assert_same, onnxprep, parse, rewrite, run

import onnx

# TILE_SEEDS=500 makes a longer search for faults.
SEEDS = int(os.environ.get("TILE_SEEDS", "24"))


def arena(path):
    onnxprep("plan", path, "-o", path.with_suffix(".json"))
    plan = json.loads(path.with_suffix(".json").read_text())
    assert not plan.get("unplanned")
    return max(entry["bytes"] for entry in plan["arenas"])


def least_peak(model, folder, *options):
    """The bytes that the error for an impossible budget names."""
    onnx.save(model, folder / "in.onnx")
    done = onnxprep("rewrite", "in.onnx", "out.onnx", "--memory-budget", "1", *options, status=1, cwd=folder)
    assert not (folder / "out.onnx").exists()
    return int(re.search(r"\((\d+) bytes\), set by (node|the) ", done.stderr)[1])


def run_optimized(path, feeds):
    session = ort.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def tokens(*shape):
    return {"x": np.random.default_rng(0).normal(size=(*shape, 6)).astype(np.float32)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_image_stacks(seed, tmp_path):
    model, feeds = image_stack(seed)
    options = ["--standard"] * (seed % 2)
    # Overlapping ConvTransposes repeat arithmetic, which may be more than `min` allows.
    repeats = any(node.op_type == "ConvTranspose" for node in model.graph.node)
    budget = least_peak(model, tmp_path, *options) if repeats else "min"
    out = rewrite(model, tmp_path, "--memory-budget", budget, *options)
    assert_same(run(model, feeds), run(out, feeds))
    assert_same(run(model, feeds), run_optimized(out, feeds))
    # A Resize that rounds to the nearest row may end a region, and a global pool holds all of its input.
    if not any(node.op_type == "GlobalAveragePool" or '"nearest"' in str(node) for node in model.graph.node):
        assert any("@" in node.name for node in onnx.load(out).graph.node), "nothing was split"


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_token_stacks(seed, tmp_path):
    shape = random.Random(seed).choice([1, 1, 3]), random.Random(seed).randint(50, 90)
    model = token_stack(seed, *shape)
    whole = arena(rewrite(model, tmp_path))
    out = rewrite(model, tmp_path, "--memory-budget", "65%")
    assert arena(out) <= 0.65 * whole
    assert_same(run(model, tokens(*shape)), run(out, tokens(*shape)))


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_bounded_dimensions_take_every_smaller_size(seed, tmp_path):
    most = random.Random(seed).choice([1, 2, 5])
    model, bounds = token_stack(seed, "B", "T"), ("--max-dim", f"B={most}", "--max-dim", "T=83")
    whole = arena(rewrite(model, tmp_path, *bounds))
    out = rewrite(model, tmp_path, "--memory-budget", "65%", *bounds)
    assert arena(out) <= 0.65 * whole
    for shape in (most, 83), (1, 1), (max(most - 1, 1), 29), (most + 1, 90):
        assert_same(run(model, tokens(*shape)), run(out, tokens(*shape)))
        assert_same(run(model, tokens(*shape)), run_optimized(out, tokens(*shape)))


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_image_stacks_with_a_bounded_batch(seed, tmp_path):
    model, feeds = image_stack(seed)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    if any(node.op_type in ("Reshape", "Resize") for node in model.graph.node):
        sizes = [len(feeds["x"])]  # Their targets may name the batch.
    else:
        sizes = [1, 3, 7]
    out = rewrite(model, tmp_path, "--memory-budget", "min", "--max-dim", "N=7")
    arena(out)
    for size in sizes:
        batch = {"x": np.resize(feeds["x"], (size, *feeds["x"].shape[1:]))}
        assert_same(run(model, batch), run(out, batch))
        assert_same(run(model, batch), run_optimized(out, batch))


# Each turns h, of the shape rows, 4, 6, into r. The number is the rank of r.
FREE_AXES = {
    "gather-data": (3, "i = Constant<value_ints=[3,0,0]>()  r = Gather<axis=1>(h, i)"),
    "gather-indices": (4, "a = Sign(h)  i = Cast<to=7>(a)  r = Gather(w, i)"),
    "gemm": (2, "f = Flatten(h)  t = Transpose(f)  r = Gemm<transA=1, transB=1>(t, wide)"),
    "split-and-concat": (3, "a, b = Split<axis=2, num_outputs=2>(h)  r = Concat<axis=1>(b, a)"),
    "reduce": (3, "i = Constant<value_ints=[1]>()  m = ReduceMean(h, i)  r = Sub(h, m)"),
    "arg-max": (2, "i = ArgMax<axis=1, keepdims=0>(h)  r = Cast<to=1>(i)"),
    "cumulative": (3, "i = Constant<value_int=-2>()  c = CumSum(h, i)  r = LogSoftmax<axis=1>(c)"),
    "expand": (
        4,
        """i = Constant<value_ints=[1]>()  u = Unsqueeze(h, i)
        s = Constant<value_ints=[3,1,1]>()  r = Expand(u, s)""",
    ),
    "instance-norm": (3, "s = Constant<value_floats=[1.,2.,3.,4.]>()  r = InstanceNormalization(h, s, s)"),
    "pad-and-slice": (
        3,
        """p = Constant<value_ints=[0,1,0,0,2,1]>()  a = Pad<mode="edge">(h, p)
        s = Constant<value_ints=[1]>()  e = Constant<value_ints=[-2]>()  r = Slice(a, s, e, s)""",
    ),
    "integer-product": (
        3,
        """m = Abs(h)  a = Cast<to=2>(m)  t = Transpose(w)  n = Abs(t)  b = Cast<to=2>(n)
        p = MatMulInteger(a, b)  r = Cast<to=1>(p)""",
    ),
}


@pytest.mark.parametrize("name", FREE_AXES)
def test_free_axes_with_short_and_empty_pieces(name, tmp_path):
    rank, body = FREE_AXES[name]
    inputs, output = "float[N,4,2] x, float[2,6] w, float[9,24] wide", f"float[N{',1' * (rank - 1)}] y"
    last = f"axes = Constant<value_ints={list(range(1, rank))}>()  y = ReduceMax(r, axes)"
    model = parse(f"g ({inputs}) => ({output}) {{ h = MatMul(x, w)  {body}  {last} }}")
    out = rewrite(model, tmp_path, "--memory-budget", "70%", "--max-dim", "N=101", "--standard")
    draw = np.random.default_rng(0).normal
    for rows in 1, 37, 101:
        shapes = {"x": (rows, 4, 2), "w": (2, 6), "wide": (9, 24)}
        feeds = {name: draw(size=shape).astype(np.float32) for name, shape in shapes.items()}
        assert_same(run(model, feeds), run(out, feeds))
        assert_same(run(model, feeds), run_optimized(out, feeds))


def test_each_device_fits(tmp_path):
    model = token_stack(5, 1, 90)
    whole = arena(rewrite(model, tmp_path, "--devices", "2"))
    out = rewrite(model, tmp_path, "--devices", "2", "--memory-budget", "60%")
    assert arena(out) <= 0.6 * whole
    assert_same(run(model, tokens(1, 90)), run(out, tokens(1, 90)))


def test_the_least_peak_in_an_error_can_be_met(tmp_path):
    model = token_stack(1, 1, 60)
    least = least_peak(model, tmp_path)
    assert arena(rewrite(model, tmp_path, "--memory-budget", least)) <= least


def test_a_dimension_without_a_bound_is_an_error(tmp_path):
    onnx.save(parse("g (float[N,8] x) => (float[N,8] y) { y = Relu(x) }"), tmp_path / "in.onnx")
    done = onnxprep("rewrite", "in.onnx", "out.onnx", "--memory-budget", "50%", status=1, cwd=tmp_path)
    assert "--max-dim N=" in done.stderr
