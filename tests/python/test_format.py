"""The wire format and the text syntax agree with the `onnx` package, and a round trip loses nothing."""

import re

import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from support import ROOT, onnxprep, parse, rewrite

import onnx
from onnx import TensorProto, helper, numpy_helper

ELEMENTS = [code for code in TensorProto.DataType.values() if code != TensorProto.UNDEFINED]


def our_fields():
    """The label, type, number and packing of each field in onnx.proto, and the enum values."""
    fields, values, scopes = {}, {}, []
    for line in (ROOT / "proto/onnx.proto").read_text().splitlines():
        owner = ".".join(name for kind, name in scopes if kind != "oneof")
        if opened := re.match(r" *(message|enum|oneof) (\w+) \{", line):
            scopes.append(opened.groups())
        elif line.strip() == "}":
            scopes.pop()
        elif field := re.match(r" +(?:(optional|repeated) )?(\w+) (\w+) = (\d+)( \[packed = true\])?;", line):
            fields[f"{owner}.{field[3]}"] = (field[1] or "oneof", field[2], int(field[4]), bool(field[5]))
        elif value := re.match(r" +(\w+) = (\d+);", line):
            values[f"{owner}.{value[1]}"] = int(value[2])
    return fields, values


def their_fields():
    file = descriptor_pb2.FileDescriptorProto()
    onnx.ModelProto.DESCRIPTOR.file.CopyToProto(file)
    fields, values, messages = {}, {}, [(message.name, message) for message in file.message_type]
    for owner, message in messages:
        messages += [(f"{owner}.{inner.name}", inner) for inner in message.nested_type]
        for field in message.field:
            label = "oneof" if field.HasField("oneof_index") else field.Label.Name(field.label)[6:].lower()
            kind = field.type_name.rpartition(".")[2] or field.Type.Name(field.type)[5:].lower()
            fields[f"{owner}.{field.name}"] = (label, kind, field.number, field.options.packed)
        for enum in message.enum_type:
            if enum.name != "DataType":  # Fields hold it as a plain number.
                values |= {f"{owner}.{enum.name}.{value.name}": value.number for value in enum.value}
    return fields, values


def test_the_proto_file_has_every_field():
    assert our_fields() == their_fields()


def converted(source, target, *options):
    onnxprep("rewrite", source, target, "--passes", "none", *options)
    return target


def sample(element, count):
    if element == TensorProto.STRING:
        return np.array([f'"{index}" \\é' for index in range(count)], object)
    values = np.resize([1, 0, -1, -2, 1], count)
    kind = np.dtype(helper.tensor_dtype_to_np_dtype(element))
    is_unsigned = "uint" in kind.name or element == TensorProto.FLOAT8E8M0
    return (np.abs(values) + 1 if is_unsigned else values * (1 + 2j if kind.kind == "c" else 1)).astype(kind)


def holding(tensors):
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    graph = helper.make_graph([], "weights", [], outputs, tensors)
    return helper.make_model(graph, ir_version=14, opset_imports=[helper.make_opsetid("", 29)])


@pytest.mark.parametrize("element", ELEMENTS, ids=TensorProto.DataType.Name)
def test_every_element_type_survives_every_form_of_storage(element, tmp_path):
    arrays = [sample(element, count) for count in (0, 1, 7, 20_001)]
    raw = [numpy_helper.from_array(array, f"raw{array.size}") for array in arrays]
    typed = [helper.make_tensor(f"typed{array.size}", element, array.shape, array) for array in arrays]
    assert not any(tensor.raw_data for tensor in typed)
    onnx.save(holding(raw + typed), source := tmp_path / "in.onnx")

    external = converted(source, tmp_path / "external.onnx", "--external-data", "always")
    text = converted(external, tmp_path / "text.onnxtxt")
    from_text = converted(text, tmp_path / "parsed.onnx")
    for model in (onnx.load(external), onnx.load(from_text), onnx.parser.parse_model(text.read_text())):
        for tensor, want in zip(model.graph.initializer, arrays * 2, strict=True):
            got = numpy_helper.to_array(tensor)
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert got.tolist() == want.tolist()


