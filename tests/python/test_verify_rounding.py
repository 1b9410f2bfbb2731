"""`verify` names the value that overflows 16 bits, and gives its figures as data."""

import json

import numpy as np
import pytest
from support import onnxprep

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>\n'
# The cube overflows too, but the Tanh absorbs that.
STEPS = """h = Cast<to = TYPE>(x) two = Mul(h, h) cube = Mul(two, h) flat = Tanh(cube)
    scaled = Mul(h, flat) twice = Add(scaled, scaled) square = Mul(twice, twice) root = Sqrt(square)
    inverse = Reciprocal(root) OUT = Cast<to = 1>(inverse)"""
PLACES = {
    "main": "g (float[4] x) => (float[4] y) { " + STEPS.replace("OUT", "y") + " }",
    "branch": """g (float[4] x) => (float[4] y) <bool yes = {1}> {
        y = If(yes) <else_branch = e () => (float[4] n) { n = Neg(x) },
            then_branch = t () => (float[4] r) { """
    + STEPS.replace("cube = Mul(two, h)", "cube = Identity(two)").replace("OUT", "r")
    + " }> }",
    "function": """g (float[4] x) => (float[4] y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 18]> f (x) => (r) { """
    + STEPS.replace("OUT", "r")
    + " }",
}


def pair(folder, text, size):
    for name, code in (("wide", "1"), ("narrow", "10")):
        (folder / f"{name}.onnxtxt").write_text(HEADER + text.replace("TYPE", code))
    np.savez(folder / "in.npz", x=np.full(4, size, np.float32))
    return folder / "wide.onnxtxt", folder / "narrow.onnxtxt", "--inputs", folder / "in.npz", "--rtol", 0.01


@pytest.mark.parametrize("place", PLACES)
def test_the_first_overflow_that_matters_is_named(place, tmp_path):
    message = onnxprep("verify", *pair(tmp_path, PLACES[place], 200), status=1).stderr
    assert "The first value to overflow float16 is" in message
    assert 'square", a result of Mul' in message
    assert place == "branch" or "in the original it reaches 1.600e5" in message


def test_the_figures_come_as_json(tmp_path):
    figures = json.loads(onnxprep("verify", *pair(tmp_path, PLACES["main"], 50), "--json").stdout)
    difference = abs(float(np.float16(0.01)) - float(np.float32(0.01)))
    assert (figures["compared"], figures["largest_difference"]) == (1, pytest.approx(difference))
    expected = {"name": "y", "largest_difference": difference, "error": difference / 0.01}
    assert figures["outputs"] == [pytest.approx(expected)]
