"""`--precision` and `--samples`: results are valid, load in ONNX Runtime, and do not overflow."""

import json
import os

import numpy as np
import pytest
from random_models import THEMES, random_model
from support import loads_optimized, onnxprep, parse, rewrite

import onnx
from onnx import TensorProto, helper, numpy_helper

SEEDS = int(os.environ.get("RANDOM_MODEL_SEEDS", "3"))
HALF = ("--precision", "float16")
RANDOM = np.random.default_rng(0)


def with_weights(text, opset=18, **scales):
    """Each weight is a 64 x 64 matrix that multiplies magnitudes by about its scale."""
    model = parse(text, opset)
    for name, scale in scales.items():
        matrix = RANDOM.standard_normal((64, 64), np.float32) * np.float32(scale / 8)
        model.graph.initializer.append(numpy_helper.from_array(matrix, name))
    return model


def samples(folder, **arrays):
    np.savez(folder / "samples.npz", **arrays)
    return "--samples", folder / "samples.npz"


def weight_types(path):
    return {weight.name: weight.data_type for weight in onnx.load(path).graph.initializer}


GROWING = "a = MatMul(x, up) r = Relu(a) b = MatMul(r, more) n = Softsign(b)"
PLACES = {
    "main": f"g (float[4,64] x) => (float[4,64] y) {{ {GROWING} y = MatMul(n, w) }}",
    "loop": """g (float[4,64] x) => (float[4,64] y) <int64 trips = {2}, bool go = {1}> {
        last = Loop(trips, go, x) <body = step (int64 i, bool on, float[4,64] s)
            => (bool again, float[4,64] n) {
            again = Identity(on) a = MatMul(s, up) b = MatMul(a, more) n = LpNormalization(b) }>
        y = MatMul(last, w) }""",
    "function": f"""g (float[4,64] x) => (float[4,64] y) {{ n = local.f(x, up, more) y = MatMul(n, w) }}
        <domain: "local", opset_import: ["": 18]> f (x, up, more) => (n) {{ {GROWING} }}""",
}


