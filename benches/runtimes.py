"""Checks that `--standard` results give the original's answers in OpenVINO and tract.

    pip install numpy onnx openvino tract
    python benches/runtimes.py MODEL.onnx...

Each model needs `inputs.npz` beside it. A runtime is judged only on models that it runs unrewritten.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import onnx

Array = np.ndarray[Any, Any]
Runtime = Callable[[Path, dict[str, Array]], list[Array]]


def on_openvino(path: Path, feeds: dict[str, Array]) -> list[Array]:
    # Importing OpenVINO's converter, as its package does if it can, would send usage statistics.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    compiled = openvino.Core().compile_model(str(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return list(compiled(feeds).to_tuple())


def on_tract(path: Path, feeds: dict[str, Array]) -> list[Array]:
    import tract

    graph = onnx.load(path, load_external_data=False).graph
    inputs = [feeds[value.name] for value in graph.input if value.name in feeds]
    model = tract.onnx().load(str(path))
    for index, array in enumerate(inputs):
        element = "bool" if array.dtype.kind == "b" else f"{array.dtype.kind}{8 * array.itemsize}"
        model.set_input_fact(index, ",".join([*map(str, array.shape), element]))
    for index in range(len(graph.output)):
        model.set_output_fact(index, None)
    return [output.to_numpy() for output in model.into_model().into_runnable().run(inputs)]


def verdict(runtime: Runtime, original: Path, rewritten: Path, feeds: dict[str, Array]) -> str:
    try:
        expected = runtime(original, feeds)
    except Exception:
        return "does not run the original"
    try:
        actual = runtime(rewritten, feeds)
    except Exception as error:
        return f"FAILS: {' '.join(str(error).split())[:300]}"
    if [array.shape for array in expected] != [array.shape for array in actual]:
        return "FAILS: other shapes"
    pairs = [(a.astype(float), b.astype(float)) for a, b in zip(expected, actual, strict=True)]
    worst = max(np.abs(a - b).max(initial=0) / (np.abs(a).max(initial=0) or 1) for a, b in pairs)
    return f"differs by {worst:.0e} of the largest output"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--onnxprep", default="target/release/onnxprep", help="the command to use")
    parser.add_argument("models", nargs="+", type=Path)
    arguments = parser.parse_args()
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            rewritten, feeds = Path(scratch, "out.onnx"), dict(np.load(model.with_name("inputs.npz")))
            command = [arguments.onnxprep, "rewrite", model, rewritten, "--standard"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            for name, runtime in {"OpenVINO": on_openvino, "tract": on_tract}.items():
                print(f"{model}: {name} {verdict(runtime, model, rewritten, feeds)}", flush=True)


if __name__ == "__main__":
    main()
