"""Stage files are valid standard models that together give the whole model's outputs."""

import json
import resource
import subprocess

import numpy as np
import pytest
from support import COMMAND, assert_same, onnxprep, operators, parse, rewrite, run

import onnx

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def placed(text, **devices):
    """The model, with a device for the producer of each named value."""
    model = parse(text)
    for node in model.graph.node:
        if node.output[0] in devices:
            node.metadata_props.add(key="onnxprep.device", value=str(devices[node.output[0]]))
    return model


def split(model, folder, all_feeds, *options):
    """Rewrites and splits, checks the stages for each set of feeds, and gives their entries and models."""
    onnxprep("split", rewrite(model, folder, *options), folder / "stages")
    stages = json.loads((folder / "stages/manifest.json").read_text())["stages"]
    models = [onnx.load(folder / "stages" / stage["file"]) for stage in stages]
    for stage in models:
        onnx.checker.check_model(stage, full_check=True)
        assert b"\n\x08onnxprep\x10" not in stage.SerializeToString(), "the domain is imported"
    for feeds in all_feeds:
        values = dict(feeds)
        for entry, stage in zip(stages, models, strict=True):
            names = entry["inputs"] + [name for name in entry.get("optional_inputs", []) if name in feeds]
            outputs = run(stage, {name: values[name] for name in names})
            assert list(outputs) == entry["outputs"]
            values |= outputs
        assert_same(run(model, feeds), values)
    return stages, models


@pytest.mark.parametrize("options", [[], ["--standard"]])
def test_stages_have_their_own_weights_and_functions(tmp_path, options):
    model = parse(
        """g (float[N,2] x) => (float[N,2] y)
        <float[2] u = {1,2}, float[2] v = {3,4}, float[2] both = {5,6}> {
            [first] h = Sum(x, u, both)
            [second] t = my.Outer(h)
            [third] y = Sum(t, v, both) }
        <domain: "my", opset_import: ["": 18]> Inner (a) => (b) { b = Tanh(a) }
        <domain: "my", opset_import: ["": 18, "my": 1]> Outer (a) => (b) { c = my.Inner(a)  b = Add(a, c) }"""
    )
    model.opset_import.add(domain="my", version=1)
    (tmp_path / "p.json").write_text('{"first": 0, "*": 1}')
    feeds = [{"x": floats(rows, 2)} for rows in (1, 5)]
    _, models = split(model, tmp_path, feeds, "--placement", tmp_path / "p.json", *options)
    assert [{weight.name for weight in m.graph.initializer} for m in models] == [{"u", "both"}, {"v", "both"}]
    assert [[function.name for function in m.functions] for m in models] == [[], ["Inner", "Outer"]]
    assert onnx.printer.to_text(models[1].graph).splitlines()[0].count("float[N,2]") == 2


