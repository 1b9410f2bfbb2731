"""Memory budgets on the standard Attention, whose scores exist only inside its kernel."""

import json
import re

import numpy as np
import pytest
from support import assert_same, onnxprep, parse, run
from test_tile_loops import split

import onnx


def peak(path, *options):
    return json.loads(onnxprep("inspect", path, "--json", *options).stdout)["peak"]["bytes"]


def test_scores_count_in_the_summary_and_not_in_the_plan(tmp_path):
    model = parse("g (float[1,4,64,2] q) => (float[1,4,64,2] y) { y = Attention(q, q, q) }", 23)
    onnx.save(model, tmp_path / "in.onnx")
    operands, scores = 2 * 4 * 64 * 2 * 4, 4 * 64 * 64 * 4
    assert peak(tmp_path / "in.onnx") == operands + scores
    onnxprep("plan", "in.onnx", "-o", "plan.json", cwd=tmp_path)
    assert json.loads((tmp_path / "plan.json").read_text())["arenas"][0]["bytes"] == operands


def tokens(count, past):
    draw = np.random.default_rng(0).normal
    return {
        name: draw(size=(1, 4, rows, 2)).astype(np.float32)
        for name, rows in {"q": count, "old": past}.items()
    }


def decoder(body, more_outputs=""):
    inputs = "float[1,4,tokens,2] q, float[1,4,past,2] old"
    return parse(f"g ({inputs}) => (float[1,4,tokens,2] y {more_outputs}) {{ {body} }}", 23)


SHARED_MASK = """k = Concat<axis=2>(old, q)  two = Constant<value_int=2>()  one = Constant<value_int=1>()
    zero = Constant<value_int=0>()  axes = Constant<value_ints=[1]>()
    sk = Shape(k)  total = Gather(sk, two)  so = Shape(old)  first = Gather(so, two)
    sq = Shape(q)  count = Gather(sq, two)  steps = Range(zero, count, one)  places = Add(steps, first)
    keys = Range(zero, total, one)  rows = Unsqueeze(places, axes)  mask = LessOrEqual(keys, rows)
    h = Attention(q, k, k, mask)  more = Concat<axis=2>(old, h)  y = Attention(h, more, more, mask)"""
LAST_ROW = """  back = Constant<value_ints=[-1]>()  end = Constant<value_ints=[9223372036854775807]>()
    last = Slice(mask, back, end)"""


@pytest.mark.parametrize(
    "model",
    [
        decoder(SHARED_MASK),
        decoder(SHARED_MASK + LAST_ROW, ", bool[?,?] last"),
        decoder(
            "y, k, v = Attention<is_causal=1>(q, q, q, , old, old)", ", float[1,4,?,2] k, float[1,4,?,2] v"
        ),
    ],
    ids=["shared-mask", "last-row-of-the-mask", "causal-with-a-cache-inside"],
)
def test_a_long_prompt_is_split_by_queries_with_its_mask(model, tmp_path):
    out, summary = split(model, tmp_path, "--memory-budget", "40MiB")
    # At this length a whole mask alone would be over the budget.
    assert int(re.search(r"tokens and past up to (\d+)", summary)[1]) >= 4096
    assert peak(out, "--dim", "tokens=4096", "--dim", "past=4096") < 32 * 2**20
    for feeds in tokens(1, 9), tokens(700, 0), tokens(333, 50):
        assert_same(run(model, feeds), run(out, feeds))
