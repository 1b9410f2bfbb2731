"""The Python package."""

import json
import subprocess
import sys

import numpy as np
import onnxprep
import pytest
import support
from support import ROOT, assert_same, parse

import onnx

GRAPH = """g (float[N,4] x) => (float[N,4] y) {
    same = Identity(x)  [first] h = Neg(same)  [second] y = Relu(h) }"""
FEEDS = {"x": np.arange(-4, 4, dtype=np.float32).reshape(2, 4)}


@pytest.fixture
def source(tmp_path):
    onnx.save(parse(GRAPH), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_a_proto_comes_back_as_a_proto_and_is_not_changed():
    model = parse(GRAPH)
    result = onnxprep.rewrite(model, standard=True, input_shapes={"x": [2, 4]})
    assert [node.op_type for node in result.graph.node] == ["Neg", "Relu"]
    assert result.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 2
    assert model == parse(GRAPH)


def test_bytes_a_path_and_the_command_give_the_same_bytes(source, tmp_path):
    support.onnxprep(source, tmp_path / "command.onnx", "--dim", "N=2", "--keep", "h")
    summary = onnxprep.rewrite(source, tmp_path / "out.onnx", dims={"N": 2}, keep="h")
    assert (summary["before"]["nodes"], summary["after"]["nodes"]) == (3, 2)
    expected = (tmp_path / "command.onnx").read_bytes()
    assert (tmp_path / "out.onnx").read_bytes() == expected
    assert onnxprep.rewrite(source.read_bytes(), dims={"N": 2}, keep=["h"]) == expected
    assert onnxprep.rewrite(str(source), dims={"N": np.int64(2)}, keep=["h"]) == expected


def test_an_opset_and_avoided_operators(source):
    result = onnxprep.rewrite(parse(GRAPH), standard=True, opset=11, avoid=["Neg", "Relu"])
    assert (result.opset_import[0].version, result.ir_version) == (11, 6)
    assert [node.op_type for node in result.graph.node] == ["Mul", "Max"]
    assert onnxprep.inspect(source)["lowest_opset"]["opset"] == 7


def test_the_interface_is_edited_as_by_the_command(tmp_path):
    source = ROOT / "models/classifier.onnxtxt"
    options = "--batch 2 --input-shape image:1,3,height,8 --rename image=frame --input-type image=uint8"
    options += " --output-type scores=float16 --input-layout image=nhwc --reverse-channels image"
    support.onnxprep(source, tmp_path / "out.onnx", *options.split(), "--normalize", "image=1,2,3/4")
    result = onnxprep.rewrite(
        source,
        batch=2,
        input_shapes={"image": [1, 3, "height", 8]},
        rename={"image": "frame"},
        input_types={"image": np.uint8},
        output_types={"scores": np.dtype("float16")},
        input_layouts={"image": "nhwc"},
        reverse_channels="image",
        normalize={"image": (np.array([1, 2, 3]), 4)},
    )
    assert result == (tmp_path / "out.onnx").read_bytes()


def test_narrow_weights(tmp_path):
    summary = onnxprep.rewrite(ROOT / "models/weights.onnx", tmp_path / "out.onnx", weights="int4")
    assert [(group["stored_as"], group["count"]) for group in summary["weights"]] == [("int4", 1)]
    with pytest.raises(onnxprep.Error, match="float16, int8 or int4"):
        onnxprep.rewrite(ROOT / "models/weights.onnx", weights="int3")


def test_a_budget_shrinks_the_plan():
    model = ROOT / "models/tile.onnx"
    plan = onnxprep.plan(onnxprep.rewrite(model, memory_budget="300KiB"))
    assert plan["arenas"][0]["bytes"] <= 300 * 1024 < onnxprep.plan(model)["arenas"][0]["bytes"]


def test_placement_split_and_reports(source, tmp_path):
    placed = onnxprep.rewrite(source, placement={"second": 1, "*": 0}, report=tmp_path / "report.json")
    assert len(json.loads((tmp_path / "report.json").read_text())["devices"]) == 2
    assert [stage["device"] for stage in onnxprep.split(placed, tmp_path / "stages")["stages"]] == [0, 1]
    assert onnxprep.inspect(source, dims={"N": 2}, html=tmp_path / "page.html")["peak"]["bytes"] == 64
    assert (tmp_path / "page.html").read_text().startswith("<!DOCTYPE html>")


def test_run_and_verify_find_the_runtime_by_themselves(source, monkeypatch):
    monkeypatch.delenv("ORT_DYLIB_PATH")
    monkeypatch.setenv("PATH", "")
    result = onnxprep.rewrite(source, check=True)
    assert_same(support.run(source, FEEDS), onnxprep.run(result, FEEDS))
    assert_same(
        support.run(source, FEEDS), onnxprep.run(result, FEEDS, plan=onnxprep.plan(result, dims={"N": 2}))
    )
    verified = onnxprep.verify(source, result, FEEDS)
    assert isinstance(verified, str) and "verified: 1 output agrees" in verified
    assert (verified.compared, [output["name"] for output in verified.outputs]) == (1, ["y"])
    with pytest.raises(onnxprep.Error, match="differ"):
        onnxprep.verify(source, parse(GRAPH.replace("Relu", "Abs")))
    command = [sys.executable, "-m", "onnxprep", "verify", source, source]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_an_error_has_the_commands_message(source, tmp_path):
    message = support.onnxprep(source, tmp_path / "out.onnx", "--dim", "M=1", status=1).stderr
    with pytest.raises(onnxprep.Error) as caught:
        onnxprep.rewrite(source, dims={"M": 1})
    assert message == f"error: {caught.value}\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input_shape": {}}, "try input_shapes"),
        ({"dims": {"N": -1}}, "dims"),
        ({"memory_budget": "lots"}, "64MiB"),
        ({"passes": "fuze"}, "fuse"),
        ({"report": "/nowhere/report.json"}, "nowhere"),
    ],
)
def test_every_failure_is_an_error_and_writes_nothing(options, cause, source, tmp_path):
    with pytest.raises(onnxprep.Error, match=cause):
        onnxprep.rewrite(source, tmp_path / "out.onnx", **options)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    "shapes",
    [{"x": "2,4"}, {"x": np.array([2, 4])}, {None: (2, 4)}, [2, 4], "x:2x4", ["x=[2, 4]"], [("x", [2, 4])]],
    ids=str,
)
def test_a_shape_is_taken_in_each_form(shapes, source):
    assert onnxprep.inspect(source, input_shapes=shapes)["inputs"][0]["type"] == "float[2,4]"


