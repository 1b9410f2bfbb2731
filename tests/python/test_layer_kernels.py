"""The kernels of layers give what ONNX Runtime gives, over their attributes and opsets.

OPERATOR_CASES sets how many nodes each generator makes for each opset.
"""

import zlib

import numpy as np
import pytest
from operator_cases import NUMBERS, Case, Draw, longs, window
from support import onnxprep, run
from test_operators import CASES_EACH, REFUSALS, described, model_of

import onnx
from onnx import numpy_helper

# Each generator, with the opsets at which its operators changed.
GENERATORS = []


def at(*opsets):
    return lambda generator: GENERATORS.extend((generator, opset) for opset in opsets)


def floats(d, shape):
    return d.random.normal(size=shape).astype(np.float32)


def image(d, channels, rank, least=1):
    return floats(d, [d.int(1, 2), channels, *d.ints(rank, least, 7)])


def some(d, **choices):
    """Each attribute is left at its default now and then."""
    return {name: d.pick(options) for name, options in choices.items() if d.int(0, 3)}


@at(7, 9, 10)
def old_resize(d, opset):
    mode = d.pick("nearest linear")
    choices = [1, 1.5, 2, 2.3, 3, 4] + [0.25, 0.5, 0.6] * (opset == 10)
    x, scales = image(d, 2, 2, 4), [1.0, 1.0, float(d.pick(choices)), float(d.pick(choices))]
    if opset == 7:
        return Case("Upsample", [x], {"mode": mode, "scales": scales})
    return Case("Upsample" if opset == 9 else "Resize", [x, np.float32(scales)], {"mode": mode})


@at(11, 13, 18, 19)
def resize(d, opset):
    mode = d.pick("nearest linear cubic")
    transformations = "half_pixel pytorch_half_pixel align_corners asymmetric tf_crop_and_resize"
    transformations += {11: " tf_half_pixel_for_nn", 19: " half_pixel_symmetric"}.get(opset, "")
    attributes = {"mode": mode} | some(d, coordinate_transformation_mode=transformations)
    attributes |= some(d, extrapolation_value=[3.0])
    if mode == "nearest":
        attributes |= some(d, nearest_mode="floor ceil round_prefer_floor round_prefer_ceil")
    elif opset >= 18 and d.int(0, 1):
        attributes |= {"antialias": 1} | some(d, exclude_outside=[0, 1])
    if mode == "cubic":
        attributes |= some(d, cubic_coeff_a=[-0.5], exclude_outside=[0, 1])
    rank, axes = d.pick([(4, [2, 3]), (4, [2, 3]), (4, [1, 2]), (2, [0, 1]), (3, [2]), (5, [2, 3, 4])])
    x = floats(d, d.ints(rank, 2, 7)) if mode != "nearest" else d.array(d.ints(rank, 1, 7), NUMBERS)
    listed = range(rank)
    if opset >= 18 and d.int(0, 1):
        listed = attributes["axes"] = [axis - rank * d.int(0, 1) for axis in axes[:: d.pick([1, -1])]]
        attributes |= some(d, keep_aspect_ratio_policy="stretch not_larger not_smaller")

    def each(changed, kept):
        return [changed() if axis % rank in axes else kept(axis) for axis in listed]

    starts = each(lambda: d.pick([0, 0.25, 0.4, -0.3]), lambda _: 0)
    region = np.float32(starts + each(lambda: d.pick([1, 0.75, 0.6, 1.2]), lambda _: 1))
    if d.int(0, 1) and attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        attributes.pop("keep_aspect_ratio_policy", None)
        scales = each(lambda: d.pick([0.5, 0.6, 1, 1.1, 1.5, 2, 2.3, 3]), lambda _: 1)
        return Case("Resize", [x, region, np.float32(scales)], attributes)
    sizes = longs(each(lambda: d.int(1, 12), lambda axis: x.shape[axis]))
    return Case("Resize", [x, region, np.float32([]) if opset == 11 else None, sizes], attributes)


