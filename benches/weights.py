"""Measures rewrites that change 512 MiB of weights: time and memory.

    pip install onnx
    cargo build --release && python benches/weights.py

It prints a Markdown table. Run it on a quiet Linux machine.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from stopwatch import fastest

import onnx

# The shape of each weight, and the graph. A `gain` has a number for each column of the result.
CASES: dict[str, tuple[dict[str, list[int]], str]] = {
    "Nothing changes": (
        {"w": [16384, 8192]},
        "(float[1,16384] x) => (float[1,8192] y) { y = MatMul(x, w) }",
    ),
    "A scale is fused": (
        {"w": [16384, 8192], "gain": [8192]},
        "(float[1,16384] x) => (float[1,8192] y) { p = MatMul(x, w) y = Mul(p, gain) }",
    ),
    "A weight norm is folded": (
        {"v": [4096, 32768]},
        """(float[1,4096] x) => (float[1,32768] y) <int64[1] axes = {1}> {
            n = ReduceL2(v, axes) w = Div(v, n) y = MatMul(x, w) }""",
    ),
    "`Cast` to float16": (
        {"w": [16384, 8192]},
        "(float16[1,16384] x) => (float16[1,8192] y) { h = Cast<to = 10>(w) y = MatMul(x, h) }",
    ),
    "`Split` in two": (
        {"w": [16384, 8192]},
        """(float[1,16384] x) => (float[1,4096] y, float[1,4096] z) {
            a, b = Split<axis = 1, num_outputs = 2>(w) y = MatMul(x, a) z = MatMul(x, b) }""",
    ),
    "`Transpose` of 8,192 x 16,384": (
        {"w": [8192, 16384]},
        "(float[1,1,16384] x) => (float[1,1,8192] y) { t = Transpose(w) y = MatMul(x, t) }",
    ),
    "`Transpose` of 131,072 x 1,024": (
        {"w": [131072, 1024]},
        "(float[1,1,1024] x) => (float[1,1,131072] y) { t = Transpose(w) y = MatMul(x, t) }",
    ),
    "Two `Transpose`s, a `Concat` and a fused scale": (
        {"u": [8192, 8192], "v": [8192, 8192], "gain": [16384]},
        """(float[1,8192] x) => (float[1,16384] y) {
            a = Transpose(u) b = Transpose(v) w = Concat<axis = 1>(a, b)
            p = MatMul(x, w) y = Mul(p, gain) }""",
    ),
}


def write_model(path: Path, shapes: dict[str, list[int]], graph: str) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> case {graph}')
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        random.random(shape, np.float32).tofile(path.with_name(name))
        weight = model.graph.initializer.add(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=name)
    path.write_bytes(model.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--onnxprep", default="target/release/onnxprep", help="the command to measure")
    arguments = parser.parse_args()
    print("| Rewrite | Time, s | Memory, MiB |\n|---|---|---|")
    for name, (shapes, graph) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            source, target = Path(scratch, "in.onnx"), Path(scratch, "out.onnx")
            write_model(source, shapes, graph)
            cost = fastest([arguments.onnxprep, "rewrite", str(source), str(target)], runs=1)
        figures = "fails |" if cost is None else f"{cost[0]:.1f} | {cost[1]:.0f}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
