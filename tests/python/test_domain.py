"""The functions that define the `onnxprep` operators pass the checker and run, for every signature."""

import re

import numpy as np
import onnxruntime as ort
import pytest
from support import assert_same, parse, rewrite, run

import onnx

X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(4, 6)

# The opset, the outputs, the weights and the nodes. `@` stands for the domain.
CASES = {
    "omitted inputs": (
        18,
        "float[4,6] a, float[4,6] b, float[4,6] c, float[4,6] d",
        "float low = {-1}, float high = {1}",
        """a = @ClipInplace<overwrites=0>(x, "", high)  b = @ClipInplace<overwrites=0>(x, low)
           c = @ClipInplace<overwrites=0>(x, low, high)  d = @ClipInplace<overwrites=0>(x, "", "")""",
    ),
    "absent attributes": (
        18,
        "float[4,6] a, float[4,6] b, float[4,6] c, float[4,6] d, float[4,6] e, float[4,6] f",
        "",
        """a = @SeluInplace<overwrites=0>(x)  b = @SeluInplace<overwrites=0, alpha=2.0>(x)
           c = @SeluInplace<overwrites=0, gamma=3.0, __note=1>(x)  d = @SoftmaxInplace<overwrites=0>(x)
           e = @SoftmaxInplace<overwrites=0, axis=0>(x)  f = @LeakyReluInplace<overwrites=0>(x)""",
    ),
    "absent attributes of operators that are functions": (
        20,
        "float[4,6] a, float[4,6] b, float[4,6] c, float[4,6] d",
        "",
        """a = @GeluInplace<overwrites=0>(x)  b = @GeluInplace<overwrites=0, approximate="tanh">(x)
           c = @CeluInplace<overwrites=0>(x)  d = @CeluInplace<overwrites=0, alpha=2.0>(x)""",
    ),
    "variadic inputs": (
        18,
        "float[4,6] a, float[4,6] b, float[4,12] c, float[8,6] d",
        "",
        """a = @SumInplace<overwrites=0>(x, x)  b = @SumInplace<overwrites=2>(x, x, a)
           c = @ConcatView_2<axis=1>(a, b)  d = @ConcatView_2<axis=0>(a, b)""",
    ),
    "several element types": (
        18,
        "int32[4,6] b, float[4,6] c, int64[4,6] e",
        "",
        """a = @CastInplace<overwrites=0, to=6>(x)  b = @AddInplace<overwrites=0>(a, a)
           c = @AddInplace<overwrites=0>(x, x)  d = Cast<to=7>(x)  e = @AddInplace<overwrites=0>(d, d)""",
    ),
    "several outputs": (
        18,
        "float[4,6] a, float[4,6] b, float[4,1] inverse, float[4,6] c, float[4,1] mean",
        "float[6] scale = {1,2,3,4,5,6}",
        """a = @LayerNormalizationInplace<overwrites=0>(x, scale)
           b, "", inverse = @LayerNormalizationInplace<overwrites=0>(x, scale, scale)
           c, mean, "" = @LayerNormalizationInplace<overwrites=0, epsilon=0.5>(x, scale)""",
    ),
    "splits by count and by sizes": (
        18,
        "float[2,6] a, float[2,6] b, float[4,1] c, float[4,5] d",
        "int64[2] sizes = {1,5}",
        "a, b = @SplitView_2<num_outputs=2>(x)  c, d = @SplitView_2<axis=1>(x, sizes)",
    ),
    "splits in opset 13": (
        13,
        "float[2,6] a, float[2,6] b, float[4,1] c, float[4,5] d",
        "int64[2] sizes = {1,5}",
        "c, d = @SplitView_2<axis=1>(x, sizes)  a, b = @SplitView_2(x)",
    ),
    "views with optional inputs": (
        18,
        "float[2,6] a, float[2,6] b, float[24] c, float[1,24] d, float[24] e, float[24] f",
        "int64[1] one = {1}, int64[1] three = {3}, int64[1] all = {-1}, int64[1] zero = {0}",
        """a = @SliceView(x, one, three)  b = @SliceView(x, one, three, "", one)  c = @ReshapeView(x, all)
           d = @UnsqueezeView(c, zero)  e = @SqueezeView(d)  f = @SqueezeView(d, zero)""",
    ),
    "an old opset": (
        7,
        "float[4,6] a, float[4,6] b, float[1,6] c, float[3,6] d, float[2,6] e, float[2,6] f, float[2,6] g",
        "",
        """a = @ClipInplace<overwrites=0, max=1.0>(x)  b = @ClipInplace<overwrites=0, min=1.0>(x)
           c, d = @SplitView_2<split=[1,3]>(x)  e, f = @SplitView_2(x)
           g = @SliceView<starts=[1], ends=[3]>(x)""",
    ),
    "a subgraph": (
        18,
        "float[4,6] y",
        "bool c = {1}",
        """y = If(c) <then_branch = a () => (float[4,6] t) { t = @ReluInplace<overwrites=0>(x) },
                      else_branch = b () => (float[4,6] e) { e = @IdentityView(x) }>""",
    ),
}


def standard(nodes):
    nodes = re.sub(r"@(\w+?)(Inplace|View)(_\d+)?", r"\1", nodes)
    return re.sub(r"overwrites=\d(, )?", "", nodes).replace("<>", "")


def assert_runs(expected, path):
    assert_same(expected, run(path, {"x": X}))
    optimised = ort.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    assert_same(expected, dict(zip(expected, optimised.run(list(expected), {"x": X}), strict=True)))


@pytest.mark.parametrize("case", CASES)
def test_operators_compute_what_the_standard_ones_do(case, tmp_path):
    opset, outputs, weights, nodes = CASES[case]
    head = f"g (float[4,6] x) => ({outputs}) <{weights}>"
    path = rewrite(
        parse(f"{head} {{ {nodes.replace('@', 'onnxprep.')} }}", opset), tmp_path, "--passes", "none"
    )
    assert onnx.load(path).functions
    assert_runs(run(parse(f"{head} {{ {standard(nodes)} }}", opset), {"x": X}), path)


def test_a_copy_of_several_types(tmp_path):
    text = """g (float[4,6] x) => (float[4,6] a, int64[2] b) { s = Shape(x)
        a, b = onnxprep.DeviceCopy_2<source_devices=[0,0], destination_devices=[1,2]>(x, s) }"""
    assert_runs({"a": X, "b": np.int64([4, 6])}, rewrite(parse(text), tmp_path, "--passes", "none"))


def test_a_function_of_the_user_imports_the_domain(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18, "f": 1]>
        g (float[4,6] x) => (float[4,6] y) { y = f.Twice(x) }
        <domain: "f", opset_import: ["": 18]>
        Twice (a) => (c) { b = Neg(a)  c = onnxprep.AddInplace<overwrites=0>(b, b) }""")
    path = rewrite(model, tmp_path, "--passes", "none")
    assert onnx.load(path).ir_version == 10
    assert_runs({"y": -2 * X}, path)
