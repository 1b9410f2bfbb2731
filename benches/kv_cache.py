"""Measures the placement of distilgpt2 with a key-value cache on 2 and 4 devices.

    python benches/kv_cache.py FOLDER [--onnxprep COMMAND]

Exports the model into FOLDER unless it is there, places and splits it, checks the stages against the whole
model on ONNX Runtime, and prints a Markdown table. Needs torch, transformers, onnx and onnxruntime.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from numpy.typing import NDArray
from transformers import DynamicCache, GPT2LMHeadModel

Tensors = dict[str, NDArray[Any]]
LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
BOUNDS = {"batch": 1, "sequence": 64, "past": 960, "total": 1024}


class WithCache(torch.nn.Module):  # type: ignore[misc]
    """The model with its cache as flat inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.network = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache: Any = DynamicCache()
        for layer in range(LAYERS):
            # An empty update makes the layer without tracing a concatenation of the past.
            cache.update(past[0][:, :, :0], past[0][:, :, :0], layer)
            cache.layers[layer].keys, cache.layers[layer].values = past[2 * layer : 2 * layer + 2]
        logits = self.network(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def make_feeds(batch: int, sequence: int, past: int) -> Tensors:
    random = np.random.default_rng(0)
    feeds: Tensors = {
        "input_ids": random.integers(0, 50257, (batch, sequence)),
        "attention_mask": np.ones((batch, past + sequence), np.int64),
    }
    shape = batch, HEADS, past, HEAD_SIZE
    return feeds | {f"past.{cache}": random.standard_normal(shape, np.float32) for cache in CACHES}


def export(path: Path) -> None:
    feeds = make_feeds(2, 3, 5)
    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    axes |= {f"past.{cache}": {0: "batch", 2: "past"} for cache in CACHES}
    axes |= {f"present.{cache}": {0: "batch", 2: "total"} for cache in CACHES}
    torch.onnx.export(
        WithCache().eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        output_names=["logits", *(f"present.{cache}" for cache in CACHES)],
        dynamic_axes=axes,
        opset_version=18,
        dynamo=False,
    )


def run(path: Path, values: Tensors) -> Tensors:
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    feeds = {value.name: values[value.name] for value in session.get_inputs()}
    return dict(zip(names, session.run(names, feeds), strict=True))


def largest_error(model: Path, stages: list[Path]) -> float:
    """Relative to each output's largest magnitude, for a prompt and for one more token."""
    errors = []
    for values in (make_feeds(1, 64, 0), make_feeds(1, 1, 960)):
        expected = run(model, values)
        for stage in stages:
            values |= run(stage, values)
        errors += [np.abs(values[name] - want).max() / np.abs(want).max() for name, want in expected.items()]
    return float(max(errors))


def layers_by_device(stages: list[dict[str, Any]]) -> dict[int, list[int]]:
    """Fails unless one stage takes and gives all four cache tensors of a layer, and no other stage does."""
    layers: dict[int, list[int]] = {}
    for layer in range(LAYERS):
        names = {f"{age}.{layer}.{kind}" for age in ("past", "present") for kind in ("key", "value")}
        users = [stage for stage in stages if names & {*stage["inputs"], *stage["outputs"]}]
        if len(users) != 1:
            raise SystemExit(f"the cache of layer {layer} is in {len(users)} stages")
        layers.setdefault(users[0]["device"], []).append(layer)
    return layers


def measure(command: str, model: Path, devices: int) -> None:
    placed, report, folder = (model.with_name(name) for name in ("placed.onnx", "report.json", "stages"))
    options = [f"--max-dim={name}={bound}" for name, bound in BOUNDS.items()] + [f"--devices={devices}"]
    for arguments in (["rewrite", model, placed, "--report", report, *options], ["split", placed, folder]):
        subprocess.run([command, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    stages = json.loads((folder / "manifest.json").read_text())["stages"]
    layers, error = (
        layers_by_device(stages),
        largest_error(model, [folder / stage["file"] for stage in stages]),
    )
    for own in json.loads(report.read_text())["devices"]:
        cells = [
            devices,
            own["device"],
            ", ".join(map(str, layers.get(own["device"], ["none"]))),
            f"{own['weight_bytes'] / 2**20:.1f}",
            f"{own['arena_bytes'] / 2**20:.1f}",
            f"{own['copies']} / {own['merged_copies']}",
            f"{own['copied_bytes'] / 2**10:.0f}",
            f"{error:.0e}",
        ]
        print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--onnxprep", default="onnxprep", help="the command to measure")
    arguments = parser.parse_args()
    model = arguments.folder / "distilgpt2.onnx"
    if not model.exists():
        arguments.folder.mkdir(parents=True, exist_ok=True)
        export(model)
    print(
        "| `--devices` | Device | Caches | Weights, MiB | Arena, MiB "
        "| Copies / merged | Copied, KiB | Error |"
    )
    print("|---" * 8 + "|")
    for devices in (1, 2, 4):
        measure(arguments.onnxprep, model, devices)


if __name__ == "__main__":
    main()
