"""`--opset` and `--avoid` keep the answers of generated nodes and of random models, or refuse.

CONVERSION_CASES sets how many nodes each generator makes, and how many models each theme.
"""

import json
import math
import os
import subprocess
import zlib
from pathlib import Path

import conversion_cases
import numpy as np
import operator_cases
import pytest
from operator_cases import Case, Draw
from random_models import THEMES, random_model
from support import COMMAND, RUNTIME_ERRORS, loads_optimized, onnxprep, parse, rewrite, run, session
from test_operators import described, model_of
from test_random_models import assert_matches, nodes_of, tolerance, valid_runs

import onnx

CASES_EACH = int(os.environ.get("CONVERSION_CASES", "5"))
OWN_OPSET = 24
GENERATORS = [
    generator
    for generator in operator_cases.GENERATORS + conversion_cases.GENERATORS
    if generator.__name__ != "runtime_operators"
]


def converted(model: onnx.ModelProto, folder: Path, *options: object) -> onnx.ModelProto | None:
    """The valid result, or None after a refusal."""
    source, out = folder / "in.onnx", folder / "out.onnx"
    onnx.save(model, source)
    command = [COMMAND, source, out, "--standard", *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 1 and ("cannot convert" in done.stderr or "cannot do without" in done.stderr):
        return None
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model(out, full_check=True)
    return onnx.load(out)


def typed_model(case: Case, inputs: str) -> tuple[onnx.ModelProto, dict, dict] | None:
    """The model, its feeds and its answers, if ONNX Runtime runs it and the standard allows it."""
    model = model_of([case], inputs, OWN_OPSET)
    model.ir_version = 12
    feeds = {info.name: np.asarray(case.inputs[int(info.name[3:])]) for info in model.graph.input}
    try:
        answers = run(model, feeds)
        for output, answer in zip(model.graph.output, answers.values(), strict=True):
            element = onnx.helper.np_dtype_to_tensor_dtype(answer.dtype)
            output.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, [None] * answer.ndim))
        onnx.checker.check_model(model, full_check=True)
    except (*RUNTIME_ERRORS, onnx.shape_inference.InferenceError):
        return None
    return model, feeds, answers


def assert_answers(model: onnx.ModelProto, feeds: dict, answers: dict) -> None:
    for declared, got in zip(model.graph.output, run(model, feeds).values(), strict=True):
        assert_matches(declared, got, answers[declared.name], 1e-2 if got.dtype == np.float16 else 1e-5)


def check_node(case: Case, draw: Draw, folder: Path) -> int:
    """Takes the node down, up again, and away. Gives the number of those that were not refused."""
    typed = typed_model(case, draw.pick("fixed named"))
    if typed is None:
        return 0
    model, feeds, answers = typed
    opset = draw.pick([7, 8, 9, 10, 11, 12, 13, 17, 18, 20, 22])
    results = []
    if old := converted(model, folder, "--opset", opset):
        assert old.opset_import[0].version == opset
        new = converted(old, folder, "--opset", draw.int(opset + 1, 27))
        assert new, "going up was refused"
        results += [old, new]
    if expanded := converted(model, folder, "--avoid", case.op):
        assert case.op not in [node.op_type for node in expanded.graph.node]
        results.append(expanded)
    for result in results:
        assert_answers(result, feeds, answers)
    return len(results)


@pytest.mark.parametrize("generator", GENERATORS, ids=lambda generator: generator.__name__)
def test_a_node_keeps_its_answers(generator, tmp_path: Path) -> None:
    draw, done = Draw(zlib.crc32(generator.__name__.encode())), 0
    for case in (generator(draw) for _ in range(CASES_EACH)):
        print(described(case))
        done += check_node(case, draw, tmp_path)
    assert done >= CASES_EACH / 2


@pytest.mark.parametrize("seed", range(CASES_EACH // 5))
@pytest.mark.parametrize("theme", THEMES)
def test_a_model_reaches_its_lowest_opset_and_comes_back(theme: str, seed: int, tmp_path: Path) -> None:
    before, all_feeds = random_model(theme, seed)
    onnx.save(before, tmp_path / "before.onnx")
    lowest = json.loads(onnxprep("inspect", tmp_path / "before.onnx", "--json").stdout)["lowest_opset"]
    down = converted(before, tmp_path, "--opset", lowest["opset"])
    assert down
    assert loads_optimized(tmp_path / "out.onnx") or not loads_optimized(tmp_path / "before.onnx")
    up = converted(down, tmp_path, "--opset", 24)
    assert up
    avoided = Draw(seed).pick(sorted({node.op_type for node in nodes_of(before) if not node.domain}))
    expanded = converted(before, tmp_path, "--avoid", avoided) if avoided != "Constant" else None
    for after in filter(None, [down, up, expanded]):
        loaded = session(after)
        for feeds, expected in valid_runs(before, all_feeds):
            for declared, got, want in zip(
                after.graph.output, loaded.run(None, feeds), expected, strict=True
            ):
                assert_matches(declared, got, want, tolerance(before))


@pytest.mark.parametrize(("op", "error"), [("Erf", 3e-7), ("Tanh", 5e-7)])
def test_an_approximation_stays_within_its_stated_error(op: str, error: float, tmp_path: Path) -> None:
    x = np.linspace(-10, 10, 200_001, dtype=np.float32)
    model = parse(f"g (float[N] x) => (float[N] y) {{ y = {op}(x) }}")
    exact = np.vectorize(getattr(math, op.lower()))(x.astype(np.float64))
    assert np.abs(run(rewrite(model, tmp_path, "--avoid", op), {"x": x})["y"] - exact).max() <= error
