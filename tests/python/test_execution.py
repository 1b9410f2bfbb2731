"""`plan`, `run` and `verify`, against ONNX Runtime on the original model."""

import json
import os
import random
import subprocess

import numpy as np
import pytest
from support import COMMAND, assert_same, onnxprep, parse, run

import onnx

COLUMNS = 4
SEEDS = range(int(os.environ.get("ONNXPREP_SEEDS", "24")))


class Generator:
    """Writes a graph that is valid by construction. A pool lists the visible values with their rows."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def emit(self, lines, call):
        name = self.name()
        lines.append(f"{name} = {call}")
        return name

    def ints(self, lines, *values):
        return self.emit(lines, f"Constant<value_ints = {list(values)}>()")

    def pick(self, pool, rows=None):
        fitting = [value for value in pool if rows in (None, value[1])]
        return self.random.choice(fitting[-3:] if self.random.random() < 0.6 else fitting)

    def nodes(self, pool, depth, count):
        lines = []
        kinds = [self.unary, self.unary, self.binary, self.binary, self.slice, self.split, self.concat]
        kinds += [self.reshape] + ([self.choice, self.loop] if depth < 3 else [])
        for _ in range(count):
            pool.extend(self.random.choice(kinds)(lines, pool, depth))
        return lines

    def unary(self, lines, pool, _):
        name, rows = self.pick(pool)
        operator = self.random.choice(["Sin", "Neg", "Relu", "Tanh", "Softmax", "Identity"])
        return [(self.emit(lines, f"{operator}({name})"), rows)]

    def binary(self, lines, pool, _):
        name, rows = self.pick(pool)
        other = self.pick(pool, self.random.choice([rows, rows, 1]))[0]
        return [(self.emit(lines, f"{self.random.choice(['Add', 'Sub', 'Max'])}({name}, {other})"), rows)]

    def slice(self, lines, pool, _):
        name, rows = self.pick(pool)
        start, end = sorted(self.random.sample(range(rows + 1), 2))
        limits = f"{self.ints(lines, start)}, {self.ints(lines, end)}"
        return [(self.emit(lines, f"Slice({name}, {limits})"), end - start)]

    def split(self, lines, pool, _):
        name, rows = self.pick(pool)
        if rows == 1:
            return []
        first = self.random.randrange(1, rows)
        parts = [(self.name(), first), (self.name(), rows - first)]
        lines.append(f"{names(parts)} = Split({name}, {self.ints(lines, first, rows - first)})")
        return parts

    def concat(self, lines, pool, _):
        parts = [self.pick(pool) for _ in range(self.random.randint(2, 3))]
        rows = sum(part[1] for part in parts)
        return [(self.emit(lines, f"Concat<axis = 0>({names(parts)})"), rows)] if rows <= 12 else []

    def reshape(self, lines, pool, _):
        name, rows = self.pick(pool)
        flat = self.emit(lines, f"Cos({self.emit(lines, f'Flatten<axis = 0>({name})')})")
        return [(self.emit(lines, f"Reshape({flat}, {self.emit(lines, f'Shape({name})')})"), rows)]

    def body(self, inputs, pool, depth, wanted):
        """Its lines, and a result with each of the wanted rows: its own, a captured value, or zeros."""
        pool = pool + inputs
        lines, results = self.nodes(pool, depth + 1, self.random.randint(0, 4)), []
        for rows in wanted:
            if self.random.random() < 0.15:
                call = f"ConstantOfShape({self.ints(lines, rows, COLUMNS)})"
            else:
                call = f"{self.random.choice(['Identity', 'Identity', 'Sin'])}({self.pick(pool, rows)[0]})"
            results.append((self.emit(lines, call), rows))
        return "\n".join(lines), results

    def choice(self, lines, pool, depth):
        outputs = [(self.name(), self.pick(pool)[1]) for _ in range(self.random.randint(1, 3))]
        branches = []
        for key in ("then_branch", "else_branch"):
            text, results = self.body([], pool, depth, [rows for _, rows in outputs])
            branches.append(f"{key} = {self.name()} () => ({typed(results)}) {{ {text} }}")
        lines.append(f"{names(outputs)} = If({self.random.choice('cd')}) <{', '.join(branches)}>")
        return outputs

    def loop(self, lines, pool, depth):
        initial = [self.pick(pool) for _ in range(self.random.randint(1, 2))]
        formals, outputs = ([(self.name(), rows) for _, rows in initial] for _ in range(2))
        text, results = self.body(formals, pool, depth, [rows for _, rows in initial] + [1])
        counter, go, on, scan = (self.name() for _ in range(4))
        inputs = f"int64 {counter}, bool {go}, {typed(formals)}"
        body = f"{self.name()} ({inputs}) => (bool {on}, {typed(results)}) {{ {on} = Identity({go}) {text} }}"
        trips = self.random.choice(["trips", "two"])
        lines.append(f'{names(outputs)}, {scan} = Loop({trips}, "", {names(initial)}) <body = {body}>')
        total = self.emit(lines, f"ReduceSum<keepdims = 0>({scan}, {self.ints(lines, 0)})")
        return [*outputs, (total, 1)]

    def model(self):
        pool = [("x", 4), ("row", 1)]
        inputs = f"bool c, bool d, int64 trips, {typed(pool)}"
        lines = self.nodes(pool, 0, 14)
        chosen = {pool[-1], *self.random.sample(pool[2:], 3)}
        outputs = [(self.emit(lines, f"Identity({name})"), rows) for name, rows in sorted(chosen)]
        return parse(f"g ({inputs}) => ({typed(outputs)}) <int64 two = {{2}}> {{ {' '.join(lines)} }}")


def names(values):
    return ", ".join(name for name, _ in values)


def typed(values):
    return ", ".join(f"float[{rows},{COLUMNS}] {name}" for name, rows in values)


def saved(model, path):
    onnx.save(parse(model) if isinstance(model, str) else model, path)
    return path


def execute(path, feeds, *options, status=0, save=np.savez):
    """The outputs, or the message if the run is to fail."""
    inputs, outputs = path.with_name("in.npz"), path.with_name("out.npz")
    save(inputs, **feeds)
    done = onnxprep("run", path, "--inputs", inputs, "--outputs", outputs, *options, status=status)
    return done.stderr if status else dict(np.load(outputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_graphs_run_as_their_originals(seed, tmp_path):
    source, out = saved(Generator(seed).model(), tmp_path / "in.onnx"), tmp_path / "out.onnx"
    options = [["--donate-inputs"], ["--passes", "inplace"], ["--passes", "schedule,inplace"]][seed % 3]
    onnxprep("rewrite", source, out, "--check", *options)
    onnxprep("plan", out, "-o", tmp_path / "plan.json")
    numbers = np.random.default_rng(seed)
    for c, d, trips in [(True, False, 3), (False, True, 0)]:
        feeds = {"c": np.array(c), "d": np.array(d), "trips": np.array(trips)}
        feeds |= {"x": numbers.random((4, COLUMNS), "f"), "row": numbers.random((1, COLUMNS), "f")}
        assert_same(run(source, feeds), execute(out, feeds, "--plan", tmp_path / "plan.json"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_come_back_as_numpy_wrote_them(save, tmp_path):
    cube = np.arange(24).reshape(2, 3, 4)
    arrays = {
        "float[2,3,4] fortran": np.asfortranarray(cube, "f"),
        "int32[2,3,4] swapped": cube.astype(">i4"),
        "float16[2,3,4] half": cube.astype("e"),
        "bool[2,3,4] flags": cube % 3 == 0,
        "double scalar": np.array(2.5),
        "uint8[0,3] empty": np.zeros((0, 3), "B"),
        "string[2] words": np.array(["", "naïve \u0100"]),
    }
    feeds = {declared.split()[1]: array for declared, array in arrays.items()}
    outputs = ", ".join(f"{declared}_out" for declared in arrays)
    nodes = " ".join(f"{name}_out = Identity({name})" for name in feeds)
    path = saved(f"g ({', '.join(arrays)}) => ({outputs}) {{ {nodes} }}", tmp_path / "m.onnx")
    results = execute(path, feeds, save=save)
    for name, array in feeds.items():
        np.testing.assert_array_equal(results[f"{name}_out"], array)
        assert results[f"{name}_out"].dtype == array.dtype.newbyteorder("=")


def test_values_without_a_place_and_nodes_without_a_rule_run(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 18, "mine": 1, "com.microsoft": 1]>
        g (float[N,4] x, string[2] words)
        => (int64[2,?] found, seq(float) rows, float[N,4] sums, string[2] loud) {
            h = mine.Twice(x)  gelu = com.microsoft.Gelu(h)  r = Relu(gelu)  found = NonZero(r)
            some = Optional(gelu)  back = OptionalGetElement(some)
            most = SplitToSequence(back)  rows = SequenceInsert(most, h)
            top = ReduceMax<keepdims = 0>(x)
            last, sums = Scan<num_scan_inputs = 1, body = b (float s, float[4] v) => (float t, float[4] w) {
                t = Add(s, top)  w = Mul(v, t) }>(top, x)
            loud = StringNormalizer<case_change_action = "NONE", is_case_sensitive = 1>(words) }
        <domain: "mine", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }"""
    path = saved(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    feeds = {"x": np.linspace(-1, 1, 12, dtype="f").reshape(3, 4), "words": np.array(["a", "b"])}
    expected, results = run(path, feeds), execute(path, feeds)
    assert list(results.pop("loud")) == list(expected.pop("loud"))
    assert_same(expected, results | {"rows": [results[f"rows.{item}"] for item in range(4)]})
    assert "4 outputs agree" in onnxprep("verify", path, path).stdout


SINE = "g (float[n,2] x) => (float[n,2] y) { y = Sin(x) }"


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"z": np.ones((1, 2), "f")}, 'the input "x" (float[n,2]) is missing; the arrays given are "z"'),
        ({"x": np.ones((1, 2))}, "must be float[n,2], and double[1, 2] was given"),
        ({"x": np.ones((1, 3), "f")}, "change the array's shape"),
        ({"x": np.array([{}])}, "is no tensor's"),
    ],
)
def test_a_wrong_input_is_named(feeds, message, tmp_path):
    assert message in execute(saved(SINE, tmp_path / "m.onnx"), feeds, status=1)
    assert not (tmp_path / "out.npz").exists()