@at(7, 11, 22)
def convolution(d, opset):
    rank, group = d.int(1, 3), d.int(1, 2)
    x, attributes = image(d, 4, rank, 3), window(d, rank) | {"group": group}
    kernel = attributes["kernel_shape"] if d.int(0, 1) else attributes.pop("kernel_shape")
    bias = d.pick([[], [floats(d, [6])]])
    if d.int(0, 1):
        return Case("Conv", [x, floats(d, [6, 4 // group, *kernel]), *bias], attributes)
    if d.int(0, 1):
        attributes["output_padding"] = [d.int(0, stride - 1) for stride in attributes["strides"]]
    if not d.int(0, 3):
        sizes = zip(x.shape[2:], attributes["strides"], strict=True)
        attributes["output_shape"] = [(size - 1) * stride + d.int(0, 2) for size, stride in sizes]
    return Case("ConvTranspose", [x, floats(d, [4, 6 // group, *kernel]), *bias], attributes)


@at(7, 10, 11, 18, 19, 22)
def pool(d, opset):
    rank, op = d.int(1, 3), d.pick("AveragePool AveragePool MaxPool MaxPool LpPool")
    x, attributes = image(d, 2, rank, 4), window(d, rank)
    own = {"AveragePool": some(d, count_include_pad=[0, 1, 1]), "LpPool": some(d, p=[1, 2, 3])}.get(op, {})
    if not d.int(0, 7):
        return Case(f"Global{op}", [x], own if op == "LpPool" else {})
    if opset < {"AveragePool": 19, "MaxPool": 10, "LpPool": 18}[op]:
        attributes.pop("dilations", None)
    if opset >= (18 if op == "LpPool" else 10):
        attributes["ceil_mode"] = d.int(0, 1)
    if op == "MaxPool" and opset > 7 and d.int(0, 1):
        return Case(op, [d.array(x.shape, ["float32", "int8"])], attributes, outputs=2)
    return Case(op, [x], attributes | own)


@at(7, 9, 15, 18, 21, 23)
def normalization(d, opset):
    x, epsilon = image(d, 4, d.pick([1, 2, 2]), 3), some(d, epsilon=[1e-3, 0.5])
    axis, groups, channels = d.axis(x.ndim), d.pick([1, 2, 4]), [floats(d, [4]) for _ in range(3)]
    row = [floats(d, d.pick([x.shape[axis:], d.narrower(x.shape[axis:])])) for _ in range(d.int(1, 2))]
    grouped = [floats(d, [groups if opset < 21 else 4]) for _ in range(2)]
    response = {"size": d.pick([1, 3, 5])} | some(d, alpha=[0.5], beta=[0.3], bias=[2.0])
    since = [
        (7, Case("BatchNormalization", [x, *channels, np.abs(floats(d, [4]))], epsilon)),
        (7, Case("InstanceNormalization", [x, *channels[:2]], epsilon)),
        (7, Case("LpNormalization", [d.array(x.shape)], some(d, axis=[axis], p=[1, 2]))),
        (7, Case("LRN", [image(d, 4, 2)], response)),
        (9, Case("MeanVarianceNormalization", [image(d, 3, 2, 3)], some(d, axes=[[2, 3], [-1, 1], [0, 2]]))),
        (17, Case("LayerNormalization", [x, *row], epsilon | {"axis": axis}, outputs=d.int(1, 3))),
        (18, Case("GroupNormalization", [x, *grouped], epsilon | {"num_groups": groups})),
        (23, Case("RMSNormalization", [x, row[0]], epsilon | {"axis": axis})),
    ]
    return d.pick([case for first, case in since if first <= opset])


@at(7, 11, 13)
def softmax(d, opset):
    x = d.array(d.ints(d.int(2, 4), 1, 4), ["float32", "float32", "float64", "float16"])
    x.flat[0] = d.pick([1, 1, -np.inf, 1000])
    return Case(d.pick("Softmax LogSoftmax Hardmax"), [x], some(d, axis=[d.axis(x.ndim)]))


@at(12)
def einsum(d, opset):
    sizes = dict(zip("abcZ", d.ints(4, 1, 4), strict=True))
    batch, dots, types = d.ints(d.int(1, 2), 1, 3), d.pick(["", "..."]), [d.pick("float32 float64 int64")]
    terms = ["".join(d.pick(list(sizes)) for _ in range(d.int(1, 3))) for _ in range(d.int(1, 3))]
    shapes = [
        [d.pick([1, n, n]) for n in batch if dots] + [sizes[letter] for letter in term] for term in terms
    ]
    letters = d.random.permutation(sorted(set("".join(terms))))[: d.int(0, 3)]
    result = d.pick(["", f" -> {dots}{''.join(letters)}", f"->{''.join(letters)}{dots}"])
    equation = ",".join(dots + term for term in terms) + result
    return Case("Einsum", [d.array(shape, types) for shape in shapes], {"equation": equation})


@at(9, 10, 11, 17, 28)
def selection(d, opset):
    x = d.array(d.ints(d.int(1, 3), 1, 4), ["float32", "float32", "int64"])
    axis = d.axis(x.ndim) if opset >= 11 else d.int(0, x.ndim - 1)
    kept, block = d.int(1, x.shape[axis]), d.int(1, 3)
    order = some(d, largest=[0, 1], sorted=[0, 1, 1]) if opset >= 11 else {}
    count = ([x], {"k": kept}) if opset < 10 else ([x, longs([kept])], order)
    modes, blocks = some(d, mode="DCR CRD"), {"blocksize": block}
    cases = [
        Case("TopK", count[0], count[1] | {"axis": axis}, outputs=2),
        Case("OneHot", [x.astype(np.int64), longs(3), np.float32([2, 5])], some(d, axis=[axis])),
        Case("Compress", [x, d.random.random(kept) < 0.6], some(d, axis=[axis])),
        Case("Shrink", [floats(d, [9])], some(d, bias=[1.5], lambd=[1.0])),
        Case("DepthToSpace", [image(d, 2 * block * block, 2)], blocks | (modes if opset >= 11 else {})),
        Case("SpaceToDepth", [floats(d, [2, 2, block, 3 * block])], blocks | (modes if opset >= 28 else {})),
    ]
    if opset >= 17:
        shape = some(d, periodic=[0, 1], output_datatype=[1, 11])
        cases.append(Case(d.pick("Hann Hamming Blackman") + "Window", [longs(d.int(1, 20))], shape))
    return d.pick(cases)


@pytest.mark.parametrize(("generator", "opset"), GENERATORS, ids=lambda it: getattr(it, "__name__", it))
def test_folded_layers_are_right(generator, opset, tmp_path):
    draw, cases, expected = Draw(zlib.crc32(f"{generator.__name__}{opset}".encode())), [], []
    for case in (generator(draw, opset) for _ in range(CASES_EACH)):
        try:
            expected.append(list(run(model_of([case], "weights", opset), {}).values()))
        except REFUSALS:
            continue
        cases.append(case)
    assert len(cases) > CASES_EACH / 2

    onnx.save(model_of(cases, "weights", opset), tmp_path / "in.onnx")
    onnxprep("rewrite", tmp_path / "in.onnx", tmp_path / "out.onnx", "--passes", "fold")
    weights = {
        it.name: numpy_helper.to_array(it) for it in onnx.load(tmp_path / "out.onnx").graph.initializer
    }
    folded = [number for number in range(len(cases)) if f"y{number}_0_out" in weights]
    wrong = [
        described(cases[number])
        for number in folded
        for slot, theirs in enumerate(expected[number])
        if not agree(weights[f"y{number}_{slot}_out"], theirs)
    ]
    assert not wrong, "\n".join(wrong)
    assert len(folded) >= 0.6 * len(cases)
    assert {cases[number].op for number in folded} == {case.op for case in cases}


def agree(ours, theirs):
    # ONNX Runtime computes its window functions in single precision, whatever their type.
    tolerance = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-6}.get(ours.dtype.name, 0)
    alike = (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    return alike and np.allclose(ours, theirs, tolerance, tolerance)