@pytest.mark.parametrize("place", PLACES)
def test_samples_show_an_overflow_that_the_check_names(place, tmp_path):
    model = with_weights(PLACES[place], up=600, more=600, w=1)
    model.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(model, tmp_path / "in.onnx")
    message = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", *HALF, "--check", status=1).stderr
    assert 'b", a result of MatMul' in message and "overflow float16" in message and "--samples" in message
    assert not (tmp_path / "out.onnx").exists()

    given = samples(tmp_path, x=RANDOM.uniform(-1, 1, (4, 64)).astype(np.float32))
    out = rewrite(model, tmp_path, *HALF, *given, "--check", "--report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert "values out of range on the samples" in [kept["reason"] for kept in report["precision"]["kept"]]
    assert 0 < report["check"][0]["error"] < 0.02
    assert weight_types(out) | {"more": TensorProto.FLOAT, "w": TensorProto.FLOAT16} == weight_types(out)


def test_samples_that_do_not_suit_are_named(tmp_path):
    onnx.save(with_weights(PLACES["main"], up=1, more=1, w=1), tmp_path / "in.onnx")
    given = samples(tmp_path, x=np.zeros((4, 64)))
    message = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", *HALF, *given, status=1).stderr
    assert "samples.npz" in message and "element type" in message


def test_the_summary_says_what_was_lost_and_what_stayed(tmp_path):
    text = "g (float[4,64] x) => (float[4,64] y) { h = MatMul(x, w) [grow] y = Exp(h) }"
    onnx.save(with_weights(text, w=1), tmp_path / "in.onnx")
    summary = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--dtype", "fp16", "--check").stdout
    assert "Lossy: 1 of 2 float32 nodes now compute in float16, with 2 new Casts." in summary
    assert "1  exponentials: grow" in summary
    assert 'the output "y" has an error of' in summary
    summary = onnxprep(
        tmp_path / "in.onnx", tmp_path / "out.onnx", "--precision", "bfloat16", "--check"
    ).stdout
    assert "not checked" in summary


def test_the_check_bears_a_tie_that_falls_the_other_way(tmp_path):
    text = """g (float[1,64] x) => (bool[1,64] above, int64[2,n] found) <float one = {1}> {
        h = MatMul(x, w) above = Greater(h, one) found = NonZero(above) }"""
    model, x = parse(text), np.linspace(0, 2, 64, dtype=np.float32)[None]
    model.graph.initializer.append(numpy_helper.from_array(np.eye(64, dtype=np.float32), "w"))
    onnx.save(model, tmp_path / "in.onnx")
    x[0, 0] = 1.0001
    ran = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", *HALF, *samples(tmp_path, x=x), "--check")
    assert 'the output "above" differs in 1.56% of its elements' in ran.stdout
    assert 'rounding changed the size of the output "found"' in ran.stdout


def test_weights_are_rounded_once_and_stay_tied(tmp_path):
    text = """g (int64[4] ids) => (float[4,512] y) <int64[1] last = {1}> {
        rows = Gather(table, ids) y = Gemm<transB = 1>(rows, table) }"""
    model, table = parse(text), RANDOM.standard_normal((512, 64), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    [stored] = onnx.load(rewrite(model, tmp_path, *HALF)).graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(stored), table.astype(np.float16))


def test_rows_that_are_all_masked_keep_their_answer_where_nodes_round(tmp_path):
    text = """g (float[2,64] x, float[2,64] keep) => (float[2,64] y)
        <float one = {1}, float lowest = {-3.4028234e38}> {
        scores = MatMul(x, w) dropped = Sub(one, keep) mask = Mul(dropped, lowest)
        once = Add(scores, mask) p = Softmax(once) y = MatMul(p, w) }"""
    keep = np.float32(np.arange(64) < np.array([[20], [0]]))
    given = samples(tmp_path, x=RANDOM.standard_normal((2, 64), np.float32), keep=keep)
    out = rewrite(with_weights(text, w=1), tmp_path, *HALF, "--standard")
    figures = json.loads(
        onnxprep("verify", tmp_path / "in.onnx", out, "--inputs", given[1], "--rtol", 1, "--json").stdout
    )
    assert figures["outputs"][0]["error"] < 5e-3


IMAGE = """g (float[1,8,H,64] x) => (float[1,8,H,64] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, grow) n = InstanceNormalization(a, scale, scale) r = Relu(n)
    pooled = GlobalAveragePool(r) gated = Mul(r, pooled) y = Conv<pads = [1, 1, 1, 1]>(gated, shrink) }"""


@pytest.mark.parametrize(
    "options",
    [
        ("--opset", "11", "--standard"),
        ("--devices", "2"),
        ("--dim", "H=64", "--memory-budget", "60%"),
        ("--memory-budget", "256KiB"),
        ("--weights", "int8"),
    ],
    ids=lambda options: options[-2],
)
def test_it_works_with_other_options(options, tmp_path):
    model = parse(IMAGE)
    for name, shape in {"grow": (64, 8, 3, 3), "shrink": (8, 64, 3, 3), "scale": (64,)}.items():
        # The first layer's squares pass 65,504.
        scale = np.float32(60 if name == "grow" else 1)
        model.graph.initializer.append(
            numpy_helper.from_array(RANDOM.standard_normal(shape, np.float32) * scale, name)
        )
    out = rewrite(model, tmp_path, *HALF, *options, "--check")
    graphs = [onnx.shape_inference.infer_shapes(onnx.load(out)).graph]
    for graph in graphs:
        graphs.extend(each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    values = [value for graph in graphs for value in (*graph.value_info, *graph.output)]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    layers = [node for graph in graphs for node in graph.node if node.op_type == "Conv"]
    assert {types[node.output[0]] for node in layers} == {TensorProto.FLOAT16}


def test_bfloat16_raises_an_ir_version_that_lacks_it(tmp_path):
    model = parse(
        "g (float[2,8] x, float[8,8] w) => (float[2,8] y) { h = MatMul(x, w)  y = MatMul(h, w) }", 13
    )
    model.ir_version = 3
    result = onnx.load(rewrite(model, tmp_path, "--standard", "--precision", "bfloat16"))
    assert (result.ir_version, result.graph.node[0].op_type) == (4, "Cast")


def test_mel_frequencies_stay_float32(tmp_path):
    text = """g (float low, float high, float[2,9] x) => (float[2,4] y)
    <int64 bins = {4}, int64 size = {16}, int64 rate = {8000}> {
        mel = MelWeightMatrix(bins, size, rate, low, high)
        y = MatMul(x, mel) }"""
    result = rewrite(parse(text), tmp_path, "--standard", "--precision", "float16")
    mel = next(node for node in onnx.load(result).graph.node if node.op_type == "MelWeightMatrix")
    assert mel.input[3:] == ["low", "high"] and loads_optimized(result)


def between_layers(model):
    """Adds a product's zero to each float that goes in or out, so that what lies between is narrowed."""
    graph = model.graph
    stored = {weight.name for weight in graph.initializer}
    before, after = [helper.make_node("MatMul", ["zeros", "zeros"], ["zero"])], []
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT and value.name not in stored:
            before.append(helper.make_node("Add", [f"{value.name}_in", "zero"], [value.name]))
            value.name += "_in"
    for value in graph.output:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            after.append(helper.make_node("Add", [value.name, "zero"], [f"{value.name}_out"]))
            value.name += "_out"
    graph.input.append(helper.make_tensor_value_info("zeros", TensorProto.FLOAT, [8]))
    nodes = [*before, *graph.node, *after]
    del graph.node[:]
    graph.node.extend(nodes)
    return model


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("theme", THEMES)
def test_random_models_stay_valid_and_load(theme, seed, tmp_path):
    model = between_layers(random_model(theme, seed)[0])
    is_brain = seed % 3 == 2 and model.opset_import[0].version >= 13
    options = ["--precision", "bfloat16" if is_brain else "float16", *["--passes", "precision"] * (seed % 2)]
    out = rewrite(model, tmp_path, *options)
    assert is_brain or loads_optimized(out) or not loads_optimized(tmp_path / "in.onnx")
    elements = [
        [value.type.tensor_type.elem_type for value in it.graph.output] for it in (model, onnx.load(out))
    ]
    assert elements[0] == elements[1]