def test_a_plan_serves_only_its_graph_and_its_sizes(tmp_path):
    path, plan = saved(SINE, tmp_path / "m.onnx"), tmp_path / "plan.json"
    small, large = ({"x": np.ones((rows, 2), "f")} for rows in (3, 5))
    onnxprep("plan", path, "-o", plan, "--max-dim", "n=4")
    assert_same(run(path, small), execute(path, small, "--plan", plan))
    assert 'bound of "n" is 4' in execute(path, large, "--plan", plan, status=1)
    onnxprep("plan", path, "-o", plan, "--dim", "n=5")
    assert_same(run(path, large), execute(path, large, "--plan", plan))
    assert "the plan is for float[5,2]" in execute(path, small, "--plan", plan, status=1)
    other = saved(SINE.replace("Sin", "Cos"), tmp_path / "other.onnx")
    assert "stale" in execute(other, large, "--plan", plan, status=1)
    broken = json.loads(plan.read_text())
    broken["values"]["y"] = broken["values"]["x"]
    plan.write_text(json.dumps(broken))
    assert "the plan is wrong" in execute(path, large, "--plan", plan, status=1)


def test_verify_names_the_first_value_that_goes_wrong(tmp_path):
    text = "g (float[8] x) => (float[8] y) {{ idle = {0}(x)  a = Neg(x)  b = {0}(a)  y = Exp(b) }}"
    one, other = (saved(text.format(op), tmp_path / f"{op}.onnx") for op in ("Sin", "Tanh"))
    message = onnxprep("verify", one, other, status=1).stderr
    assert 'the output "y" differs by up to' in message
    assert 'The first value to go wrong is "b"' in message
    assert "seeded" in onnxprep("verify", one, other, "--rtol", "0.5").stdout


