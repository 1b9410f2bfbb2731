"""Running the command, running a model on ONNX Runtime, and comparing results."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

import onnx

ROOT = Path(__file__).parents[2]
COMMAND = os.environ.get("ONNXPREP", str(ROOT / "target/debug/onnxprep"))
RUNTIME_ERRORS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


def onnxprep(*arguments, status=0, cwd=None):
    """Runs the command, which must end with `status`."""
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == status, done.stderr
    return done


def parse(text, opset=18):
    """A model from a graph in ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def rewrite(model, folder, *options):
    """Saves the model as in.onnx, and gives the path of its rewrite, which passes the full checker."""
    onnx.save(model, folder / "in.onnx")
    onnxprep("rewrite", folder / "in.onnx", folder / "out.onnx", *options)
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    return folder / "out.onnx"


def session(model, optimized_path=None):
    """It optimizes only if it has a path for the result.

    It reuses no buffers: ONNX Runtime picks them by the names of sizes, even by a name like `?`.
    """
    options = ort.SessionOptions()
    options.enable_mem_reuse, options.intra_op_num_threads = False, 1
    if optimized_path:
        options.optimized_model_filepath = str(optimized_path)
    else:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def run(model, feeds):
    """The outputs by name, from ONNX Runtime with its optimizations off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def loads_optimized(path):
    """Whether ONNX Runtime takes the file with its default options, with which it infers and folds more."""
    try:
        ort.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception:  # noqa: BLE001 (its errors share no other base)
        return False
    return True


def assert_same(expected, actual, tolerance=1e-4):
    """Floats may differ by `tolerance` times the output's largest finite magnitude. All else is exact."""
    for name, want in expected.items():
        got = actual[name]
        if isinstance(want, list):
            assert len(got) == len(want), name
            assert_same(dict(enumerate(want)), dict(enumerate(got)), tolerance)
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=str(name))
        else:
            np.testing.assert_array_equal(got, want, err_msg=str(name))


def operators(path):
    """The operators of the main graph, in order."""
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
