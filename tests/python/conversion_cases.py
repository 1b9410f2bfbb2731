"""Seeded generators of nodes with an expansion, which `operator_cases` leaves out."""

import numpy as np
from operator_cases import FLOATS, NUMBERS, Case, Draw, longs

GENERATORS = []


@GENERATORS.append
def activations(d: Draw) -> Case:
    x, alpha = d.array(d.shape(), ["float32", d.pick(FLOATS)]), {"alpha": d.pick([0.25, 1.0, 1.5])}
    ends = {"detect_negative": d.int(0, 1), "detect_positive": d.int(0, 1)}
    return d.pick(
        [
            *[Case(d.pick("Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu"), [x], alpha)] * 4,
            Case("Gelu", [x], {"approximate": "tanh"}),
            Case("Shrink", [x], {"bias": 0.5, "lambd": 1.5}),
            Case("IsInf", [np.float32([-np.inf, -3e38, 0, np.nan, np.inf])], ends),
            Case(d.pick("Dropout Identity Size"), [x]),
            Case("CastLike", [x, d.array([], NUMBERS)], data=2),
        ]
    )


@GENERATORS.append
def logic(d: Draw) -> Case:
    shape, types = d.shape(), [d.pick(NUMBERS)]
    flags, numbers = ([d.array(d.narrower(shape), kind) for _ in range(2)] for kind in (["bool"], types))
    exponent = np.float32(d.pick([-2, -0.5, 0.5, 1.5, 2, 3, 7]))
    return d.pick(
        [
            *[Case(d.pick("And Or Xor Equal"), flags, data=2)] * 2,
            Case("Not", flags[:1]),
            Case(d.pick("Greater LessOrEqual"), numbers, data=2),
            Case("Pow", [np.abs(d.array(shape)) + np.float32(0.5), exponent]),
        ]
    )


@GENERATORS.append
def normalizing(d: Draw) -> Case:
    types = [d.pick("float32 float32 float16")]
    x = d.array([d.int(1, 2), 6, *d.ints(d.int(1, 2), 2, 4)], types)
    axis, channels = d.axis(x.ndim), [np.abs(d.array([6], types)) + 1 for _ in range(4)]
    gain, bias = (d.array(x.shape[axis:], types) for _ in range(2))
    epsilon = {"epsilon": 0.01}
    return d.pick(
        [
            Case("BatchNormalization", [x, *channels], epsilon),
            Case("InstanceNormalization", [x, *channels[:2]], epsilon),
            Case("GroupNormalization", [x, *channels[:2]], epsilon | {"num_groups": d.pick([1, 2, 3])}),
            Case("LayerNormalization", [x, gain, bias], epsilon | {"axis": axis}, outputs=d.int(1, 3)),
            Case("RMSNormalization", [x, gain], epsilon | {"axis": axis}),
            Case("LpNormalization", [x], {"axis": axis, "p": d.int(1, 2)}),
            Case("MeanVarianceNormalization", [x], {"axes": [0, 1]}),
            Case("LRN", [x], {"size": d.pick([3, 5]), "alpha": 0.1}),
            *[Case(d.pick("Softmax LogSoftmax Hardmax"), [x], {"axis": axis})] * 3,
            Case(d.pick("GlobalAveragePool GlobalMaxPool GlobalLpPool"), [x]),
            Case("ReduceLogSum", [np.abs(x) + 1, longs([axis])]),
        ]
    )


@GENERATORS.append
def attending(d: Draw) -> Case:
    (batch, queries, new, past), shared = d.ints(4, 1, 3), d.pick([1, 2, 4])
    # For a single query, ONNX Runtime takes all new keys as seen, where the standard takes the first.
    new = 1 if queries == 1 else new
    has_past, is_packed = d.int(0, 1), d.int(0, 1)
    attributes = {"is_causal": d.int(0, 1)} | d.pick([{}, {"scale": 0.1}, {"softcap": 2.0}])
    if is_packed:
        attributes |= {"q_num_heads": 4, "kv_num_heads": shared}

    def tokens(heads: int, count: int) -> np.ndarray:
        return d.array([batch, count, heads * 2] if is_packed else [batch, heads, count, 2]) / 2

    shape = [*d.narrower([batch, 4]), queries, new + past * has_past]
    seen = d.array(shape, ["bool"])
    mask = d.pick([None, seen, d.array(shape), np.where(seen, 0, -np.inf).astype(np.float32)])
    pasts = [d.array([batch, shared, past, 2]) for _ in range(2 * has_past)]
    inputs = [tokens(4, queries), tokens(shared, new), tokens(shared, new), mask, *pasts]
    return Case("Attention", inputs, attributes, data=6, outputs=1 + 2 * has_past)