TEXTS = [
    """<ir_version: 9, opset_import: ["": 18, "a.b": 2], producer_name: "p", producer_version: "1",
        domain: "d", model_version: 7, doc_string: "a \\"b\\"", metadata_props: ["k": "v"]>
    "a graph" (float[N, ?, -1, "a b"] x, float[] any, seq(map(int64, optional(bool))) s, opaque(a.b, c) o,
               sparse_tensor(float[9]) p, float[2] given = {1, 2.5e-3}) => (float y, float[2] "float")
    <int64[2] w = {-9223372036854775808, 3}, string[1] t = {"#"}, float[N] h>
    {   # a comment
        ["/a node"] h, "", k = a.b.Op:second <i = -1, f = 1., g: float = 2, s = "x", n = -inf> (x,, w,)
        y = a.b.Op(h) <is = [1, 2], fs = [0.5, 1], ss = ["a"], no: ints = [], ty = seq(float[2])>
        "float" = Constant <value = float[2] own = {1, -0}> ()
    }""",
    """<ir_version: 10, opset_import: ["": 18, "f": 1]>
    g (bool c, float[2] x) => (float[2] y) {
        y = If (c) <then_branch = a () => (float[2] t) <float[2] w = {1, 2}> { t = f.Scale<a = 2.0>(w) },
                    else_branch: graph = b () => (float[2] t) { t = Neg(x) }>
    }
    <domain: "f", opset_import: ["": 18], doc_string: "scales">
    Scale <a, b: ints = [1]> (float[2] x) => (y) <float[2] h> { h = Elu<alpha: float = @a>(x) y = Abs(h) }""",
]


@pytest.mark.parametrize("text", TEXTS, ids=["values", "graphs"])
def test_both_parsers_read_the_same(text, tmp_path):
    def canonical(text):
        onnx.save(onnx.parser.parse_model(text), tmp_path / "theirs.onnx")
        return onnx.load(converted(tmp_path / "theirs.onnx", tmp_path / "canonical.onnx"))

    (source := tmp_path / "in.onnxtxt").write_text(text)
    ours = onnx.load(converted(source, tmp_path / "ours.onnx"))
    assert ours == canonical(text)
    assert ours == canonical(converted(source, tmp_path / "printed.onnxtxt").read_text())


def noted(part, name):
    part.doc_string = f"about {name}"
    part.metadata_props.add(key="owner", value=name)
    return part


def model_with_every_field():
    def tensor(name):
        return noted(numpy_helper.from_array(np.float32([1, 2]), name), name)

    def sparse(name):
        return helper.make_sparse_tensor(tensor(name), numpy_helper.from_array(np.int64([0, 5])), [9])

    def info(name, *dims):
        return noted(helper.make_tensor_value_info(name, TensorProto.FLOAT, dims), name)

    x = info("x", "N", None, -1, "?")
    x.type.denotation, x.type.tensor_type.shape.dim[0].denotation = "IMAGE", "DATA_BATCH"
    body = noted(helper.make_graph([], "body", [info("x", 2)], [info("x", "M"), info("w", 2)]), "body")
    attributes = {"t": tensor("t"), "ts": [tensor("")], "gs": [body, body], "tp": x.type, "tps": [x.type]}
    attributes |= {"st": sparse("a"), "sts": [sparse("b")], "s": b"\xff", "__other": 1}
    attributes["ts"][0].ClearField("name")
    node = noted(helper.make_node("Odd", ["x", "", "s"], ["h", "", "y"], "n", domain="c", **attributes), "n")
    node.overload, node.attribute[0].doc_string = "second", "about an attribute"
    node.device_configurations.add(configuration_id="pair", pipeline_stage=1)
    inputs = [x, info("given", "K")]
    outputs = [info("y", 3), info("y", "three"), info("x", "a", "b", "c", "d")]
    weights = [tensor("w"), tensor("given")]
    graph = noted(helper.make_graph([node], "g", inputs, outputs, weights, None, [info("h", 1)]), "g")
    graph.sparse_initializer.append(sparse("s"))
    graph.quantization_annotation.add(tensor_name="h").quant_parameter_tensor_names.add(key="k", value="w")

    opsets = [helper.make_opsetid("c", 3), helper.make_opsetid("", 18)]
    inner = helper.make_node("Elu", ["a"], ["b"])
    inner.attribute.add(name="alpha", ref_attr_name="p", type=onnx.AttributeProto.FLOAT)
    function = helper.make_function("c", "F", ["a"], ["b"], [inner], opsets, ["p"], overload="o")
    function.attribute_proto.append(helper.make_attribute("q", tensor("q")))
    function.value_info.append(info("a", 2))
    model = helper.make_model(graph, ir_version=11, opset_imports=opsets, functions=[noted(function, "F")])
    model.producer_name, model.producer_version, model.domain, model.model_version = "p", "1", "d", 0
    model.configuration.add(name="pair", num_devices=2)
    model.training_info.add().update_binding.add(key="w", value="h")
    return noted(model, "model")


