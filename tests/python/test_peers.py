"""`simplify` and `slim`, beside the functions that they stand in for."""

import inspect

import numpy as np
import onnxprep
import onnxsim
import onnxslim
import pytest
from onnxprep._peers import names
from onnxslim.argparser import OnnxSlimKwargs
from onnxslim.core.optimization import OptimizationSettings
from onnxslim.core.pattern.registry import DEFAULT_FUSION_PATTERNS
from support import assert_same, parse, run

import onnx

GRAPH = """g (float[N,1,H,4] x, float[1] bias) => (float[N,1,H,4] y, float[N,1,H,4] side)
<float[1,1,1,1] w = {2}, float[1] bias = {0.5}, float[1] one = {1}, int64[2] many = {4, 4}> {
    same = Identity(x)
    c = Conv(same, w)
    n = BatchNormalization(c, one, bias, bias, one)
    fill = ConstantOfShape<value = float[1] {3}>(many)
    y = MatMul(n, fill)
    side = Neg(x) }"""
FEEDS = {"x": np.linspace(-4, 4, 16, dtype=np.float32).reshape(2, 1, 2, 4)}


def ports(model):
    def port(value):
        tensor = value.type.tensor_type
        return value.name, tensor.elem_type, [dim.dim_value or dim.dim_param for dim in tensor.shape.dim]

    return [port(value) for value in model.graph.input], [value.name for value in model.graph.output]


def kinds(model):
    return {node.op_type for node in model.graph.node}


def test_simplify_has_the_peers_order_and_defaults():
    theirs, ours = (inspect.signature(call).parameters for call in (onnxsim.simplify, onnxprep.simplify))

    def positional(parameters):
        return [name for name, it in parameters.items() if it.kind == it.POSITIONAL_OR_KEYWORD]

    assert positional(ours) == positional(theirs)
    defaults = {name: it.default for name, it in theirs.items() if name != "model"}
    assert all(ours[name].default == default for name, default in defaults.items() if name in ours)
    assert onnxprep.simplify(parse(GRAPH), **defaults) == onnxprep.simplify(parse(GRAPH))


def test_slim_takes_all_of_the_peers_keywords():
    unset = dict.fromkeys(OnnxSlimKwargs.__annotations__)
    assert onnxprep.slim(parse(GRAPH), **unset) == onnxprep.slim(parse(GRAPH))


def test_every_rewrite_of_the_peers_can_be_skipped():
    model = parse(GRAPH)
    assert set(onnxsim.onnx_simplifier.C._list_optimizers()) <= set(names.ONNXSIM)
    assert {*DEFAULT_FUSION_PATTERNS, *OptimizationSettings.keys()} <= set(names.ONNXSLIM)
    for result in (
        onnxprep.simplify(model, skipped_optimizers=list(names.ONNXSIM))[0],
        onnxprep.slim(model, skip_fusion_patterns=list(names.ONNXSLIM)),
    ):
        assert {"Identity", "BatchNormalization"} <= kinds(result)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"overwrite_input_shapes": {"x": [2, 1, 2, 4]}, "check_n": 2},
        {"overwrite_input_shapes": {"x": [0, 0, 2, 0]}},
        {"test_input_shapes": {"x": [2, 1, 2, 4]}, "check_n": 1},
        {"input_data": FEEDS, "test_input_shapes": {"x": [2, 1, 2, 4]}, "check_n": 1},
        {"skip_fuse_bn": True},
        {"skipped_optimizers": ["fuse_bn_into_conv"]},
        {"unused_output": ["side"]},
        {"mutable_initializer": True},
        {"tensor_size_threshold": "8B"},
        {"target_opset_version": 19},
    ],
    ids=str,
)
def test_simplify_gives_what_the_peer_gives(keywords):
    (ours, ok), (theirs, _) = (
        call(parse(GRAPH), **keywords) for call in (onnxprep.simplify, onnxsim.simplify)
    )
    assert ok
    assert (ports(ours), kinds(ours)) == (ports(theirs), kinds(theirs))
    assert ours.opset_import[:] == theirs.opset_import[:]
    assert_same(run(theirs, FEEDS), run(ours, FEEDS))


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"input_shapes": ["x:2,1,2,4"], "model_check": True},
        {"outputs": ["n:fp32"], "model_check": True, "model_check_inputs": ["x:2,1,2,4"]},
        {"skip_fusion_patterns": ["FusionConvBN"]},
        {"size_threshold": 8},
    ],
    ids=str,
)
def test_slim_gives_what_the_peer_gives(keywords):
    ours, theirs = (call(parse(GRAPH), **keywords) for call in (onnxprep.slim, onnxslim.slim))
    assert (ports(ours), kinds(ours)) == (ports(theirs), kinds(theirs))
    assert_same(run(theirs, FEEDS), run(ours, FEEDS))


def test_paths_in_and_out(tmp_path):
    source, simple, slender = (str(tmp_path / name) for name in ("in.onnx", "simple.onnx", "slim.onnx"))
    onnx.save(parse(GRAPH), source)
    model, ok = onnxprep.simplify(source, output_path=simple)
    assert onnxprep.slim(source, slender) is None
    assert ok and model == onnx.load(simple) == onnx.load(slender) == onnxprep.slim(source)


def test_shapes_beside_dynamic_input_shape_are_only_for_the_check():
    model, ok = onnxprep.simplify(parse(GRAPH), 1, dynamic_input_shape=True, input_shapes={"x": [2, 1, 2, 4]})
    assert ok and ports(model)[0] == [("x", onnx.TensorProto.FLOAT, ["N", 1, "H", 4])]


def test_half_precision_reaches_the_inputs_and_outputs():
    half = onnxprep.slim(parse(GRAPH), dtype="fp16", model_check=True)
    expected = {name: array.astype(np.float16) for name, array in run(parse(GRAPH), FEEDS).items()}
    assert_same(expected, run(half, {"x": FEEDS["x"].astype(np.float16)}), 1e-2)
    with pytest.raises(onnxprep.Error, match="cannot honour dtype='fp32'"):
        onnxprep.slim(half, dtype="fp32")


def test_ok_is_false_only_where_a_check_fails():
    with pytest.warns(UserWarning, match='"y"'):
        _, ok = onnxprep.simplify(parse(GRAPH), 1, input_data=FEEDS, check_rtol=0, check_atol=0)
    assert not ok
    with pytest.raises(onnxprep.Error, match="nowhere"):
        onnxprep.simplify(parse(GRAPH), 1, test_input_shapes={"nowhere": [1]})


@pytest.mark.parametrize(
    ("call", "keywords", "message"),
    [
        (onnxprep.simplify, {"custom_lib": "ops.so"}, "cannot honour onnxsim's custom_lib"),
        (onnxprep.simplify, {"initializers_as_constants": False}, "cannot honour"),
        (onnxprep.simplify, {"chek_n": 1}, "no keyword 'chek_n'"),
        (onnxprep.simplify, {"skipped_optimizers": ["fuse_bn_in_conv"]}, "are fuse_bn_into_conv"),
        (onnxprep.simplify, {"unused_output": ["z"]}, "'y', 'side'"),
        (onnxprep.slim, {"dump_to_disk": True}, "cannot honour onnxslim's dump_to_disk"),
        (onnxprep.slim, {"dtype": "int8"}, "not 'int8'"),
    ],
)
def test_what_cannot_be_honoured_is_named(call, keywords, message):
    with pytest.raises(onnxprep.Error, match=message):
        call(parse(GRAPH), **keywords)
