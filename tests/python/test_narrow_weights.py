"""`--weights`: no more error than plain rounding has, in forms that ONNX Runtime runs from the codes."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, onnxprep, operators, parse, rewrite, run, session

import onnx

# The error of a product with normal weights, relative to its result, is well within these.
TOLERANCE = {"float16": 1e-3, "int8": 2e-2, "int4": 0.15}
Arrays = dict[str, np.ndarray]


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def model_of(graph: str, opset: int = 18, **weights: np.ndarray) -> onnx.ModelProto:
    model = parse(f"g {graph}", opset)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def feeds_for(model: onnx.ModelProto) -> Arrays:
    """Open sizes are 5, and integers are indices below 16."""
    feeds = {}
    for seed, value in enumerate(model.graph.input, 1):
        tensor = value.type.tensor_type
        numbers = noise(*(dim.dim_value or 5 for dim in tensor.shape.dim), seed=seed)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[value.name] = np.asarray(numbers * 4 % 16 if dtype.kind == "i" else numbers).astype(dtype)
    return feeds


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            yield from graphs(attribute.g)


def stored_bytes(model: onnx.ModelProto) -> int:
    return sum(len(weight.raw_data) for graph in graphs(model.graph) for weight in graph.initializer)


def error(expected: np.ndarray, actual: np.ndarray) -> float:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return float(np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(np.float64(expected)))


def checked(model: onnx.ModelProto, path: Path, tolerance: float) -> list[str]:
    """Compares the answers with and without the runtime's optimizations, and gives the operators left."""
    feeds, optimized = feeds_for(model), path.with_name("optimized.onnx")
    expected = run(model, feeds)
    for runtime in (session(onnx.load(path)), session(onnx.load(path), optimized)):
        for want, got in zip(expected.values(), runtime.run(None, feeds), strict=True):
            assert error(want, got) <= tolerance
    return [node.op_type for graph in graphs(onnx.load(optimized).graph) for node in graph.node]


def groups(folder: Path) -> list[dict]:
    return json.loads((folder / "report.json").read_text())["weights"]


def left(folder: Path) -> list[str]:
    return [group["refusal"] for group in groups(folder) if group["refusal"]]


PRODUCTS = {
    "batched": ("(float[2,N,96] x) => (float[2,N,33] y) { y = MatMul(x, w) }", (96, 33)),
    "vector": ("(float[96] x) => (float[33] y) { y = MatMul(x, w) }", (96, 33)),
    "gemm": ("(float[N,64] x, float[48] c) => (float[N,48] y) { y = Gemm<transB = 1>(x, w, c) }", (48, 64)),
    "residual": ("(float[N,64] x) => (float[N,64] y) { p = MatMul(x, w) y = Add(p, x) }", (64, 64)),
    "all of gemm": (
        """(float[64,5] x, float[1,48] c) => (float[5,48] y) {
            y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 3.0>(x, w, c) }""",
        (48, 64),
    ),
    "matrix added": (
        "(float[64,5] x, float[5,48] c) => (float[5,48] y) { y = Gemm<transA = 1>(x, w, c) }",
        (64, 48),
    ),
    "on the left": ("(float[2,64,N] x) => (float[2,48,N] y) { y = MatMul(w, x) }", (48, 64)),
    "left of a vector": ("(float[64] x) => (float[48] y) { y = MatMul(w, x) }", (48, 64)),
    "left in gemm": (
        "(float[5,64] x, float[5] c) => (float[48,5] y) { y = Gemm<transA = 1, transB = 1>(w, x, c) }",
        (64, 48),
    ),
    "in both branches": (
        """(float[1,N,64] x, bool c) => (float[1,N,48] y) { y = If(c) <
            then_branch = a () => (float[1,N,48] p) { p = MatMul(x, w) },
            else_branch = b () => (float[1,N,48] q) { n = Neg(x) q = MatMul(n, w) }> }""",
        (64, 48),
    ),
    "in a loop": (
        """(float[1,64] x) => (float[1,64] y) <int64 n = {1}, bool go = {1}> { y = Loop(n, go, x) <
            body = b (int64 i, bool c, float[1,64] h) => (bool d, float[1,64] p) {
                d = Identity(c) p = MatMul(h, w) }> }""",
        (64, 64),
    ),
}


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize("case", PRODUCTS)
def test_products_run_from_the_codes(tmp_path: Path, case: str, kind: str) -> None:
    graph, shape = PRODUCTS[case]
    model = model_of(graph, w=noise(*shape))
    path = rewrite(model, tmp_path, "--weights", kind)
    assert stored_bytes(onnx.load(path)) < {"int8": 0.3, "int4": 0.2}[kind] * stored_bytes(model)
    fused = checked(model, path, TOLERANCE[kind])
    assert "MatMulNBits" in fused
    assert "DequantizeLinear" not in fused

    again = rewrite(onnx.load(path), tmp_path, "--standard", "--weights", kind)
    assert "DequantizeLinear" not in checked(model, again, TOLERANCE[kind])


