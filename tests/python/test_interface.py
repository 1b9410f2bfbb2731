"""The options that convert and rename inputs and outputs give what the caller would compute by hand."""

import json

import numpy as np
import pytest
from support import assert_same, onnxprep, operators, parse, rewrite, run

import onnx

MEAN, DEVIATION = np.array([120, 110, 100]), np.array([50, 60, 70])


def image_model():
    model = parse("g (float[1,3,6,8] x) => (float[1,2,6,8] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }")
    weights = np.random.default_rng(0).normal(size=(2, 3, 3, 3)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def test_a_model_takes_bytes_as_a_camera_gives_them(tmp_path):
    options = ["--input-type", "x=uint8", "--input-layout", "x=NHWC", "--reverse-channels", "x"]
    options += ["--normalize", "x=120,", "110,", "100/50,60,70", "--output-layout", "y=nhwc"]
    options += ["--rename", "x=frame", "y=x", "--standard", "--check", "--report", tmp_path / "report.json"]
    out = rewrite(image_model(), tmp_path, *options)
    frame = np.random.default_rng(1).integers(0, 256, (1, 6, 8, 3), np.uint8)
    image = np.float32((frame[..., ::-1] - MEAN) / DEVIATION).transpose(0, 3, 1, 2)
    expected = run(image_model(), {"x": image})["y"].transpose(0, 2, 3, 1)
    assert_same({"x": expected}, run(out, {"frame": frame}))
    assert sorted(operators(out)) == ["Cast", "Conv", "Sub", "Transpose", "Transpose"]
    assert json.loads((tmp_path / "report.json").read_text())["notes"][:3] == [
        (
            'The input "x" was float[1,3,6,8], and is now uint8[1,6,8,3]; the model reverses its channels '
            "and normalizes it."
        ),
        'The output "y" was float[1,2,6,8], and is now float[1,6,8,2].',
        'Renamed "x" to "frame", "y" to "x".',
    ]


@pytest.mark.parametrize("shape", ["x:1,3,5,11", "x:1,3,height,width"])
def test_a_convolution_takes_other_sizes(shape, tmp_path):
    out = rewrite(image_model(), tmp_path, "--input-shape", shape, "--check")
    free = image_model()
    for value in (*free.graph.input, *free.graph.output):
        value.type.tensor_type.ClearField("shape")
    feeds = {"x": np.random.default_rng(1).normal(size=(1, 3, 5, 11)).astype(np.float32)}
    assert_same(run(free, feeds), run(out, feeds))


def test_only_a_rewrite_changes_a_fixed_size(tmp_path):
    onnx.save(image_model(), tmp_path / "in.onnx")
    ran = onnxprep("inspect", tmp_path / "in.onnx", "--input-shape", "1,3,6,9", status=1)
    assert "only `rewrite` can change a fixed size; write 8 there" in ran.stderr


def test_a_dimension_is_renamed_in_what_the_model_assumes(tmp_path):
    model = parse("g (float[past] a, float[new] b, float[total] c) => (float[total] y) { y = Neg(c) }")
    options = ["--dim", "total=past+new", "--max-dim", "past=8", "--rename", "past=total,total=all"]
    assumed = {
        entry.key: entry.value for entry in onnx.load(rewrite(model, tmp_path, *options)).metadata_props
    }
    assert json.loads(assumed.pop("onnxprep.max_dims")) == {"total": 8}
    assert [json.loads(text) for text in assumed.values()] == [{"all": "total+new"}]