def test_a_round_trip_keeps_every_field(tmp_path):
    onnx.save(model := model_with_every_field(), tmp_path / "in.onnx")
    assert str(onnx.load(converted(tmp_path / "in.onnx", tmp_path / "out.onnx"))) == str(model)


@pytest.mark.parametrize(
    ("annotation", "version", "inputs"), [("", 3, ["x", "w"]), ("<__ipu_number=0>", 10, ["x"])]
)
def test_weights_are_inputs_only_in_ir_3(annotation, version, inputs, tmp_path):
    model = parse(f"g (float[2] x, float[2] w = {{1, 2}}) => (float[2] y) {{ y = Add{annotation}(x, w) }}", 8)
    model.ir_version = 3
    result = onnx.load(rewrite(model, tmp_path, "--passes", "none"))
    assert (result.ir_version, [value.name for value in result.graph.input]) == (version, inputs)


def test_a_subgraph_is_printed_under_a_name_that_the_syntax_allows(tmp_path):
    model = onnx.parser.parse_model(TEXTS[1])
    model.graph.node[0].attribute[0].g.name = "1 then.branch"
    onnx.save(model, tmp_path / "in.onnx")
    printed = onnx.parser.parse_model(converted(tmp_path / "in.onnx", tmp_path / "out.onnxtxt").read_text())
    assert printed.graph.node[0].attribute[0].g.name == "_1_then_branch"


def test_a_message_field_that_occurs_twice_is_merged(tmp_path):
    def field(number, content):
        assert len(content) < 128
        return bytes([number << 3 | 2, len(content)]) + content

    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, k) }")
    value = helper.make_attribute("value", helper.make_tensor("", onnx.TensorProto.FLOAT, [1], [3]))
    value.t.ClearField("dims")
    rest_of_value = onnx.AttributeProto(t=onnx.TensorProto(dims=[2], float_data=[4]))
    node = helper.make_node("Constant", [], ["k"]).SerializeToString()
    node += field(5, value.SerializeToString() + rest_of_value.SerializeToString())
    (tmp_path / "in.onnx").write_bytes(field(7, field(1, node)) + model.SerializeToString())
    constant, add = onnx.load(converted(tmp_path / "in.onnx", tmp_path / "out.onnx")).graph.node
    assert (numpy_helper.to_array(constant.attribute[0].t).tolist(), add.op_type) == ([3, 4], "Add")


@pytest.mark.parametrize("where", ["keep", "never"])
@pytest.mark.parametrize("target", ["in.onnx", "moved/out.onnx"])
def test_external_tensors_of_training_information_move_too(target, where, tmp_path):
    numbers = np.arange(1000, dtype=np.float32)
    (tmp_path / "state.bin").write_bytes(numbers.tobytes())
    state = numpy_helper.from_array(numbers, "state")
    onnx.external_data_helper.set_external_data(state, "state.bin")
    state.ClearField("raw_data")
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    training = model.training_info.add()
    training.algorithm.initializer.append(state)
    training.initialization.node.append(helper.make_node("Constant", [], ["k"], value=state))
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "moved").mkdir()
    onnxprep(tmp_path / "in.onnx", tmp_path / target, "--external-data", where)
    assert (tmp_path / "state.bin").exists() == (target != "in.onnx")
    training = onnx.load(tmp_path / target, load_external_data=False).training_info[0]
    for tensor in training.algorithm.initializer[0], training.initialization.node[0].attribute[0].t:
        assert (tensor.name, bool(tensor.external_data)) == ("state", where == "keep")
        np.testing.assert_array_equal(numpy_helper.to_array(tensor, str((tmp_path / target).parent)), numbers)