TIED = """(int64[1,N] i) => (float[1,N,600] y) {
    rows = Gather(w, i) h = Tanh(rows) t = Transpose(w) y = MatMul(h, t) }"""


@pytest.mark.parametrize("kind", TOLERANCE)
def test_a_tied_table_is_stored_once_and_never_dequantized(tmp_path: Path, kind: str) -> None:
    model = model_of(TIED, w=noise(600, 128))
    path = rewrite(model, tmp_path, "--standard", "--weights", kind)
    assert stored_bytes(onnx.load(path)) < (0.501 if kind == "float16" else 0.27) * stored_bytes(model)
    fused = checked(model, path, min(TOLERANCE[kind], TOLERANCE["int8"]))
    assert "DequantizeLinear" not in fused
    assert ("MatMulNBits" in fused) == (kind != "float16")


@pytest.mark.parametrize(("change", "stored_as"), [(0, ["int8"]), (1, ["int4", "int8"])])
def test_a_table_that_the_exporter_stored_twice_is_tied_again(
    tmp_path: Path, change: int, stored_as: list[str]
) -> None:
    table = noise(600, 128)
    matrix = table.T.copy()
    matrix[17, 300] += change
    model = model_of(TIED.replace("t = Transpose(w)", ""), w=table, t=matrix)
    path = rewrite(model, tmp_path, "--weights", "int4", "--report", tmp_path / "report.json")
    assert sorted(it["stored_as"] for it in groups(tmp_path)) == stored_as
    assert "DequantizeLinear" not in checked(model, path, TOLERANCE[stored_as[0]])


LAYERS = {
    "conv": ("(float[1,16,6,6] x) => (float[1,8,4,4] y) { y = Conv(x, w) }", (8, 16, 3, 3), 0),
    "transposed": ("(float[1,16,2,2] x) => (float[1,8,4,4] y) { y = ConvTranspose(x, w) }", (16, 8, 3, 3), 1),
    "einsum": (
        '(float[5,32] x) => (float[5,40] y) { y = Einsum<equation = "bk,nk->bn">(x, w) }',
        (40, 32),
        0,
    ),
    "stack": ("(float[2,5,32] x) => (float[2,5,20] y) { y = MatMul(x, w) }", (2, 32, 20), 2),
    "odd length": ("(float[2,N,75] x) => (float[2,N,33] y) { y = MatMul(x, w) }", (75, 33), 1),
    "columns": ("(int64[2,3] i) => (float[64,2,3] y) { y = Gather<axis = -1>(w, i) }", (64, 16), 1),
}


