"""`--dim total=past+sequence` in `plan`, `run` and `verify`."""

import json

import numpy as np
import pytest
from support import onnxprep, parse

import onnx

STEP = """g (float[1,width] mask, float[1,fresh] x, float[1,kept] cache) => (float[1,?] y)
<int64[1] last = {-1}, int64[1] end = {9223372036854775807}, int64[1] one = {1}> {
    all = Concat<axis = 1>(cache, x)
    masked = Mul(all, mask)
    y = Slice(masked, last, end, one)
}"""
BOUNDS = "--max-dim", "fresh=4,kept=12"


@pytest.fixture
def model(tmp_path):
    onnx.save(parse(STEP), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def feeds(folder, width):
    sizes = {"mask": width, "x": 2, "cache": 5}
    np.savez(
        folder / "in.npz", **{name: np.full((1, size), size, np.float32) for name, size in sizes.items()}
    )
    return "--inputs", folder / "in.npz", "--outputs", folder / "out.npz"


@pytest.mark.parametrize(
    "words", [["width=kept+fresh"], ["width=kept", "+", "fresh"], ["width = fresh + kept"]]
)
def test_a_sum_needs_no_bound_of_its_own(model, tmp_path, words):
    onnxprep("plan", model, "-o", tmp_path / "plan.json", *BOUNDS, "--dim", *words)
    values = json.loads((tmp_path / "plan.json").read_text())["values"]
    assert (values["mask"]["bytes"], values["y"]["bytes"]) == (16 * 4, 4)


def test_the_bound_of_a_sum_bounds_its_terms(model, tmp_path):
    onnxprep(
        "plan",
        model,
        "-o",
        tmp_path / "plan.json",
        "--dim",
        "width=kept+2*fresh",
        "--max-dim",
        "width=9,kept=5",
    )
    assert json.loads((tmp_path / "plan.json").read_text())["max_dims"] == {"width": 9, "kept": 5, "fresh": 4}


def test_a_plan_holds_its_inputs_to_the_relation(model, tmp_path):
    plan = tmp_path / "plan.json"
    onnxprep("plan", model, "-o", plan, *BOUNDS, "--dim", "width=kept+fresh")
    onnxprep("run", model, *feeds(tmp_path, 7), "--plan", plan)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [[14]]
    assert "kept+fresh is 7" in onnxprep("run", model, *feeds(tmp_path, 1), "--plan", plan, status=1).stderr


def test_seeded_inputs_keep_a_relation_that_is_given_or_recorded(model, tmp_path):
    out = tmp_path / "out.onnx"
    assert "mask float[1, 32]" in onnxprep("verify", model, model, "--dim", "width=kept+fresh").stdout
    onnxprep("rewrite", model, out, "--dim", "width=kept+fresh")
    assert "mask float[1, 32]" in onnxprep("verify", model, out).stdout
