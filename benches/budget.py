"""Measures what `--memory-budget` does to a process that runs a model on ONNX Runtime with default options.

    pip install numpy onnx onnxruntime
    python benches/budget.py                          # networks that it builds itself
    python benches/budget.py --side 512 -- MODEL.onnx --memory-budget min

Memory is what two runs add to a fresh process that has loaded the model, so it needs Linux. In the second,
ONNX Runtime allocates one block for all its buffers, beside those of the first run.
"""

import argparse
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import onnx
from onnx import helper, numpy_helper


class Network:
    """An image network under construction, with random weights."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.channels = {"x": 3}

    def weight(self, *shape: int) -> str:
        values = np.random.default_rng(len(self.weights)).normal(0, np.prod(shape[1:]) ** -0.5, shape)
        return self.constant(values.tolist())

    def constant(self, values: object) -> str:
        self.weights.append(numpy_helper.from_array(np.array(values, np.float32), f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def node(self, op: str, inputs: list[str], channels: int = 0, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def conv(self, x: str, channels: int) -> str:
        return self.node("Conv", [x, self.weight(channels, self.channels[x], 3, 3)], channels, pads=[1] * 4)

    def layer(self, x: str, channels: int) -> str:
        return self.node("Relu", [self.conv(x, channels)])

    def double(self, x: str) -> str:
        return self.node("Resize", [x, "", self.constant([1, 1, 2, 2])])

    def save(self, output: str, path: Path) -> None:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, "height", "width"])
        y = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [1, None, None, None])
        graph = helper.make_graph(self.nodes, "network", [x], [y], self.weights)
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path)


def upscaler(net: Network) -> str:
    x = net.conv("x", 32)
    for _ in range(3):
        x = net.node("Add", [x, net.conv(net.layer(x, 32), 32)])
    return net.conv(net.layer(net.double(x), 32), 3)


def u_net(net: Network, x: str = "x", channels: int = 16) -> str:
    skip = net.layer(net.layer(x, channels), channels)
    if channels == 128:
        return skip
    inner = u_net(net, net.node("MaxPool", [skip], kernel_shape=[2, 2], strides=[2, 2]), 2 * channels)
    weight = net.weight(2 * channels, channels, 2, 2)
    grown = net.node("ConvTranspose", [inner, weight], channels, strides=[2, 2])
    merged = net.layer(net.node("Concat", [skip, grown], 2 * channels, axis=1), channels)
    return net.conv(merged, 2) if x == "x" else merged


def normalized(net: Network) -> str:
    x = net.conv("x", 32)
    for _ in range(3):
        scale, bias = net.constant([1] * 32), net.constant([0] * 32)
        x = net.conv(net.node("Relu", [net.node("GroupNormalization", [x, scale, bias], num_groups=8)]), 32)
    return net.conv(x, 3)


FIXED = "--input-shape x:1,3,512,512"
CASES: list[tuple[Callable[[Network], str], int, str]] = [
    (upscaler, 512, "--memory-budget 24MiB"),
    (upscaler, 1024, "--memory-budget 24MiB"),
    (upscaler, 512, "--memory-budget 24MiB --tiles even-loop"),
    (upscaler, 512, f"--memory-budget min {FIXED}"),
    (upscaler, 512, f"--memory-budget min {FIXED} --tiles loop"),
    (u_net, 1024, "--memory-budget min"),
    (normalized, 512, f"--memory-budget min {FIXED}"),
    (normalized, 1024, "--memory-budget 24MiB"),
]


def kibibytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def measure(path: Path, side: int) -> tuple[float, float]:
    """The MiB that two runs add, and the best processor time of three."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    (source,) = session.get_inputs()
    feeds = {source.name: np.random.default_rng(0).random((1, source.shape[1], side, side), np.float32)}
    loaded = kibibytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    peaks, times = [], []
    for _ in range(3):
        start = time.process_time()
        session.run(None, feeds)
        times.append(time.process_time() - start)
        peaks.append(kibibytes("VmHWM"))
    return (peaks[1] - loaded) / 1024, min(times)


def compare(command: str, model: Path, side: int, options: list[str], scratch: Path) -> None:
    out = scratch / "out.onnx"
    subprocess.run([command, model, out, "--standard", *options], check=True, stdout=subprocess.DEVNULL)
    figures = []
    for path in model, out:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            figures.append(fresh.apply(measure, (path, side)))
    (before, whole_time), (after, split_time) = figures
    cells = model.stem, f"{side}×{side}", f"`{' '.join(options)}`", f"{before:.0f}", f"{after:.0f}"  # noqa: RUF001
    print("|", " | ".join(cells), f"| {split_time / whole_time:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--onnxprep", default="target/release/onnxprep", help="the command to use")
    parser.add_argument("--side", type=int, default=512, help="the height and width of the image")
    parser.add_argument("rest", nargs="*", metavar="MODEL OPTION", help="a model with one image as its input")
    arguments = parser.parse_args()
    print("| Network | Image | Options | MiB before | MiB after | Time |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.rest:
            compare(
                arguments.onnxprep, Path(arguments.rest[0]), arguments.side, arguments.rest[1:], Path(folder)
            )
            return
        for build, side, options in CASES:
            net, path = Network(), Path(folder, f"{build.__name__}.onnx")
            net.save(build(net), path)
            compare(arguments.onnxprep, path, side, options.split(), Path(folder))


if __name__ == "__main__":
    main()
