"""Answers a question on ONNX Runtime, with a model from examples/export_decoder.py or a rewrite of one.

pip install numpy onnxruntime transformers jinja2
python examples/generate.py model.onnx "Why is the sky blue?"
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnxruntime

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder:
    """A session, and the cache of the tokens that it has read."""

    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.forget()

    def forget(self) -> None:
        pasts = [port for port in self.session.get_inputs() if port.name.startswith("past.")]
        self.cache = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in pasts}
        self.length = 0

    def read(self, tokens: Sequence[int]) -> int:
        """Takes the tokens into the cache, and gives the likeliest next one."""
        start, self.length = self.length, self.length + len(tokens)
        feeds = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(start, self.length, dtype=np.int64)[None],
        }
        logits, *present = self.session.run(None, feeds | self.cache)
        self.cache = dict(zip(self.cache, present, strict=True))
        return int(logits[0, -1].argmax())

    def answer(self, prompt: Sequence[int], end: int) -> Iterator[int]:
        self.forget()
        token = self.read(prompt)
        while token != end:
            yield token
            token = self.read([token])


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def prompt_for(tokenizer: Any, question: str) -> list[int]:
    if tokenizer.chat_template:
        turns = [{"role": "user", "content": question}]
        question = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    return list(tokenizer.encode(question, add_special_tokens=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("question")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="where the tokenizer comes from")
    parser.add_argument("--most-tokens", type=int, default=80)
    arguments = parser.parse_args()
    tokenizer = load_tokenizer(arguments.model)
    answer = Decoder(arguments.path).answer(prompt_for(tokenizer, arguments.question), tokenizer.eos_token_id)
    print(tokenizer.decode(list(itertools.islice(answer, arguments.most_tokens))))


if __name__ == "__main__":
    main()
