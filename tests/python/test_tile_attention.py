"""Memory budgets on the standard Attention, whose scores exist only inside its kernel."""

import json

from support import onnxprep, parse

import onnx


def peak(path, *options):
    return json.loads(onnxprep("inspect", path, "--json", *options).stdout)["peak"]["bytes"]


def test_scores_count_in_the_summary_and_not_in_the_plan(tmp_path):
    model = parse("g (float[1,4,64,2] q) => (float[1,4,64,2] y) { y = Attention(q, q, q) }", 23)
    onnx.save(model, tmp_path / "in.onnx")
    operands, scores = 2 * 4 * 64 * 2 * 4, 4 * 64 * 64 * 4
    assert peak(tmp_path / "in.onnx") == operands + scores
    onnxprep("plan", "in.onnx", "-o", "plan.json", cwd=tmp_path)
    assert json.loads((tmp_path / "plan.json").read_text())["arenas"][0]["bytes"] == operands
