"""Exports a language model from Hugging Face with a KV cache, for examples/generate.py.

pip install torch transformers onnxscript
python examples/export_decoder.py model.onnx
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Step(torch.nn.Module):  # type: ignore[misc]
    """One call of the network, with its cache as plain tensors: keys and values, layer by layer."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Any, mask: Any, positions: Any, past: list[Any]) -> list[Any]:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        answer = self.network(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return [answer.logits, *(tensor for held in cache.layers for tensor in (held.keys, held.values))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on Hugging Face, or a folder")
    arguments = parser.parse_args()
    step = Step(AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)).eval()

    # The example is a second call. Its sizes all differ and exceed 1, so that the exporter leaves them open.
    tokens = torch.arange(16).reshape(2, 8)
    mask, positions = torch.ones_like(tokens), torch.arange(8).repeat(2, 1)
    with torch.no_grad():
        _, *past = step(tokens[:, :5], mask[:, :5], positions[:, :5], [])
    parts = [f"{number // 2}.{'value' if number % 2 else 'key'}" for number in range(len(past))]
    by_token = {0: "batch", 1: "sequence"}
    torch.onnx.export(
        step,
        (tokens[:, 5:].clone(), mask, positions[:, 5:].clone(), past),
        arguments.output,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{part}" for part in parts)],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_shapes=(by_token, {0: "batch", 1: "total"}, by_token, [{0: "batch", 2: "past"}] * len(past)),
        opset_version=18,
    )


if __name__ == "__main__":
    main()