def test_check_follows_a_cut(tmp_path):
    path = saved("g (float[8] x) => (float[8] y) { a = Neg(x)  b = Sin(a)  y = Exp(b) }", tmp_path / "m.onnx")
    cut = onnxprep("rewrite", path, tmp_path / "out.onnx", "--check", "--inputs", "a", "--outputs", "b")
    assert "1 output agrees" in cut.stdout


def test_verify_tries_both_branches(tmp_path):
    text = """g (bool c, float[8] x) => (float[8] y) {{ y = If(c) <
        then_branch = t () => (float[8] a) {{ a = {}(x) }},
        else_branch = e () => (float[8] b) {{ b = {}(x) }}> }}"""
    original = saved(text.format("Sin", "Sin"), tmp_path / "original.onnx")
    for operators in (("Cos", "Sin"), ("Sin", "Cos")):
        onnxprep("verify", original, saved(text.format(*operators), tmp_path / "wrong.onnx"), status=1)


def test_seeded_inputs_suit_tables_masks_and_sizes(tmp_path):
    text = """g (int64[batch,n] ids, int64[batch,n] mask, float[batch,m] wave)
        => (float[batch,n] y, float[?,?] z) <float[1] table = {7}, int64[2] rows = {-1, 224}> {
            same = Identity(ids)  tokens = Gather(table, same)  kept = Cast<to = 1>(mask)
            y = Div(tokens, kept)  z = Reshape(wave, rows) }"""
    path = saved(text, tmp_path / "m.onnx")
    assert "wave float[1, 224]" in onnxprep("verify", path, path).stdout