def test_open_sizes_and_lists_are_taken_as_the_command_takes_them(source):
    for size in (-1, None):
        assert onnxprep.rewrite(source, input_shapes={"x": [size, 4]}) == onnxprep.rewrite(source)
    typed = onnxprep.rewrite(source, skip="clean, inplace", keep="h, same")
    assert typed == onnxprep.rewrite(source, skip=["clean", "inplace"], keep=["h", "same"])


def test_no_report_is_written_over_another_file_of_the_call(source, tmp_path):
    out, placement = tmp_path / "out.onnx", tmp_path / "placement.json"
    placement.write_text('{"*": 0}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for call in (
        lambda: onnxprep.rewrite(source, out, report=source),
        lambda: onnxprep.rewrite(source, report=source),
        lambda: onnxprep.rewrite(source.read_bytes(), out, report=out),
        lambda: onnxprep.rewrite(source, out, placement=placement, report=placement),
        lambda: onnxprep.inspect(source, html=source),
    ):
        with pytest.raises(onnxprep.Error, match="choose another name"):
            call()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_onnx_is_not_needed(source):
    script = (
        "import sys, onnxprep; onnxprep.rewrite(sys.argv[1]); print({'onnx', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, source], text=True) == "set()\n"


def test_other_threads_run_while_a_call_works(source, tmp_path):
    """The call blocks on a pipe that only another Python thread fills, so it would hang with the GIL held."""
    script = """
import os, sys, threading, onnxprep
from pathlib import Path
model, pipe = sys.argv[1:]
os.mkfifo(pipe)
threading.Timer(0.2, Path(pipe).write_text, ["no archive"]).start()
try:
    onnxprep.verify(model, model, pipe)
except onnxprep.Error:
    print("returned")
os._exit(0)
"""
    command = [sys.executable, "-u", "-c", script, source, tmp_path / "pipe.npz"]
    assert subprocess.check_output(command, text=True, timeout=60) == "returned\n"
