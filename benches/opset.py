"""Measures what `--opset` and `--avoid` add to the time of a rewrite, beside `onnx.version_converter`.

    pip install onnx
    cargo build --release && python benches/opset.py [MODEL.onnx ...]

Without models it makes a transformer. It prints a Markdown table. Run it on a quiet Linux machine.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from stopwatch import fastest

import onnx

OPTIONS = ["", "--opset 11", "--opset 23", "--avoid LayerNormalization,Erf,Softmax,Split"]
PEER = """
import onnx, sys
onnx.save(onnx.version_converter.convert_version(onnx.load(sys.argv[1]), 23), sys.argv[2])
"""

# `$` stands for the layer's number, and `@` for that of the layer before.
LAYER = """
    normal$ = LayerNormalization(x@, gain, bias)
    joined$ = MatMul(normal$, project$)
    heads$ = Reshape(joined$, by_head)
    turned$ = Transpose<perm = [0, 2, 1, 3]>(heads$)
    q$, k$, v$ = Split<axis = 1>(turned$)
    keys$ = Transpose<perm = [0, 1, 3, 2]>(k$)
    scores$ = MatMul(q$, keys$)
    shares$ = Softmax(scores$)
    mixed$ = MatMul(shares$, v$)
    back$ = Transpose<perm = [0, 2, 1, 3]>(mixed$)
    flat$ = Reshape(back$, by_token)
    middle$ = Add(flat$, x@)
    again$ = LayerNormalization(middle$, gain, bias)
    wide$ = MatMul(again$, up$)
    scaled$ = Div(wide$, root)
    step$ = Erf(scaled$)
    raised$ = Add(step$, one)
    gated$ = Mul(wide$, raised$)
    active$ = Mul(gated$, half)
    narrow$ = MatMul(active$, down$)
    x$ = Add(narrow$, middle$)"""


def transformer(layers: int, width: int) -> onnx.ModelProto:
    nodes = "".join(LAYER.replace("$", str(layer + 1)).replace("@", str(layer)) for layer in range(layers))
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        transformer (float[batch,length,{width}] x0) => (float[batch,length,{width}] x{layers}) <
            int64[4] by_head = {{0, 0, 6, {width // 2}}}, int64[3] by_token = {{0, 0, {width}}},
            float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}
        > {{ {nodes} }}"""
    )
    shapes = {"gain": [width], "bias": [width]}
    for layer in range(1, layers + 1):
        shapes[f"project{layer}"] = [width, 3 * width]
        shapes[f"up{layer}"] = [width, 4 * width]
        shapes[f"down{layer}"] = [4 * width, width]
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.random(shape, np.float32), name))
    return model


def row(name: str, model: Path, out: Path, command: str, runs: int) -> str:
    commands = [[command, str(model), str(out), "--standard", *options.split()] for options in OPTIONS]
    commands.append([sys.executable, "-c", PEER, str(model), str(out)])
    results = [fastest(each, runs) for each in commands]
    return f"| {name} | {' | '.join(f'{result[0]:.2f} s' if result else 'refused' for result in results)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--command", default=str(Path(__file__).parents[1] / "target/release/onnxprep"))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    headings = [
        "Model",
        "No conversion",
        *(f"`{options}`" for options in OPTIONS[1:]),
        "`version_converter` to 23",
    ]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    with tempfile.TemporaryDirectory() as scratch:
        models, out = {str(path): path for path in arguments.models}, Path(scratch, "out.onnx")
        for layers, width in [] if models else [(12, 768), (500, 4), (5000, 4)]:
            path = models[f"{layers:,} layers of width {width}"] = Path(scratch, f"{layers}.onnx")
            onnx.save(transformer(layers, width), path)
        for name, path in models.items():
            print(row(name, path, out, arguments.command, arguments.runs), flush=True)


if __name__ == "__main__":
    main()