@GENERATORS.append
def rotating(d: Draw) -> Case:
    (batch, length, heads), width = d.ints(3, 1, 3), d.pick([0, 4])
    attributes = {"interleaved": d.int(0, 1), "rotary_embedding_dim": width, "num_heads": heads}
    x = d.array(d.pick([[batch, heads, length, 8], [batch, length, heads * 8]]))
    places = d.pick([None, d.random.integers(0, 5, [batch, length])])
    tables = [d.array([*([batch, length] if places is None else [5]), (width or 8) // 2]) for _ in range(2)]
    cache, update = d.array([batch, heads, 6, 2]), d.array([batch, heads, length, 2])
    starts, mode = longs(d.ints(batch, 0, 3)), {"mode": d.pick("linear circular")}
    return d.pick(
        [
            *[Case("RotaryEmbedding", [x, *tables, places], attributes)] * 3,
            Case("TensorScatter", [cache, update, starts], mode, data=3),
        ]
    )


@GENERATORS.append
def quantizing(d: Draw) -> Case:
    x, codes = d.array([2, 4]), d.array([2, 4], ["int8", "uint8"])
    shape, how = d.pick([([], {}), ([4], {"axis": -1}), ([2], {"axis": 0}), ([2, 2], {"block_size": 2})])
    scale, zero = np.asarray(np.abs(d.array(shape)) / 8 + 0.125, np.float32), d.array(shape, [codes.dtype])
    left, right = d.array([2, 3], ["uint8"]), d.array([3, 4], ["uint8"])
    return d.pick(
        [
            *[Case("QuantizeLinear", [x, scale, zero], how)] * 2,
            *[Case("DequantizeLinear", [codes, scale, d.pick([None, zero])], how)] * 2,
            Case("DynamicQuantizeLinear", [x], outputs=3),
            Case("MatMulInteger", [left, right, np.uint8(1), d.array([4], ["uint8"])]),
        ]
    )


@GENERATORS.append
def sampling(d: Draw) -> Case:
    x, corners = d.array([2, 2, *d.ints(2, 2, 6)]), {"align_corners": d.int(0, 1)}
    mode = {"mode": d.pick("nearest linear cubic")}
    grid = d.random.uniform(-1.5, 1.5, [2, 3, 2, 2]).astype(np.float32)
    padding = {"padding_mode": d.pick("zeros border reflection")}
    coordinates = {"coordinate_transformation_mode": d.pick("half_pixel asymmetric align_corners")}
    rounding = {"nearest_mode": d.pick("floor ceil round_prefer_floor")}
    scales = np.float32([1, 1, *(d.pick([0.5, 1, 1.5, 2, 3]) for _ in range(2))])
    return d.pick(
        [
            *[Case("GridSample", [x, grid], mode | corners | padding, data=2)] * 2,
            *[Case("Resize", [x, None, scales], mode | coordinates | rounding)] * 3,
            Case("AffineGrid", [d.array([2, 2, 3]), longs([2, 1, *d.ints(2, 2, 4)])], corners),
            Case("DepthToSpace", [d.array([1, 8, 2, 3])], {"blocksize": 2, "mode": "CRD"}),
        ]
    )


@GENERATORS.append
def contracting(d: Draw) -> Case:
    equation = d.pick("ab,bc abc,acd->abd ab,ab->a a,b aa->a abc->ca ab,bc,cd->da abcd,aecd->acbe ab,b->")
    sizes = dict(zip("abcde", d.ints(5, 1, 3), strict=True))
    factors = [d.array([sizes[letter] for letter in term]) for term in equation.split("->")[0].split(",")]
    scores, classes = d.array([3, 4, 2]), d.random.integers(0, 4, [3, 2])
    loss = {"reduction": d.pick("none sum mean")} | d.pick([{}, {"ignore_index": 1}])
    weights = d.pick([None, np.abs(d.array([4])) + 1])
    return d.pick(
        [
            *[Case("Einsum", factors, {"equation": equation}, data=3)] * 4,
            Case(
                d.pick("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"), [scores, classes, weights], loss
            ),
            Case("EyeLike", [d.array(d.ints(2, 1, 4))], {"k": d.int(-2, 2)}),
            Case("ConstantOfShape", [longs(d.shape(1))]),
            Case("Range", [longs(d.int(-9, 9)), longs(d.int(-9, 9)), longs(d.pick([-3, 1, 2]))], data=3),
        ]
    )
