"""Compares `--precision` and `--weights` with ONNX Runtime's tools on a gigabyte of weights: time and memory.

    pip install onnx onnxruntime onnx-ir
    cargo build --release && python benches/narrowing.py

It prints a Markdown table. Run it on a quiet Linux machine.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from stopwatch import fastest

import onnx

WIDTH, HIDDEN = 2048, 8192

CONVERTER = """
import sys, onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
model = convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True)
onnx.save(model, sys.argv[2], save_as_external_data=True, location="out.data")
"""
QUANTIZER = """
import logging, sys
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
logging.disable(logging.INFO)
config = DefaultWeightOnlyQuantConfig(block_size=32, bits={bits})
quantizer = MatMulNBitsQuantizer(sys.argv[1], bits={bits}, algo_config=config)
quantizer.process()
quantizer.model.save_model_to_file(sys.argv[2], use_external_data_format=True)
"""
# Our options, and the peer that does the same job with its script.
JOBS = [
    ("--precision float16", "float16 converter", CONVERTER),
    ("--weights float16", "float16 converter", CONVERTER),
    ("--weights int8", "`MatMulNBitsQuantizer`, 8 bits", QUANTIZER.format(bits=8)),
    ("--weights int4", "`MatMulNBitsQuantizer`, 4 bits", QUANTIZER.format(bits=4)),
]


def write_model(path: Path, layers: int) -> None:
    """A transformer's feed-forward layers, each with 128 MiB of weights."""
    nodes = " ".join(
        f"p{i} = MatMul(h{i}, up{i}) a{i} = Relu(p{i}) h{i + 1} = MatMul(a{i}, down{i})"
        for i in range(layers)
    )
    graph = f"stack (float[1,N,{WIDTH}] h0) => (float[1,N,{WIDTH}] h{layers}) {{ {nodes} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    random = np.random.default_rng(0)
    for layer in range(layers):
        for name, shape in ((f"up{layer}", (WIDTH, HIDDEN)), (f"down{layer}", (HIDDEN, WIDTH))):
            (random.standard_normal(shape, np.float32) / 64).tofile(path.with_name(name))
            weight = model.graph.initializer.add(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
            weight.data_location = onnx.TensorProto.EXTERNAL
            weight.external_data.add(key="location", value=name)
    path.write_bytes(model.SerializeToString())


def measure(tool: list[str], source: Path, runs: int) -> tuple[float, float]:
    """Each run writes into an empty folder."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            costs.append(fastest([*tool, str(source), str(Path(scratch, "out.onnx"))], runs=1))
    measured = [cost for cost in costs if cost]
    if len(measured) < runs:
        sys.exit(f"this failed: {' '.join(tool)}")
    return min(measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--onnxprep", default="target/release/onnxprep", help="the command to measure")
    parser.add_argument("--layers", type=int, default=8, help="layers of 128 MiB")
    parser.add_argument("--runs", type=int, default=3, help="runs of each tool, of which the fastest counts")
    arguments = parser.parse_args()
    print("| Option | onnxprep | ONNX Runtime's tool | Its cost | Times as fast |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "in.onnx")
        write_model(source, arguments.layers)
        os.sync()
        for options, peer, script in JOBS:
            ours = measure([arguments.onnxprep, "rewrite", *options.split()], source, arguments.runs)
            theirs = measure([sys.executable, "-c", script], source, arguments.runs)
            costs = [f"{seconds:.1f} s, {mebibytes:.0f} MiB" for seconds, mebibytes in (ours, theirs)]
            print(
                f"| `{options}` | {costs[0]} | {peer} | {costs[1]} | {theirs[0] / ours[0]:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