@pytest.mark.parametrize("options", [[], ["--opset", "11"]])
@pytest.mark.parametrize("case", LAYERS)
def test_each_channel_has_its_own_scale(tmp_path: Path, case: str, options: list[str]) -> None:
    graph, shape, axis = LAYERS[case]
    if case == "einsum" and options:
        options = ["--avoid", "DequantizeLinear"]
    weight = noise(*shape)
    model = model_of(graph, w=weight)
    path = rewrite(model, tmp_path, "--standard", "--weights", "int4", *options)
    checked(model, path, TOLERANCE["int8"])
    assert ("DequantizeLinear" in operators(path)) == (not options and case == "odd length")
    stored = {it.name: onnx.numpy_helper.to_array(it) for it in onnx.load(path).graph.initializer}
    scales = np.abs(weight).max(tuple(set(range(weight.ndim)) - {axis}), keepdims=True) / 127
    np.testing.assert_array_equal(stored["w_int8"], np.rint(weight / scales))
    assert stored_bytes(onnx.load(rewrite(onnx.load(path), tmp_path))) < 0.3 * weight.nbytes


def test_each_block_is_at_least_as_close_as_with_plain_rounding(tmp_path: Path) -> None:
    weight = noise(96, 1001) ** 3 * np.logspace(-25, 25, 1001, dtype=np.float32)
    weight[:32, :5], weight[32:64, :5], weight[64:, :5] = 0, 0.3, -np.abs(weight[64:, :5])
    model = model_of("(float[96,96] x) => (float[96,1001] y) { y = MatMul(x, w) }", w=weight)
    ours = run(rewrite(model, tmp_path, "--weights", "int4"), {"x": np.eye(96, dtype=np.float32)})["y"]

    blocks = np.float64(weight).reshape(3, 32, -1)
    low, high = np.minimum(blocks.min(1, keepdims=True), 0), np.maximum(blocks.max(1, keepdims=True), 0)
    step = np.maximum(high - low, 1e-300) / 15
    zero = np.rint(-low / step)
    plain = (np.clip(np.rint(blocks / step) + zero, 0, 15) - zero) * step
    errors = [np.linalg.norm(it.reshape(blocks.shape) - blocks, axis=1) / step[:, 0] for it in (ours, plain)]
    assert (errors[0] <= errors[1] + 1e-4).all()
    assert errors[0].mean() < 0.97 * errors[1].mean()


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_arithmetic_keeps_its_type(tmp_path: Path, dtype: str, kind: str) -> None:
    weight = (noise(64, 48) / 1000).astype(dtype)
    model = model_of(f"({dtype}[1,N,64] x) => ({dtype}[1,N,48] y) {{ y = MatMul(x, w) }}", w=weight)
    fused = checked(model, rewrite(model, tmp_path, "--weights", kind), TOLERANCE[kind])
    assert ("MatMulNBits" in fused) == (dtype == "float16")


PRODUCT = "(float[1,N,64] x) => (float[1,N,48] y) { y = MatMul(x, w) }"


@pytest.mark.parametrize(("kind", "options"), [("int4", []), ("int8", []), ("int8", ["--opset", "17"])])
def test_scales_follow_the_precision(tmp_path: Path, kind: str, options: list[str]) -> None:
    model = model_of(PRODUCT, opset=11, w=noise(64, 48))
    path = rewrite(model, tmp_path, "--precision", "float16", "--weights", kind, "--check", *options)
    assert onnx.TensorProto.FLOAT not in {weight.data_type for weight in onnx.load(path).graph.initializer}
    fused = checked(model, path, TOLERANCE[kind])
    assert ("MatMulNBits" in fused, "DequantizeLinear" in fused) == (not options, False)