def test_interleaved_devices_make_the_fewest_stages(tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        a = Neg(x)  p = Abs(x)  b = Exp(a)  q = Sin(p)  y = Mul(b, q) }"""
    stages, _ = split(placed(text, a=0, p=1, b=0, q=1, y=0), tmp_path, [{"x": floats(2)}])
    assert [stage["device"] for stage in stages] == [1, 0]


def test_outputs_that_are_inputs_or_weights(tmp_path):
    text = """g (float[2] x, float[2] z, float[2] unused, float[2] gain)
        => (float[2] z, float[2] w, float[2] k, float[2] h, float[2] y)
        <float[2] w = {1,2}, float[2] gain = {3,4}> {
        k = Constant<value = float[2] {5,6}>()  h = Add(x, k)  y = Mul(h, gain) }"""
    feeds = {name: floats(2) for name in ("x", "z", "unused")}
    all_feeds = [feeds, feeds | {"gain": floats(2)}]
    stages, _ = split(placed(text, h=0, y=1), tmp_path, all_feeds, "--passes", "place")
    assert [sorted(stage["outputs"]) for stage in stages] == [["h", "k"], ["w", "y", "z"]]


def test_a_model_without_nodes_is_one_stage(tmp_path):
    stages, _ = split(parse("g (float[2] x) => (float[2] x) {}"), tmp_path, [{"x": floats(2)}])
    assert stages == [{"file": "stage0.onnx", "device": 0, "inputs": ["x"], "outputs": ["x"]}]


def test_control_flow_stays_whole_with_what_it_captures(tmp_path):
    text = """g (bool c, int64 n, float[2] x) => (float[2] y) <float[2] w = {1,2}, bool go = {1}> {
        h = Neg(x)
        y = Loop(n, go, x) <body = body (int64 i, bool on, float[2] s) => (bool more, float[2] t) {
            more = Identity(on)
            t = If(c) <then_branch = yes () => (float[2] a) { a = Sum(s, h, w) },
                       else_branch = no () => (float[2] b) { b = Identity(h) }> }> }"""
    all_feeds = [{"c": np.array(c), "n": np.array(3), "x": floats(2)} for c in (True, False)]
    stages, _ = split(placed(text, h=0, y=1), tmp_path, all_feeds)
    assert sorted(stages[1]["inputs"]) == ["c", "h", "n", "x"]


def test_a_sequence_passes_between_stages(tmp_path):
    text = "g (float[2] x, int64 i) => (float[2] y) { s = SequenceConstruct(x, x)  y = SequenceAt(s, i) }"
    stages, _ = split(placed(text, s=0, y=1), tmp_path, [{"x": floats(2), "i": np.array(1)}])
    assert stages[0]["outputs"] == ["s"]


def test_a_failed_write_leaves_the_old_stages(tmp_path):
    model = placed("g (float[4096] x) => (float[4096] y) { h = Neg(x)  y = Add(h, w) }", h=0, y=1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(4096), "w"))
    onnx.save(model, tmp_path / "large.onnx")
    split(parse("g (float[2] x) => (float[2] y) { y = Abs(x) }"), tmp_path, [])
    before = {file.name: file.read_bytes() for file in (tmp_path / "stages").iterdir()}

    def with_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    for folder in ("stages", "new/stages"):
        # Python ignores the signal for a file that is too large, and so then does the command.
        done = subprocess.run(
            [COMMAND, "split", "large.onnx", folder],
            cwd=tmp_path,
            capture_output=True,
            preexec_fn=with_small_files,
            restore_signals=False,
            check=False,
        )
        assert (done.returncode, b"stage1.onnx: cannot write" in done.stderr) == (1, True)
    assert {file.name: file.read_bytes() for file in (tmp_path / "stages").iterdir()} == before
    assert not (tmp_path / "new").exists()


def decoder(layers, width):
    """Attention layers with a cache each, and one mask for all."""
    caches = [f"{kind}{layer}" for layer in range(layers) for kind in "kv"]
    body = "".join(
        f"""q{n} = MatMul(h{n}, wq{n})  nk{n} = MatMul(h{n}, wk{n})  nv{n} = MatMul(h{n}, wv{n})
        k{n} = Concat<axis = 1>(past_k{n}, nk{n})  v{n} = Concat<axis = 1>(past_v{n}, nv{n})
        kt{n} = Transpose<perm = [0, 2, 1]>(k{n})
        s{n} = MatMul(q{n}, kt{n})  m{n} = Add(s{n}, mask)  p{n} = Softmax(m{n})
        a{n} = MatMul(p{n}, v{n})  h{n + 1} = Add(h{n}, a{n})
        """
        for n in range(layers)
    )
    model = parse(
        f"""g (float[1,S,{width}] h0, float[T] keep,
        {", ".join(f"float[1,P,{width}] past_{c}" for c in caches)})
        => (float[1,S,{width}] h{layers}, {", ".join(f"float[1,T,{width}] {c}" for c in caches)}) {{
        rows = Shape<start = 1, end = 2>(h0)  columns = Shape(keep)  both = Concat<axis = 0>(rows, columns)
        wide = Expand(keep, both)  mask = Trilu(wide)  {body} }}"""
    )
    for name in (f"w{kind}{layer}" for layer in range(layers) for kind in "qkv"):
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(width, width) / width, name))
    feeds = {"h0": floats(1, 3, width), "keep": floats(8)} | {
        f"past_{c}": floats(1, 5, width) for c in caches
    }
    return model, feeds


@pytest.mark.parametrize("bounds", [[], ["--max-dim=S=8", "--max-dim=P=56", "--max-dim=T=64"]])
def test_caches_stay_with_their_layer_and_the_mask_is_recomputed(tmp_path, bounds):
    model, feeds = decoder(layers=4, width=128)
    stages, _ = split(model, tmp_path, [feeds], "--devices", 4, *bounds)
    assert [stage["device"] for stage in stages] == [0, 1, 2, 3]
    for layer, stage in enumerate(stages):
        caches = {f"k{layer}", f"v{layer}"}
        assert {name for name in stage["inputs"] if "past" in name} == {f"past_{name}" for name in caches}
        assert caches <= set(stage["outputs"])
        assert "mask" not in stage["inputs"]


def test_device_memory_holds_for_the_plan(tmp_path):
    model, _ = decoder(layers=4, width=64)
    options = ["--devices=2", "--dim=S=2", "--dim=P=6", "--dim=T=8", "--report", tmp_path / "r.json"]
    onnxprep(
        "plan", rewrite(model, tmp_path, *options, "--device-memory=112KiB"), "-o", tmp_path / "plan.json"
    )
    devices = json.loads((tmp_path / "r.json").read_text())["devices"]
    arenas = json.loads((tmp_path / "plan.json").read_text())["arenas"]
    assert [own["arena_bytes"] for own in devices] == [arena["bytes"] for arena in arenas]
    assert all(own["weight_bytes"] + own["arena_bytes"] <= 112 * 1024 for own in devices)
    failed = onnxprep(tmp_path / "in.onnx", tmp_path / "no.onnx", *options, "--device-memory=96KiB", status=1)
    assert "Give more `--devices`" in failed.stderr
    assert not (tmp_path / "no.onnx").exists()


def test_a_copy_of_four_bit_codes_runs_on_a_stock_runtime(tmp_path):
    model = parse(
        """g (float[4] x) => (float[4] y) <float step = {0.5}> {
            [first] codes = QuantizeLinear<output_dtype = 22>(x, step)
            [second] y = DequantizeLinear(codes, step) }""",
        opset=21,
    )
    (tmp_path / "p.json").write_text('{"first": 0, "*": 1}')
    result = rewrite(model, tmp_path, "--placement", tmp_path / "p.json")
    assert "DeviceCopy_1" in operators(result)
    assert run(result, {"x": np.float32([-9, -1, 0.6, 9])})["y"].tolist() == [-4, -1, 0.5, 3.5]
