"""Every filetest gives the same answers on ONNX Runtime before and after its rewrite."""

import re
import shlex

import numpy as np
import pytest
from support import ROOT, assert_same, loads_optimized, onnxprep, run

import onnx

HEADER = '<ir_version: 10, opset_import: ["": 18]>\n'


def cases():
    for file in sorted((ROOT / "tests/filetests").glob("*/*.onnxtxt")):
        for case in re.split(r"^## ", file.read_text(), flags=re.MULTILINE)[1:]:
            name, text = case.split("\n", 1)
            if not directive(text, "no-run"):
                yield pytest.param(file.parent.name, text, id=f"{file.parent.name}/{file.stem}/{name}")


def directive(text, key):
    return " ".join(re.findall(rf"^# {key}: *(.*)$", text, flags=re.MULTILINE))


def settings(text):
    """The `NAME=VALUE` pairs of the dims and input directives. A value may be a list."""
    pairs = re.findall(
        r"([^\s=,]+)=(.*?)(?=,?\s+[^\s=,]+=|$)", f"{directive(text, 'dims')} {directive(text, 'input')}"
    )
    return {name: [float(number) for number in re.findall(r"[-+.\de]+", value)] for name, value in pairs}


def make_feeds(graph, given, trial):
    random = np.random.default_rng(trial)
    defaults = {tensor.name for tensor in graph.initializer}
    feeds = {}
    for value in graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else int(given.get(dim.dim_param, [3])[0])
            for dim in tensor.shape.dim
        ]
        if value.name in given:
            feeds[value.name] = np.resize(given[value.name], shape).astype(dtype)
        elif dtype.kind == "b" and np.prod(shape) == 1:
            feeds[value.name] = np.full(shape, trial == 0)
        elif value.name not in defaults:
            drawn = random.uniform(-2, 2, shape) if dtype.kind == "f" else random.integers(0, 2, shape)
            feeds[value.name] = np.asarray(drawn).astype(dtype)
    return feeds


@pytest.mark.parametrize(("folder", "text"), list(cases()))
def test_same_answers(folder, text, tmp_path):
    source, before, after = (tmp_path / name for name in ("in.onnxtxt", "before.onnx", "after.onnx"))
    has_header = re.search(r"^<\s*ir_version", text, flags=re.MULTILINE)
    source.write_text(text if has_header else HEADER + text)
    options = shlex.split(directive(text, "options"))
    onnxprep("rewrite", source, before, "--passes", "none")
    if folder == "guards":
        options.append("--standard")
    elif "--passes" not in options:
        options += ["--passes", folder]
    onnxprep("rewrite", source, after, *options, cwd=ROOT)
    onnx.checker.check_model(after, full_check=True)
    assert loads_optimized(after) or not loads_optimized(before)
    taken = {value.name for value in onnx.load(after).graph.input}
    for trial in range(2):
        feeds = make_feeds(onnx.load(before).graph, settings(text), trial)
        actual = run(after, {name: feeds[name] for name in feeds if name in taken})
        assert_same(run(before, feeds), actual, 1e-2 if "--precision" in options else 1e-4)
