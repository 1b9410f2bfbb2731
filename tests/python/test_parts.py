"""Cutting a model into parts, and inlining its functions."""

import numpy as np
from support import assert_same, onnxprep, parse, rewrite, run

import onnx


def test_two_parts_give_the_answer_of_the_whole(tmp_path):
    model = parse("""g (float[N,4] x, float[2] bias) => (float[N,2] y) {
        e = Exp(x)
        left, right = Split<axis = 1, num_outputs = 2>(e)
        mixed = Mul(left, right)
        y = Sum(mixed, left, bias)
    }""")
    x, bias = np.float32([[0, 1, 2, 3], [1, 0, -1, 2]]), np.float32([5, 7])
    middle = run(rewrite(model, tmp_path, "--outputs", "mixed,left"), {"x": x})
    end = run(rewrite(model, tmp_path, "--inputs", "mixed,left"), {**middle, "bias": bias})
    assert_same(run(model, {"x": x, "bias": bias}), end)


def test_calls_that_double_at_each_level_are_refused(tmp_path):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    levels = [
        f"{header} F{i} (v) => (r) {{ h = local.F{i + 1}(v)  r = local.F{i + 1}(h) }}" for i in range(40)
    ]
    last = f"{header} F40 (v) => (r) {{ r = Neg(v) }}"
    model = parse("\n".join(["g (float[1] x) => (float[1] y) { y = local.F0(x) }", *levels, last]))
    model.opset_import.add(domain="local", version=1)
    onnx.save(model, tmp_path / "in.onnx")
    failed = onnxprep("rewrite", tmp_path / "in.onnx", tmp_path / "out.onnx", "--inline-functions", status=1)
    assert "would have over 4194304 nodes" in failed.stderr