def test_random_outputs_are_not_compared_by_value(tmp_path):
    text = """g (float[8] x) => (float[8] y, float[8] z) {{
        r = RandomNormalLike<seed = {}>(x)  y = Neg(r)  z = Neg(x) }}"""
    one, other = (saved(text.format(seed), tmp_path / f"{seed}.onnx") for seed in (1.0, 2.0))
    report = onnxprep("verify", one, other).stdout
    assert '"y" is random' in report
    assert "1 output agrees" in report


@pytest.mark.parametrize("library", ["", "absent.so"])
def test_a_missing_runtime_says_how_to_get_it_and_keeps_the_old_file(library, tmp_path):
    source, out = saved(SINE, tmp_path / "m.onnx"), tmp_path / "out.onnx"
    out.write_text("old")
    environment = {"ORT_DYLIB_PATH": library, "PATH": str(tmp_path)}
    command = [COMMAND, "rewrite", source, out, "--check"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, out.read_text()) == (1, "old")
    assert "pip install onnxruntime" in done.stderr


def test_a_loop_that_never_runs_agrees_with_itself(tmp_path):
    model = parse("""g (float[N,2] x) => (float[?,?,?] rows) <int64 never = {0}> {
        rows = Loop(never, "") <body = b (int64 i, bool go) => (bool on, float[N,2] row) {
            on = Identity(go)  row = Neg(x) }> }""")
    onnx.save(model, tmp_path / "model.onnx")
    assert "verified" in onnxprep("verify", tmp_path / "model.onnx", tmp_path / "model.onnx").stdout


