"""Folding and cleaning of weights that are too large to write out in a filetest."""

import numpy as np
import pytest
from support import assert_same, onnxprep, operators, parse, rewrite, run

import onnx
from onnx import numpy_helper

OPTIONS = ("--passes", "fold,clean")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def with_weights(graph, **weights):
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())


def rewritten(folder, text, feeds, **weights):
    model = parse(text)
    with_weights(model.graph, **weights)
    result = rewrite(model, folder, *OPTIONS)
    assert_same(run(model, feeds), run(result, feeds))
    return result


def test_a_tied_embedding_is_not_written_twice(tmp_path):
    text = """g (int64[2] ids) => (float[2,1024] y) {
        rows = Gather(table, ids)
        turned = Transpose(table)
        y = MatMul(rows, turned)
    }"""
    result = rewritten(tmp_path, text, {"ids": np.int64([3, 5])}, table=noise(1024, 512))
    assert operators(result) == ["Gather", "Transpose", "MatMul"]


def test_a_large_weight_is_cut_up_if_nothing_else_reads_it(tmp_path):
    text = """g (float[512] x) => (float[1024] a, float[600] b)
    <int64[1] start = {0}, int64[1] middle = {1024}, int64[1] end = {1624}> {
        upper = Slice(joined, start, middle)
        lower = Slice(joined, middle, end)
        a = MatMul(upper, x)
        b = MatMul(lower, x)
    }"""
    result = rewritten(tmp_path, text, {"x": noise(512)}, joined=noise(1624, 512))
    assert operators(result) == ["MatMul", "MatMul"]


@pytest.mark.parametrize(
    ("dtype", "count", "left"),
    [(np.float16, 512, ["Mul"]), (np.float16, 513, ["Cast", "Mul"]), (np.int8, 1025, ["Cast", "Mul"])],
)
def test_a_narrow_weight_stays_narrow_past_1_kib(tmp_path, dtype, count, left):
    text = f"g (float[1] x) => (float[{count}] y) {{ wide = Cast<to = 1>(w)  y = Mul(x, wide) }}"
    result = rewritten(tmp_path, text, {"x": noise(1)}, w=(9 * noise(count)).astype(dtype))
    assert operators(result) == left


@pytest.mark.parametrize("is_external", [False, True])
def test_weights_that_differ_in_one_element_stay_apart(tmp_path, is_external):
    first, near = noise(600_000), noise(600_000)
    near[400_001] += 1
    model = parse("g (float[1] x) => (float[600000] y) { y = Sum(x, first, near, twin) }")
    with_weights(model.graph, first=first, near=near, twin=first)
    expected = run(model, {"x": noise(1)})
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=is_external)
    onnxprep("rewrite", tmp_path / "in.onnx", tmp_path / "out.onnx", *OPTIONS)
    assert onnx.load(tmp_path / "out.onnx").graph.node[0].input == ["x", "first", "near", "first"]
    assert_same(expected, run(tmp_path / "out.onnx", {"x": noise(1)}), tolerance=0)


def test_branches_share_a_large_weight(tmp_path):
    model = parse("""g (float[1] x, bool c) => (float[1000] y) {
        y = If(c) <then_branch = t () => (float[1000] p) { p = Mul(x, w) },
                   else_branch = e () => (float[1000] q) { q = Add(x, w) }>
    }""")
    for branch in model.graph.node[0].attribute:
        with_weights(branch.g, w=noise(1000))
    result = rewrite(model, tmp_path, *OPTIONS)
    graph = onnx.load(result).graph
    assert [len(g.initializer) for g in (graph, *(a.g for a in graph.node[0].attribute))] == [1, 0, 0]
    for taken in (True, False):
        feeds = {"x": noise(1), "c": np.array(taken)}
        assert_same(run(model, feeds), run(result, feeds))


def test_a_constant_keeps_its_doc_string(tmp_path):
    model = parse("g (float[1] x) => (float[1] y) { k = Constant<value_float = 2.0>()  y = Mul(x, k) }")
    model.graph.node[0].doc_string = "the gain"
    assert onnx.load(rewrite(model, tmp_path, *OPTIONS)).graph.initializer[0].doc_string == "the gain"


def test_a_sparse_constant_stays_sparse(tmp_path):
    model = parse("g (float[9] x) => (float[9] y) { k = Constant()  y = Mul(x, k) }")
    parts = (numpy_helper.from_array(np.float32([2])), numpy_helper.from_array(np.int64([4])))
    sparse = onnx.helper.make_attribute("sparse_value", onnx.helper.make_sparse_tensor(*parts, [9]))
    model.graph.node[0].attribute.append(sparse)
    assert list(onnx.load(rewrite(model, tmp_path, *OPTIONS)).graph.node[0].attribute) == [sparse]


SHARED = "a = MatMul(x, w)  b = Mul(a, v)  n = Neg(x)  c = MatMul(n, w)  y = Max(b, c)"
LONG_SEQUENCE = (
    f"s = SequenceConstruct({', '.join(['x'] * 4096)})  t = SequenceInsert(s, x)  y = SequenceAt(t, i)"
)


@pytest.mark.parametrize(
    ("body", "shapes", "reason"),
    [
        (
            "t = Transpose(w)  a = MatMul(x, w)  m = Max(x, t)  y = MatMul(a, m)",
            {"w": (64, 128)},
            "store a weight twice",
        ),
        ("m = Max(x, v)  y = Max(m, w)", {"v": (64,), "w": (128, 1)}, "the one constant would be too large"),
        (SHARED, {"v": (128,), "w": (64, 128)}, "too large to copy"),
        ("s = Add(x, v)  y = Gemm(s, w)", {"v": (64,), "w": (64, 65537)}, "the weights are too large"),
        (LONG_SEQUENCE, {}, "the sequence is too long"),
    ],
    ids=["tied", "limits", "shared", "shift", "sequence"],
)
def test_what_would_grow_too_large_is_refused(tmp_path, body, shapes, reason):
    model = parse(f"g (float[1,64] x, int64 i) => (float[?,?] y) {{ {body} }}")
    with_weights(model.graph, **{name: noise(*shape) for name, shape in shapes.items()})
    onnx.save(model, tmp_path / "in.onnx")
    remarks = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--explain").stdout.splitlines()
    assert any(line.startswith("refused") and reason in line for line in remarks), remarks


def test_a_weight_that_is_stored_in_halves_is_not_widened(tmp_path):
    model = parse("g (float[1,64] x) => (float[1,64] y) { wide = Cast<to=1>(w)  y = MatMul(x, wide) }")
    with_weights(model.graph, w=noise(64, 64).astype(np.float16))
    onnx.save(model, tmp_path / "in.onnx")
    remarks = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--explain").stdout
    assert "it widens a weight that is stored in a narrow type" in remarks
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[0].data_type == onnx.TensorProto.FLOAT16


def test_a_large_shared_weight_is_not_copied_for_another_order_of_channels(tmp_path):
    model = parse("""g (float[1,3,9,9] x) => (float[1,512,1,1] y, float[1,512,1,1] z)
        <int64[3] order = {2,1,0}> {
        swapped = Gather<axis=1>(x, order)  y = Conv(swapped, w)  z = Conv(x, w) }""")
    with_weights(model.graph, w=noise(512, 3, 9, 9))
    onnx.save(model, tmp_path / "in.onnx")
    remarks = onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--explain").stdout
    assert '"w" is too large to copy' in remarks
