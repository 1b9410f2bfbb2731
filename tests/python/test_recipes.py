"""Large weights that a rewrite changes are computed block by block, and come out exactly right."""

import numpy as np
import pytest
from support import onnxprep, parse

import onnx
from onnx import helper, numpy_helper


class Chain:
    """Applies random operators to a weight, as nodes and in NumPy."""

    def __init__(self, graph, seed):
        self.graph, self.random = graph, np.random.default_rng(seed)
        self.value = self.random.standard_normal(self.random.permutation([6, 20, 1, 35, 16]), np.float32)
        self.name = self.weight(self.value)

    def weight(self, array):
        self.graph.initializer.append(numpy_helper.from_array(array, f"w{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def apply(self, value, op, *operands, outputs=1, **attributes):
        inputs = [self.name, *(self.weight(np.asarray(operand)) for operand in operands)]
        names = [f"v{len(self.graph.node)}_{slot}" for slot in range(outputs)]
        self.graph.node.append(helper.make_node(op, inputs, names, **attributes))
        self.value, self.name = value, names[-1]

    def step(self):
        x, random = self.value, self.random
        axis = int(random.choice([axis for axis, size in enumerate(x.shape) if size > 3]))
        size, order = x.shape[axis], random.permutation(x.ndim).tolist()
        small = random.standard_normal([n if random.random() < 0.3 else 1 for n in x.shape]).astype(x.dtype)
        match random.choice(["turn", "turn", "reshape", "slice", "join", "split", "gather", "scale", "cast"]):
            case "turn":
                self.apply(x.transpose(order), "Transpose", perm=order)
            case "reshape":
                sizes = [x.shape[index] for index in order]
                sizes = [sizes[0] * sizes[1], *sizes[2:], 1]
                self.apply(x.reshape(sizes), "Reshape", sizes)
            case "slice":
                step = int(random.choice([1, 2, -1, -2]))
                start, end = (1, size) if step > 0 else (size - 1, 0)
                self.apply(x.take(range(start, end, step), axis), "Slice", [start], [end], [axis], [step])
            case "join":
                self.apply(np.concatenate([x, 2 * x], axis), "Concat", 2 * x, axis=axis)
            case "split":
                self.apply(x.take(range(1, size), axis), "Split", [1, size - 1], outputs=2, axis=axis)
            case "gather":
                self.apply(x.take(range(size - 1, 0, -1), axis), "Gather", range(size - 1, 0, -1), axis=axis)
            case "scale":
                self.apply(x * small, "Mul", small)
            case "cast":
                self.apply(x.astype(np.float16), "Cast", to=onnx.TensorProto.FLOAT16)


def saved_and_rewritten(model, folder, is_external):
    onnx.save(model, folder / "in.onnx", save_as_external_data=is_external)
    onnxprep("rewrite", folder / "in.onnx", folder / "out.onnx", "--standard")
    graph = onnx.load(folder / "out.onnx").graph
    return graph, {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


@pytest.mark.parametrize("is_external", [False, True])
def test_chains_of_folds_give_what_numpy_gives(tmp_path, is_external):
    model, expected = parse("g () => () {}"), {}
    for seed in range(20):
        chain = Chain(model.graph, [seed, is_external])
        for _ in range(6):
            chain.step()
        expected[chain.name] = chain.value
        element = helper.np_dtype_to_tensor_dtype(chain.value.dtype)
        model.graph.output.append(helper.make_tensor_value_info(chain.name, element, chain.value.shape))
    _, weights = saved_and_rewritten(model, tmp_path, is_external)
    for name, value in expected.items():
        np.testing.assert_array_equal(weights[name], value, strict=True)


def test_a_transposed_weight_is_written_in_several_bands(tmp_path):
    model = parse("g () => (double[2099,3,701] y) { y = Transpose(w) }")
    w = np.arange(701 * 3 * 2099, dtype=np.float64).reshape(701, 3, 2099)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    _, weights = saved_and_rewritten(model, tmp_path, is_external=True)
    assert np.array_equal(weights["y"], w.T)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_folded_weight_is_scaled_and_then_merged_with_its_twin(tmp_path, is_external):
    model = parse("""g (float[1,300] x, float[1,300] z) => (float[1,400] a, float[1,400] b) {
        turned = Transpose(w)
        product = MatMul(x, turned)
        a = Mul(product, gain)
        b = MatMul(z, twin)
    }""")
    random = np.random.default_rng(0)
    w, gain = random.standard_normal([400, 300], np.float32), random.standard_normal(400, np.float32)
    given = {"w": w, "gain": gain, "twin": w.T * gain}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in given.items())
    graph, weights = saved_and_rewritten(model, tmp_path, is_external)
    assert [node.op_type for node in graph.node] == ["MatMul", "MatMul"]
    (only,) = weights.values()
    np.testing.assert_array_equal(only, given["twin"])
