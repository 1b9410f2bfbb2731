"""The manual's recipe for a language model, on a tiny Llama with seeded weights."""

import itertools
import runpy
import subprocess
import sys

import pytest
from support import ROOT, onnxprep, operators

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
Decoder = runpy.run_path(str(ROOT / "examples/generate.py"))["Decoder"]


def test_the_rewritten_model_generates_what_pytorch_does(tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 300, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2
    )
    network, prompt = transformers.LlamaForCausalLM(config).eval(), [5, 17, 250, 3]
    network.save_pretrained(tmp_path / "tiny")
    expected = network.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False)[0, 4:].tolist()

    export = [sys.executable, ROOT / "examples/export_decoder.py", "in.onnx", "--model", "tiny"]
    subprocess.run(export, cwd=tmp_path, check=True, capture_output=True)
    options = ["--standard", "--opset", 23, "--slice", "logits[:,-1:]", "--memory-budget", "4MiB"]
    onnxprep("in.onnx", "out.onnx", *options, cwd=tmp_path)

    assert "Softmax" not in operators(tmp_path / "out.onnx")
    answer = Decoder(str(tmp_path / "out.onnx")).answer(prompt, end=-1)
    assert list(itertools.islice(answer, len(expected))) == expected
