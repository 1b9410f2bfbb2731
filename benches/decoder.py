"""Compares rewrites of a language model with their original on ONNX Runtime with default options.

    python examples/export_decoder.py model.onnx
    PYTHONPATH=examples python benches/decoder.py model.onnx int8.onnx int4.onnx

Each model runs in a fresh process. It reads a long prompt twice and then generates, which gives the times and
the process's peak, on Linux. Then it reads the original's answers token by token, and its choice of each next
token is compared.
"""

import argparse
import itertools
import multiprocessing
import statistics
import time
from pathlib import Path

from generate import DEFAULT_MODEL, Decoder, load_tokenizer, prompt_for

QUESTIONS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "Give me three tips for sleeping well.",
    "What is the capital of France, and what is it known for?",
    "Explain what a prime number is to a child.",
    "Write a short email that asks to move a meeting.",
    "How do I boil an egg?",
    "Tell a short story about a lighthouse.",
]
MOST_TOKENS, STEPS = 48, 32
# A prompt, and the original's answer to it.
Exchange = tuple[list[int], list[int]]


def seconds_to_read(decoder: Decoder, tokens: list[int]) -> float:
    start = time.perf_counter()
    decoder.read(tokens)
    return time.perf_counter() - start


def peak_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def row(path: str, exchanges: list[Exchange], length: int) -> str:
    decoder = Decoder(path)
    text = itertools.cycle(token for prompt, answer in exchanges for token in prompt + answer)
    long_prompt, prompts = list(itertools.islice(text, length)), []
    for _ in range(2):
        decoder.forget()
        prompts.append(seconds_to_read(decoder, long_prompt))
    step = statistics.median(seconds_to_read(decoder, [token]) for token in itertools.islice(text, STEPS))
    peak = peak_mib()

    same: list[list[bool]] = []
    for prompt, answer in exchanges:
        decoder.forget()
        chosen = [decoder.read(prompt), *(decoder.read([token]) for token in answer[:-1])]
        same.append([own == theirs for own, theirs in zip(chosen, answer, strict=True)])
    share, whole = statistics.mean(itertools.chain(*same)), sum(map(all, same))
    size = sum(file.stat().st_size for file in Path(path).parent.glob(f"{Path(path).name}*")) / 2**20
    costs = f"{size:.0f} | {min(prompts):.2f} | {1000 * step:.0f} | {peak:.0f}"
    return f"| {Path(path).name} | {costs} | {share:.1%} | {whole} of {len(same)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="the original first")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="where the tokenizer comes from")
    parser.add_argument("--length", type=int, default=2048, help="of the long prompt")
    arguments = parser.parse_args()
    tokenizer, original = load_tokenizer(arguments.model), Decoder(arguments.paths[0])
    exchanges = []
    for question in QUESTIONS:
        prompt = prompt_for(tokenizer, question)
        answer = itertools.islice(original.answer(prompt, tokenizer.eos_token_id), MOST_TOKENS)
        exchanges.append((prompt, list(answer)))
    del original

    print("| Model | File, MiB | Prompt, s | Step, ms | Peak, MiB | Same next token | Same answers |")
    print("|---|---|---|---|---|---|---|")
    for path in arguments.paths:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            print(fresh.apply(row, (path, exchanges, arguments.length)), flush=True)


if __name__ == "__main__":
    main()