def test_a_bounded_plan_keeps_the_shape_of_a_view(tmp_path):
    text = """g (float[n,m,2] x) => (float[n,m] y) <int64[1] last = {2}> {
        size = Shape<end = 2>(x)  a = Concat<axis = 2>(x, x)  b = Sin(a)  c = ReduceSum(b, last)
        y = Reshape(c, size) }"""
    source, out, plan = saved(text, tmp_path / "in.onnx"), tmp_path / "out.onnx", tmp_path / "plan.json"
    onnxprep(source, out, "--max-dim", "n=4,m=8", "--passes", "inplace")
    onnxprep("plan", out, "-o", plan)
    feeds = {"x": np.linspace(0, 1, 30, dtype="f").reshape(3, 5, 2)}
    assert_same(run(source, feeds), execute(out, feeds, "--plan", plan))


@pytest.mark.parametrize("opset", [13, 18])
def test_a_resize_by_sizes_runs_node_by_node(opset, tmp_path):
    text = """g (float[1,1,2,2] x, float[1,1,h,w] like) => (float[1,1,h,w] y) {
        sizes = Shape(like)  y = Resize(x, "", "", sizes) }"""
    path = saved(parse(text, opset), tmp_path / "m.onnx")
    feeds = {"x": np.eye(2, dtype="f")[None, None], "like": np.zeros((1, 1, 4, 6), "f")}
    assert_same(run(path, feeds), execute(path, feeds))
    assert "whole file also loads" in onnxprep(path, tmp_path / "out.onnx", "--check").stdout


def stale(model):
    """The model with a wrong type in its value_info, which onnxprep ignores and ONNX Runtime refuses."""
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("h", onnx.TensorProto.INT64, [2]))
    return model


def test_the_whole_file_must_load_if_the_original_does(tmp_path):
    text = "g (float[2] x) => (float[2] y) { h = Sin(x)  y = Neg(h) }"
    good, bad = saved(text, tmp_path / "good.onnx"), saved(stale(parse(text)), tmp_path / "bad.onnx")
    assert "given the rewritten model it cannot load it" in onnxprep("verify", good, bad, status=1).stderr
    assert "the whole file was not compared" in onnxprep("verify", bad, bad).stdout


@pytest.mark.parametrize("where", ["keep", "always"])
def test_check_runs_the_saved_file_and_leaves_nothing_else(where, tmp_path):
    model = parse("g (float[300] x) => (float[300] y, float[300] x, float[300] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(300, dtype="f"), "w"))
    source = saved(model, tmp_path / "in.onnx")
    done = onnxprep(source, tmp_path / "out.onnx", "--check", "--external-data", where)
    assert "whole file also loads and agrees" in done.stdout
    assert {path.name for path in tmp_path.iterdir()} - {"out.onnx.data"} == {"in.onnx", "out.onnx"}


def test_optionals_pass_through_the_whole_file(tmp_path):
    text = """g (optional(float[2]) maybe, float[2] x) => (optional(float[2]) none, float[2] y) {
        none = Optional<type = float[2]>()  y = Neg(x) }"""
    path = saved(text, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.ones(2, "f"))
    assert "loads and agrees" in onnxprep("verify", path, path, "--inputs", tmp_path / "in.npz").stdout


@pytest.mark.parametrize(
    ("declared", "name"),
    [("int64[b,n]", "mask"), ("bool[1,n]", "mask"), ("float[n]", "mask"), ("int64[b,n]", "i1")],
)
def test_seeded_masks_are_also_padded(declared, name, tmp_path):
    """The second model takes each token to be there."""
    text = f"g ({declared} {name}) => (y) {{{{ f = Cast<to = 1>({name})  {{}} }}}}"
    original = saved(text.format("y = Sign(f)"), tmp_path / "original.onnx")
    wrong = saved(text.format("zeros = Sub(f, f)  y = Exp(zeros)"), tmp_path / "wrong.onnx")
    assert "with padding in the masks" in onnxprep("verify", original, wrong, status=1).stderr
    assert "also compared with padding" in onnxprep("verify", original, original).stdout
