"""Assignments to slices of zeros, and gradients of slices, as PyTorch exports them."""

import pytest
from support import assert_same, operators, rewrite, run

import onnx

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


def summed_assignments(x):
    left, right = torch.zeros(2, 6, 5), torch.zeros(2, 6, 5)
    left[:, :2] = x[:, :2].exp()
    right[:, 2:] = x[:, :4].sin()
    return left + right


def temporal_shift(x):
    out = torch.zeros_like(x)
    out[:-1, :2] = x[1:, :2]
    out[1:, 2:4] = x[:-1, 2:4]
    out[:, 4:] = x[:, 4:]
    return out


def columns(x):
    out = torch.zeros(2, 3, 5)
    for column in range(3):
        out[:, column] = x[:, column] * (column + 2)
    return out


def bordered(x):
    out = x.new_zeros(x.shape[0], 8, 5)
    out[:, 1:7] = x
    return out


def gradients(x):
    shape, aten = [x.shape[0], 7, 5], torch.ops.aten
    return aten.slice_backward(x, shape, 1, 0, 6, 1) + aten.slice_backward(x[:, :1], shape, 1, 6, 7, 1)


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def rewritten_operators(function, folder, batch=2, **options):
    if options["dynamo"]:
        pytest.importorskip("onnxscript")
    path = folder / "exported.onnx"
    torch.onnx.export(Wrapped(function).eval(), (torch.ones(2, 6, 5),), path, input_names=["x"], **options)
    result = rewrite(onnx.load(path), folder, "--standard")
    feeds = {"x": torch.randn(batch, 6, 5, generator=torch.Generator().manual_seed(0)).numpy()}
    assert_same(run(path, feeds), run(result, feeds), tolerance=0)
    return operators(result)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(("function", "pads"), [(summed_assignments, 0), (temporal_shift, 2), (columns, 0)])
def test_assignments_become_one_concat(function, pads, dynamo, tmp_path):
    left = rewritten_operators(function, tmp_path, dynamo=dynamo)
    assert not {"ScatterND", "ScatterElements", "Transpose", "Add"} & set(left)
    assert (left.count("Concat"), left.count("Pad")) == (1, pads)


def test_indices_that_depend_on_the_batch(tmp_path):
    left = rewritten_operators(bordered, tmp_path, batch=3, dynamo=False, dynamic_axes={"x": {0: "N"}})
    assert left == ["Pad"]


def test_gradients_of_slices_become_one_concat_for_any_batch(tmp_path):
    left = rewritten_operators(gradients, tmp_path, batch=3, dynamo=True, dynamic_shapes=({0: "N"},))
    assert left == ["Slice", "Concat"]
