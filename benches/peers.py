"""Compares onnxprep with onnxslim and onnxsim on published models: time, memory and nodes left.

    pip install onnx onnxslim onnxsim huggingface_hub
    cargo build --release && python benches/peers.py

It prints a Markdown table. Run it on a quiet Linux machine.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from stopwatch import fastest

import onnx

MODELS = {
    "MiniLM-L6": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "MiniLM-L6, int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "Piper (VITS)": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "Kokoro-82M": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
# onnxsim imports PyTorch if it is there, which is no part of its work.
ONNXSIM = "import sys; sys.modules['torch'] = None; import onnxsim; onnxsim.main()"


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float
    nodes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:.0f} MiB, {self.nodes} nodes"


def count_nodes(graph: onnx.GraphProto) -> int:
    """Subgraphs count, and Constants do not."""
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, inner))


def measure(tool: list[str], source: str, runs: int) -> Cost | None:
    """The fastest of several runs, or None if the tool fails."""
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "out.onnx")
        cost = fastest([*tool, source, str(target)], runs)
        if cost is None:
            return None
        return Cost(*cost, count_nodes(onnx.load(target, load_external_data=False).graph))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--onnxprep", default="target/release/onnxprep", help="the command to measure")
    parser.add_argument("--runs", type=int, default=1, help="runs of each tool, of which the fastest counts")
    arguments = parser.parse_args()
    tools = {
        "onnxprep": [arguments.onnxprep, "rewrite"],
        "onnxslim": [sys.executable, "-m", "onnxslim"],
        "onnxsim": [sys.executable, "-c", ONNXSIM],
    }
    print(f"| Model | {' | '.join(tools)} |\n|---|{'---|' * len(tools)}")
    for name, (repository, file) in MODELS.items():
        source = hf_hub_download(repository, file)
        size, nodes = Path(source).stat().st_size / 2**20, count_nodes(onnx.load(source).graph)
        costs = [str(measure(tool, source, arguments.runs) or "fails") for tool in tools.values()]
        print(f"| {name}: {size:.0f} MiB, {nodes} nodes | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()
