"""Shape rules and fold kernels agree with ONNX Runtime on generated nodes.

OPERATOR_CASES sets how many nodes each generator makes.
"""

import json
import os
import subprocess
import sys
import zlib
from functools import cache

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from operator_cases import GENERATORS, Draw
from support import ROOT, onnxprep, run

import onnx
from onnx import helper, numpy_helper

CASES_EACH = int(os.environ.get("OPERATOR_CASES", "60"))
REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)
each_generator = pytest.mark.parametrize("generator", GENERATORS, ids=lambda generator: generator.__name__)


def model_of(cases, inputs, opset=22):
    """All cases in one model, whose data are "weights", "fixed" inputs or "named" ones.

    A result passes through an Identity, since only inner values get their inferred types in full.
    """
    graph = helper.make_graph([], "cases", [], [])
    for number, case in enumerate(cases):
        names = ["" if value is None else f"x{number}_{slot}" for slot, value in enumerate(case.inputs)]
        for slot, (name, value) in enumerate(zip(names, case.inputs, strict=True)):
            if name and slot < case.data and inputs != "weights":
                dims = [f"n{size}" if inputs == "named" else size for size in value.shape]
                element = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, dims))
            elif name:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        results = [f"y{number}_{slot}" for slot in range(case.outputs)]
        graph.node.append(helper.make_node(case.op, names, results, domain=case.domain, **case.attributes))
        for result in results:
            graph.node.append(helper.make_node("Identity", [result], [f"{result}_out"]))
            graph.output.add(name=f"{result}_out")
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


@cache
def answered(generator):
    """The cases that ONNX Runtime accepts, and for each result its name, its case and its value."""
    draw, cases, results = Draw(zlib.crc32(generator.__name__.encode())), [], []
    for case in (generator(draw) for _ in range(CASES_EACH)):
        model = model_of([case], "named")
        feeds = {info.name: case.inputs[int(info.name[3:])] for info in model.graph.input}
        try:
            values = run(model, feeds).values()
        except REFUSALS:
            continue
        results += [(f"y{len(cases)}_{slot}", case, value) for slot, value in enumerate(values)]
        cases.append(case)
    assert len(cases) > CASES_EACH / 2
    return cases, results


def rewritten(cases, inputs, folder, only):
    onnx.save(model_of(cases, inputs), folder / "in.onnx")
    onnxprep("rewrite", folder / "in.onnx", folder / "out.onnx", "--passes", only)
    return onnx.load(folder / "out.onnx").graph


def described(case):
    shown = [x if x is None or x.size < 9 else f"{x.dtype}{x.shape}" for x in case.inputs]
    return f"{case.op} {case.attributes} {shown}"


@each_generator
@pytest.mark.parametrize("inputs", ["fixed", "named"])
def test_stated_shapes_are_true(generator, inputs, tmp_path):
    cases, results = answered(generator)
    stated = {
        info.name: info.type.tensor_type for info in rewritten(cases, inputs, tmp_path, "shapes").value_info
    }
    complete = 0
    for name, case, value in results:
        if name not in stated:  # ONNX's inference disputes its size
            continue
        assert stated[name].elem_type == helper.np_dtype_to_tensor_dtype(value.dtype), described(case)
        if stated[name].HasField("shape"):
            dims = [
                dim.dim_param[1:] or dim.dim_value if dim.ListFields() else None
                for dim in stated[name].shape.dim
            ]
            sizes = [size if dim is None else int(dim) for dim, size in zip(dims, value.shape, strict=True)]
            assert tuple(sizes) == value.shape, described(case)
            complete += None not in dims
    assert inputs == "named" or complete > 0.6 * len(results)


@each_generator
def test_symbolic_sizes_bound_the_results(generator, tmp_path):
    cases, results = answered(generator)
    model = model_of(cases, "named")
    onnx.save(model, tmp_path / "in.onnx")
    names = {dim.dim_param for info in model.graph.input for dim in info.type.tensor_type.shape.dim}
    bounds = [f"--max-dim={name}={name[1:]}" for name in sorted(names)]
    onnxprep("plan", tmp_path / "in.onnx", "-o", tmp_path / "plan.json", *bounds)
    places = json.loads((tmp_path / "plan.json").read_text())["values"]
    for name, case, value in results:
        assert name not in places or places[name]["bytes"] >= value.nbytes, described(case)
    exact = [name for name, _, value in results if places.get(name, {}).get("bytes") == value.nbytes]
    assert len(exact) > 0.5 * len(results)


@each_generator
def test_folded_values_are_right(generator, tmp_path):
    cases, results = answered(generator)
    graph = rewritten(cases, "weights", tmp_path, "fold")
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    lines = (ROOT / "docs/operators.md").read_text().splitlines()
    has_kernel = next(line for line in lines if line.startswith("| Folded"))
    foldable = [result for result in results if f"`{result[1].op}`" in has_kernel]
    folded = [
        (weights[f"{name}_out"], case, value) for name, case, value in foldable if f"{name}_out" in weights
    ]
    for ours, case, theirs in folded:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), described(case)
        tolerance = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-7}.get(ours.dtype.name, 0)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=described(case))
    assert len(folded) >= 0.8 * len(foldable)


def test_the_table_of_schemas_is_that_of_the_installed_onnx():
    script = [sys.executable, str(ROOT / "scripts/schemas.py")]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert printed == (ROOT / "src/ops/schemas.txt").read_text()
