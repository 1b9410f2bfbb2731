"""The Ray example, on a Ray of its own on this machine, gives the whole model's outputs."""

import importlib.util
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_same, onnxprep, parse, rewrite, run

import onnx

if importlib.util.find_spec("ray") is None:
    pytest.skip("Ray is not installed", allow_module_level=True)

LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def offline():
    """A prefix that leaves a command only the loopback address, where Linux allows: Ray looks up hosts."""
    prefix = ["unshare", "--map-root-user", "--net", sys.executable, "-c", LOOPBACK_UP]
    works = shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if works else []


def test_micro_batches_through_three_stages_on_two_devices(tmp_path):
    model = parse(
        """g (float[N,8] x, float gain) => (float[N,8] h, float[N,8] y) {
            [first] a = MatMul(x, u)  [tap] h = Tanh(a)  [middle] b = MatMul(h, v)
            [skip] c = Add(a, b)  [last] y = Mul(c, gain) }"""
    )
    random = np.random.default_rng(0)
    for name in "uv":
        weight = random.standard_normal((8, 8), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    (tmp_path / "placement.json").write_text('{"middle": 1, "skip": 1, "*": 0}')
    placed = rewrite(model, tmp_path, "--placement", tmp_path / "placement.json")
    assert len(onnxprep("split", placed, tmp_path / "stages").stdout.splitlines()) == 3
    feeds = {"x": random.standard_normal((7, 8), np.float32), "gain": np.array(2, np.float32)}
    np.savez(tmp_path / "in.npz", **feeds)

    script = ROOT / "examples/ray_pipeline.py"
    command = [*offline(), sys.executable, script, "stages", "in.npz", "out.npz", "--micro-batches", "3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert_same(run(model, feeds), np.load(tmp_path / "out.npz"))