def test_a_function_gets_its_own_weight_narrowed(tmp_path: Path) -> None:
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[1,N,64] x) => (float[1,N,48] y) { y = own.Layer(x) }
        <domain: "own", opset_import: ["": 18]> Layer (a) => (b) { w = Constant() b = MatMul(a, w) }""")
    value = onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(noise(64, 48)))
    model.functions[0].node[0].attribute.append(value)
    path = rewrite(model, tmp_path, "--weights", "int4")
    assert path.stat().st_size < 0.25 * model.ByteSize()
    assert "MatMulNBits" in checked(model, path, TOLERANCE["int4"])


def test_a_node_can_exclude_the_pass(tmp_path: Path) -> None:
    model = model_of(PRODUCT, w=noise(64, 48))
    model.graph.node[0].metadata_props.add(key="onnxprep.exclude", value='["weights"]')
    path = rewrite(model, tmp_path, "--weights", "int8", "--report", tmp_path / "report.json")
    assert checked(model, path, 1e-6) == ["MatMul"]
    assert len(left(tmp_path)) == 1


@pytest.mark.parametrize(
    ("kind", "number", "reason"),
    [
        ("int4", np.nan, "NaN or infinity"),
        ("int8", -np.inf, "NaN or infinity"),
        ("float16", 70_000, "too large"),
        ("int8", np.finfo(np.float32).min, "too large"),
    ],
)
def test_numbers_that_do_not_fit_are_left(tmp_path: Path, kind: str, number: float, reason: str) -> None:
    weight = noise(64, 48)
    weight[-1, -1] = number
    path = rewrite(
        model_of(PRODUCT, w=weight), tmp_path, "--weights", kind, "--report", tmp_path / "report.json"
    )
    assert onnx.load(path).graph.initializer[0].raw_data == weight.tobytes()
    (refusal,) = left(tmp_path)
    assert reason in refusal


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("(float[64,48] x) => (float[64,48] y) { y = Sub(x, w) }", "Sub reads it"),
        ("(float[N,64] x, float[64,48] w) => (float[N,48] y) { y = MatMul(x, w) }", "--freeze-initializers"),
        ("(float[N,64] x) => (float[N,48] y, float[64,48] w) { y = MatMul(x, w) }", "an output"),
        ("(int64[N] i) => (int64[N,48] y) { r = Gather(w, i) y = Cast<to = 7>(r) }", "an index"),
        (
            "(int64 i) => (float[48] y, float[64] z) { y = Gather(w, i) z = Gather<axis = 1>(w, i) }",
            "two axes",
        ),
        (
            """(float[N,64] x) => (float[N,48] y) <float s = {0.1}> {
                q = QuantizeLinear(w, s) d = DequantizeLinear(q, s) y = MatMul(x, d) }""",
            "quantized already",
        ),
    ],
)
def test_weights_that_need_their_numbers_are_left(tmp_path: Path, graph: str, reason: str) -> None:
    model = model_of(graph, w=noise(64, 48))
    result = onnx.load(rewrite(model, tmp_path, "--weights", "int4", "--report", tmp_path / "report.json"))
    assert stored_bytes(result) >= 4 * 64 * 48
    assert result.opset_import[0].version == 18
    (refusal,) = left(tmp_path)
    assert reason in refusal


@pytest.mark.parametrize(("kind", "opset"), [("FP16", 9), (" int8", 13), ("Int4", 21)])
def test_the_opset_is_raised_as_far_as_it_must(tmp_path: Path, kind: str, opset: int) -> None:
    graph = "(float[2,N,64] x) => (float[2,N,48] y) { p = MatMul(x, w) y = Softmax<axis = 1>(p) }"
    model = model_of(graph, opset=9, w=noise(64, 48) / 16)
    onnx.save(model, tmp_path / "in.onnx")
    summary = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--weights", kind).stdout
    checked(model, tmp_path / "out.onnx", TOLERANCE["int4"])
    assert onnx.load(tmp_path / "out.onnx").opset_import[0].version == opset
    assert (f"raised from 9 to {opset}" in summary) == (opset > 9)
    assert "is lossy" in summary


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--opset", "18"], "needs opset 21"), (["--avoid", "DequantizeLinear"], "--avoid")],
)
def test_int4_is_refused_where_it_cannot_be_written(tmp_path: Path, options: list[str], cause: str) -> None:
    onnx.save(model_of(PRODUCT, w=noise(64, 48)), tmp_path / "in.onnx")
    assert (
        cause
        in onnxprep(tmp_path / "in.onnx", tmp_path / "out", "--weights", "int4", *options, status=1).stderr
    )


NETWORK = """(int64[1,{tokens}] i) => (float[1,{tokens}] y) <int64[1] last = {{2}}> {{
    rows = Gather(table, i) wide = MatMul(rows, up) active = Tanh(wide) h = MatMul(active, down)
    t = Transpose(table) logits = MatMul(h, t) y = ReduceL2<keepdims = 0>(logits, last) }}"""


def network(tokens: int | str) -> onnx.ModelProto:
    weights = {"table": noise(512, 64), "up": noise(64, 512) / 8, "down": noise(512, 64, seed=1)}
    return model_of(NETWORK.format(tokens=tokens), **weights)


def test_a_fused_matrix_is_not_in_the_peak(tmp_path: Path) -> None:
    rewrite(network(1), tmp_path, "--weights", "int4", "--report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["after"]["peak"]["bytes"] < 2 * 512 * 4
    assert [(it["stored_as"], it["count"]) for it in report["weights"]] == [("int4", 2), ("int8", 1)]
    assert sum(it["bytes_after"] for it in report["weights"]) + 8 == report["after"]["weight_bytes"]


@pytest.mark.parametrize("tokens", [256, "N"])
def test_pieces_still_run_from_the_codes(tmp_path: Path, tokens: int | str) -> None:
    model = network(tokens)
    path = rewrite(model, tmp_path, "--weights", "int4", "--memory-budget", "200KiB")
    assert stored_bytes(onnx.load(path)) < 0.21 * stored_bytes(model)
    fused = checked(model, path, TOLERANCE["int4"])
    assert ("Loop" in fused, fused.count("MatMulNBits"), fused.count("DequantizeLinear")) == (True, 3, 0)


def test_a_loop_widens_the_weights_of_its_own_convolutions(tmp_path: Path) -> None:
    graph = """(float[1,4,H,W] x) => (float[1,4,H,W] y) {
        wide = Conv<pads = [1, 1, 1, 1]>(x, up) active = Relu(wide)
        y = Conv<pads = [1, 1, 1, 1]>(active, down) }"""
    model = model_of(graph, up=noise(64, 4, 3, 3), down=noise(4, 64, 3, 3))
    path = rewrite(model, tmp_path, "--standard", "--weights", "int8", "--memory-budget", "1MiB")
    *_, body = graphs(onnx.load(path).graph)
    assert [node.op_type for node in body.node].count("Cast") == 2
    assert "Loop" in checked(model, path, TOLERANCE["int8"])


def test_a_matrix_of_two_products_is_stored_once(tmp_path: Path) -> None:
    model = model_of(
        "(float[1,N,64] x) => (float[1,N,64] y) { h = MatMul(x, w) y = MatMul(h, w) }", w=noise(64, 64)
    )
    path = rewrite(model, tmp_path, "--weights", "int4", "--report", tmp_path / "report.json")
    assert stored_bytes(onnx.load(path)) < 0.17 * stored_bytes(model)
    assert "widens 1 of the weights in each run" in (tmp_path / "report.json").read_text()
    assert "DequantizeLinear" in checked(model, path, TOLERANCE["int4"])


def test_no_widened_weight_goes_to_another_device(tmp_path: Path) -> None:
    model = network(1)
    path = rewrite(
        model, tmp_path, "--weights", "int4", "--devices", "2", "--report", tmp_path / "report.json"
    )
    devices = json.loads((tmp_path / "report.json").read_text())["devices"]
    assert 0 < sum(device["copied_bytes"] for device in devices) <= 512 * 4
    assert checked(model, path, TOLERANCE["int4"]).count("MatMulNBits") == 3


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs a way to limit the cores")
def test_one_core_gives_the_same_bytes(tmp_path: Path) -> None:
    model = model_of("(float[N,704] x) => (float[N,900] y) { y = Gemm<transB = 1>(x, w) }", w=noise(900, 704))
    path = rewrite(model, tmp_path, "--weights", "int4")
    checked(model, path, TOLERANCE["int4"])
    command = [COMMAND, tmp_path / "in.onnx", tmp_path / "alone.onnx", "--weights", "int4"]
    core = min(os.sched_getaffinity(0))
    subprocess.run(
        command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, {core})
    )
    assert (tmp_path / "alone.onnx").read_bytes() == path.read_bytes()
